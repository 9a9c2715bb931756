"""A log on disk gives the answers, the findings and the refusals of the same log in memory."""

import gc
import os
import signal
import subprocess
import sys

import designs
import helpers
import numpy as np
import polars as pl
import pytest
from helpers import same_numbers

import leadline as ll
from leadline.core import limits
from leadline.core.findings import Subject
from leadline.evaluation.statistics import passes as statistics_passes
from leadline.evaluation.statistics import subsample
from leadline.logs import stream
from leadline.logs.log import stream_of
from leadline.tables.large import dataset

TARGETS = ["always:1", "rule:state == 1", "behavior"]


@pytest.fixture(autouse=True)
def _small_parts(on_disk):
    on_disk(1000)


def trial(units=60, steps=100):
    """Ragged units that enter on different days, with gaps, unavailable rows, missing rewards and covariates."""
    frame, rng = ll.simulate("fatigue", steps=steps, units=units, rng=0), np.random.default_rng(1)
    free, kept, unit = rng.random(len(frame)) < 0.9, rng.random(len(frame)) < 0.99, pl.col("unit")
    frame = frame.with_columns(
        time=pl.col("time") + unit % 7,
        action=pl.col("action") * free,
        available=free,
        reward=pl.when(pl.Series(rng.random(len(frame)) < 0.93)).then(pl.col("reward") + 1000),
        age=20.5 + unit % 13,
        site=pl.when(unit < units // 5).then(pl.lit("north")).otherwise(pl.lit("south")),
    )
    return frame.filter(kept, pl.int_range(pl.len()).over("unit") < steps - unit % 30)


def saved(frame, folder, layout):
    """The pattern of the files, and whether their rows must be partitioned on disk."""
    if layout == "by day":
        pieces = frame.sort("time").with_columns(day=pl.col("time") // 10).partition_by("day", include_key=False)
    elif layout == "units in any order":
        pieces = [frame.sort(pl.col("unit").hash(), "time")]
    elif layout == "shuffled text":
        pieces = frame.sample(fraction=1, shuffle=True, seed=0).iter_slices(2500)
    else:
        pieces = frame.iter_slices(1700)
    for number, piece in enumerate(pieces):
        if layout == "shuffled text" or (layout == "mixed kinds" and number % 2):
            piece.write_csv(folder / f"log{number}.csv")
        else:
            piece.write_parquet(folder / f"log{number}.parquet", row_group_size=300)
    return folder / "log*", layout in ("by day", "shuffled text")


def both(frame, folder, layout="sorted", **reading):
    pattern, partitioned = saved(frame, folder, layout)
    reading = {"behavior": "treat:0.5", "scratch": folder, **reading}
    on_disk = ll.read_log(pattern, **reading)
    assert (stream_of(on_disk)._index.edges is None) == partitioned
    return ll.read_log(frame, **reading), on_disk


def agree(logs, targets=TARGETS, **options):
    in_memory, streamed = (ll.evaluate(log, targets, **options) for log in logs)
    same_numbers(streamed.to_dict(), in_memory.to_dict())
    return streamed


@pytest.mark.parametrize("layout", ["sorted", "units in any order", "by day", "shuffled text", "mixed kinds"])
def test_every_layout_gives_the_same_result(tmp_path, layout):
    logs = both(trial(), tmp_path, layout)
    result = agree(logs, method="window", by="site", adjust=["age", "site"])
    assert (len(result.groups), "missing-rewards" in {finding.code for finding in result.findings}) == (2, True)
    assert [(log.rows, log.units, log.actions) for log in logs] == [(result.rows, 60, ("0", "1"))] * 2


@pytest.mark.parametrize(
    "options", [{"depth": 16}, {"depth": 120}, {"method": "calibrated", "mixing_time": 3, "occupancy": 2}], ids=str
)
def test_every_way_to_set_the_depth(tmp_path, options):
    agree(both(trial(), tmp_path, "by day"), **options)


@pytest.mark.parametrize("most", [2500, 100_000])
def test_the_model_sees_the_same_rows(tmp_path, monkeypatch, most):
    monkeypatch.setattr(subsample, "MODEL_ROWS", most)
    result = agree(both(trial(), tmp_path, "by day"), method="markov")
    assert 0.95 * min(most, result.rows) < result.model["rows"] <= most


@pytest.mark.parametrize("layout", ["sorted", "by day"])
def test_a_few_long_units_get_their_blocks_and_their_drift(tmp_path, layout):
    frame = trial(4, 3000).with_columns(pl.col("reward") + pl.col("time") / 3000, time=pl.col("time") / 30)
    result = agree(both(frame, tmp_path, layout), method="window")
    assert "Batches of" in result.targets[0].assumes
    assert "reward-drift" in {finding.code for finding in result.findings}


@pytest.fixture
def passes(monkeypatch):
    """Counts the passes over a log's rows."""
    made, fold = [], stream.Stream.fold
    monkeypatch.setattr(stream.Stream, "fold", lambda *given, **named: made.append(1) or fold(*given, **named))
    return made


@pytest.mark.parametrize(
    ("shape", "layout", "options"),
    [
        ((60, 100), "by day", {"method": "lagged", "by": "site"}),
        ((60, 100), "shuffled text", {"lags": 5}),
        ((30, 150), "sorted", {"adjust": "age"}),
        ((4, 1500), "sorted", {"targets": ["treat:0.55", "behavior"]}),
    ],
)
def test_the_lag_sums_take_two_passes_and_agree(tmp_path, passes, shape, layout, options):
    frame, noise = trial(*shape), np.random.default_rng(2).normal
    frame = frame.with_columns(rain=noise(size=len(frame)), mood=noise(size=len(frame)))
    rhythms = (pl.col("time") / 2).sin() + (pl.col("time") + pl.col("unit")).cos()
    frame = frame.with_columns(pl.col("reward") + rhythms + pl.col("rain") + pl.col("mood"))
    result = agree(both(frame, tmp_path, layout, exogenous="rain", control="mood"), **options)
    assert (len(passes), "'rain'" in result.targets[0].assumes) == (2, True)


def test_a_baseline_and_a_value_function_from_a_subsample_agree(tmp_path, monkeypatch, passes):
    monkeypatch.setattr(statistics_passes, "BASELINE_ROWS", 2000)
    frame = trial().with_columns(pl.col("reward") + (pl.col("time") / 2).sin(), level=pl.col("state") + pl.col("age"))
    result = agree(both(frame, tmp_path, "by day", state=["state", "level"]), method="lagged")
    assert (len(passes), "other units" in result.targets[0].assumes) == (2, True)


def test_one_trajectory(tmp_path):
    assert agree(both(trial(1, 4000).drop("unit"), tmp_path), method="window").units == 1


def test_parts_that_are_unlike_each_other(tmp_path):
    """The first units have no reward, no choice or one action, and a third action comes only at the end."""
    unit = pl.col("unit")
    frame = trial().with_columns(
        reward=pl.when(unit >= 15).then("reward"),
        available=pl.col("available") & ~unit.is_between(15, 40),
        action=pl.when(unit == 59).then(pl.lit("x")).otherwise(pl.col("action").replace_strict({0: "f", 1: "t"})),
    )
    logs = both(frame, tmp_path, behavior="uniform")
    result = agree(logs, {"t": "always:t", "mild": lambda _: {"f": 0.3, "t": 0.4, "x": 0.3}}, method="window")
    assert logs[1].actions == ("f", "t", "x")
    assert {"frequency-mismatch", "mean-weight"} <= {finding.code for finding in result.findings}


def test_a_value_that_only_some_parts_have_is_no_typo(tmp_path):
    logs = both(trial(), tmp_path)
    agree(logs, "rule:site == north", depth=1)
    result = ll.evaluate(logs[1], ["rule:site == 'north'", "rule:site == 'east'"], depth=1)
    assert ["east" in one.message for one in result.findings if one.code == "unseen-value"] == [True]
    with pytest.raises(ll.InputError, match="'nroth', which never occurs"):
        ll.evaluate(logs[1], "rule:site == nroth")


def test_a_value_is_unseen_only_if_one_and_the_same_column_lacks_it_in_every_part(tmp_path):
    """The first part has "north" only in `site`, and the others have it only in `home`."""
    home = pl.when(pl.col("unit") < 30).then(pl.lit("south")).otherwise(pl.lit("north"))
    logs = both(trial().with_columns(home=home, office=pl.lit("south")), tmp_path)
    result = agree(logs, "rule:site == north or home == north", depth=1)
    assert "unseen-value" not in {finding.code for finding in result.findings}
    result = ll.evaluate(logs[1], {"any": "rule:home == 'north' or office == 'north'"}, depth=1)
    subjects = [finding.subject for finding in result.findings if finding.code == "unseen-value"]
    assert subjects == [Subject(target="any", value="north", column="office")]


def test_a_function_may_ask_for_any_column(tmp_path):
    def by_age(columns):
        try:
            return columns["age"] > 25
        except Exception:
            return 0.5

    agree(both(trial(), tmp_path, "by day"), by_age, depth=2)


@pytest.mark.parametrize("layout", ["sorted", "by day", "shuffled text"])
@pytest.mark.parametrize(
    ("column", "value", "words"),
    [("reward", np.inf, "not a finite reward"), ("unit", None, "unit is missing"), ("available", None, "neither yes")],
)
def test_a_bad_cell_is_named_by_its_file_and_row(tmp_path, monkeypatch, layout, column, value, words):
    bad = pl.when(pl.int_range(pl.len()) == 3333).then(value).otherwise(column).alias(column)
    pattern, _ = saved(trial().with_columns(bad), tmp_path, layout)
    causes = []
    for most in (0, 1 << 30):
        monkeypatch.setattr(dataset, "MAX_BYTES", most)
        with pytest.raises(ll.InputError, match=words) as refusal:
            ll.evaluate(ll.read_log(pattern, behavior="treat:0.5"), "always:1")
        causes.append(refusal.value.cause)
    assert causes[0] == causes[1]


@pytest.mark.parametrize(
    ("column", "early", "late", "words"),
    [
        ("reward", "0.25", "0,25", "reads as `decimal='.'` in some rows, and ',' in others"),
        ("time", "13/01/2026", "01/13/2026", "reads as `dates='day-first'` in some rows"),
        ("time", "13/01/2026", "02/03/2026", "may have the day first or the month first"),
    ],
)
def test_parts_cannot_read_a_column_in_different_ways(tmp_path, column, early, late, words):
    columns = {"unit": range(2000), "time": 0, "action": [0, 1] * 1000, "reward": 1}
    pl.DataFrame(columns | {column: [early] * 1000 + [late] * 1000}).write_csv(tmp_path / "log.csv")
    with pytest.raises(ll.InputError, match=words):
        ll.evaluate(ll.read_log(tmp_path / "log.csv", behavior="uniform"), "always:1")


def test_a_row_that_two_files_both_hold_is_refused(tmp_path):
    pattern, _ = saved(trial(), tmp_path, "by day")
    pl.read_parquet(tmp_path / "log2.parquet")[5].write_parquet(tmp_path / "log99.parquet")
    with pytest.raises(ll.InputError, match=r"log2.parquet, row 6 and .*log99.parquet, row 1 both have"):
        ll.evaluate(ll.read_log(pattern, behavior="treat:0.5"), "always:1")


@pytest.mark.parametrize(
    ("change", "words"),
    [({"reward": pl.lit(None, pl.Float64)}, "holds no reward"), ({"available": False}, "no row of .* was available")],
)
def test_what_is_wrong_in_every_part_is_refused(tmp_path, change, words):
    pattern, _ = saved(trial().with_columns(**change), tmp_path, "sorted")
    with pytest.raises(ll.InputError, match=words):
        ll.evaluate(ll.read_log(pattern, behavior="treat:0.5"), "always:1")


@pytest.mark.parametrize("change", ["none", "a late row", "a late row of a rule", "a rare action", "swapped parts"])
def test_a_log_that_looks_sorted_is_checked_as_it_is_read(tmp_path, change):
    frame, reading = pl.DataFrame(helpers.trial(500, 10)), {"behavior": "uniform"}
    if change.endswith("rule"):
        frame = frame.with_columns(action=pl.col("time") % 2)
        reading = {"behavior": "rule:time > 0 and lag(action, 1) == 0"}
    if change.startswith("a late row"):
        frame = pl.concat([frame[:1504], frame[1505:], frame[1504:1505]])
    elif change == "a rare action":
        frame[2500, "action"] = 2
    elif change == "swapped parts":
        frame = pl.concat([frame[:1500], frame[2500:2505], frame[1500:2500], frame[2505:]])
    log = ll.read_log(saved(frame, tmp_path, "sorted")[0], **reading)
    assert (stream_of(log)._index.is_guess, len(log.actions)) == (
        (False, 3) if change == "a rare action" else (True, 2)
    )
    agree((ll.read_log(frame, **reading), log), "behavior" if change.endswith("rule") else "always:1", depth=2)
    assert (stream_of(log)._index.edges is None) == (change not in ("none", "a rare action"))


def test_a_file_that_changes_and_a_unit_past_the_limit_are_refused(tmp_path, monkeypatch):
    _, log = both(trial(2, 3000), tmp_path)
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 2000)
    with pytest.raises(ll.InputError, match="a unit must fit in memory"):
        ll.evaluate(log, "always:1")
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 3000)
    monkeypatch.setattr(stream, "_parts_at_once", lambda *_: 2)
    assert ll.evaluate(log, "always:1", depth=0).units == 2
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 10_000)
    trial(2, 100).write_parquet(tmp_path / "log1.parquet")
    with pytest.raises(ll.InputError, match=r"log1\.parquet has changed"):
        ll.evaluate(log, "always:1")


def test_a_scattered_unit_past_the_limit_is_refused(tmp_path, monkeypatch):
    frame = trial(60, 100).vstack(trial(1, 9000).with_columns(unit=pl.lit(99, pl.Int64)))
    _, log = both(frame, tmp_path, "shuffled text")
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 8000)
    with pytest.raises(ll.InputError, match="a unit must fit in memory"):
        ll.evaluate(log, "always:1", depth=0)
    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 12_000)
    assert ll.evaluate(log, "always:1", depth=0).units == 61


@pytest.mark.parametrize("order", ["unit", "time", "export"])
@pytest.mark.parametrize("padded", [3, 17, 42])
def test_ids_that_differ_in_leading_zeros_are_named_however_far_apart_they_lie(tmp_path, order, padded):
    is_early = (pl.col("unit") == padded) & (pl.col("time") < 50)
    frame = trial(200).with_columns(
        export=~is_early, unit=pl.format("{}{}", pl.when(is_early).then(pl.lit("00")).otherwise(pl.lit("")), "unit")
    )
    frame.sort(order, maintain_order=True).write_parquet(tmp_path / "log.parquet")
    result = ll.evaluate(ll.read_log(tmp_path / "log.parquet", behavior="treat:0.5"), "always:1", depth=0)
    assert result.units == 201
    assert f"'00{padded}'" in helpers.finding(result, "changed-ids").message


def test_padded_ids_that_are_sorted_are_read_where_they_lie(tmp_path):
    agree(both(trial().with_columns(pl.col("unit").cast(pl.String).str.zfill(4)), tmp_path), depth=1)


def test_the_scratch_folder_goes_with_the_log(tmp_path):
    _, log = both(trial(), tmp_path, "shuffled text")
    result = ll.evaluate(log, "always:1", depth=1)
    (folder,) = tmp_path.glob("leadline-*")
    assert list(folder.iterdir())
    del log
    gc.collect()
    assert not folder.exists()
    result.save_report(tmp_path / "report.html")
    assert f"{result.rows:,} rows" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_the_scratch_folder_goes_when_the_command_is_ended(tmp_path, name):
    trial().write_csv(tmp_path / "log.csv")
    script = f"""if True:
        import glob, signal, leadline.cli, leadline.tables.large.dataset
        signal.signal(signal.SIGINT, signal.default_int_handler), signal.signal(signal.SIGHUP, signal.SIG_DFL)
        leadline.tables.large.dataset.MAX_BYTES = 0
        leadline.evaluate = lambda *_, **__: (print(len(glob.glob("leadline-*"))), signal.raise_signal(signal.{name}))
        leadline.cli.main()
    """
    flags = ["evaluate", "log.csv", "--behavior", "treat:0.5", "--target", "always:1", "--scratch", "."]
    done = subprocess.run([sys.executable, "-c", script, *flags], cwd=tmp_path, capture_output=True, text=True)
    message = "Interrupted.\n" if name == "SIGINT" else f"Stopped by {name}.\n"
    assert (done.stdout, done.stderr, done.returncode) == ("1\n", message, 128 + getattr(signal, name))
    assert not list(tmp_path.glob("leadline-*"))


@pytest.mark.parametrize("layout", ["sorted", "shuffled text"])
@pytest.mark.parametrize(("columns", "design", "options"), designs.ON_DISK)
def test_designs_and_estimands_agree(tmp_path, layout, columns, design, options):
    agree(both(pl.DataFrame(columns), tmp_path, layout, randomized_by=design), **{"targets": designs.BOTH} | options)
