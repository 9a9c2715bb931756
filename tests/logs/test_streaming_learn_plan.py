"""`learn` and `plan` leave a log on disk, and give the results of the same log in memory."""

import designs
import numpy as np
import polars as pl
import pytest
from helpers import same_numbers

import leadline as ll
from leadline.evaluation.learning import holdout
from leadline.evaluation.planning import switchback
from leadline.evaluation.statistics import subsample
from leadline.logs import stream
from leadline.logs.log import sum_over
from leadline.logs.units import units_of
from leadline.report.evaluation.learning import learned_text

LAYOUTS = ["sorted", "units in any order", "by day", "shuffled text"]


@pytest.fixture(autouse=True)
def _small_parts_only(monkeypatch, on_disk):
    """A log of these tests has several parts, and reading it whole is an error."""
    arrays_from = stream.arrays_from

    def of_one_part(table, roles):
        assert len(table) <= 3000, "The whole log was read."
        return arrays_from(table, roles)

    on_disk(700)
    monkeypatch.setattr(stream, "arrays_from", of_one_part)


def trial(units=60, steps=80):
    """Ragged units with unavailable rows and missing rewards, in which treating pays except in state 1."""
    frame, rng = ll.simulate("fatigue", steps=steps, units=units, rng=0), np.random.default_rng(1)
    free = rng.random(len(frame)) < 0.9
    frame = frame.with_columns(action=pl.col("action") * free, available=free, age=pl.col("unit") % 3)
    reward = pl.col("reward") + pl.col("action") * (2 - 4 * pl.col("state"))
    frame = frame.with_columns(reward=pl.when(pl.Series(rng.random(len(frame)) < 0.95)).then(reward))
    return frame.filter(pl.col("time") < steps - pl.col("unit") % 20)


def on_disk(frame, folder, layout, **reading):
    if layout == "by day":
        pieces = frame.sort("time").iter_slices(900)
    elif layout == "units in any order":
        pieces = [frame.sort(pl.col("unit").hash(), "time")]
    else:
        pieces = (frame if layout == "sorted" else frame.sample(fraction=1, shuffle=True, seed=0)).iter_slices(1700)
    for number, piece in enumerate(pieces):
        if layout == "shuffled text":
            piece.write_csv(folder / f"log{number}.csv")
        else:
            piece.write_parquet(folder / f"log{number}.parquet")
    return ll.read_log(folder / "log*", scratch=folder, **{"behavior": "treat:0.5"} | reading)


def agree(run, frame, folder, layout, **reading):
    streamed = run(on_disk(frame, folder, layout, **reading))
    same_numbers(streamed.to_dict(), run(ll.read_log(frame, **{"behavior": "treat:0.5"} | reading)).to_dict())
    return streamed


@pytest.mark.parametrize("layout", LAYOUTS)
def test_learn_agrees(tmp_path, layout):
    frame = trial()
    learned = agree(ll.learn, frame, tmp_path, layout)
    assert learned.policy["action"].to_list() == ["1", "0"]
    assert (learned.chosen_on + learned.held_out.rows, learned.held_out.units) == (len(frame), 20)
    assert (learned.subsample, "subsample of" in learned_text(learned, "out.csv")) == (None, False)


def test_learn_agrees_on_the_ends_of_a_few_units(tmp_path):
    assert agree(ll.learn, trial(8, 600), tmp_path, "by day").held_out.units == 8


@pytest.mark.parametrize("layout", ["units in any order", "shuffled text"])
def test_learn_agrees_on_a_subsample_with_drawn_units_and_states_that_it_never_met(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(subsample, "MODEL_ROWS", 1000)
    monkeypatch.setattr(holdout, "_SHUFFLED_UNITS", 40)
    rare = pl.when(pl.col("time") == 9, pl.col("unit") % 4 == 0).then(pl.col("unit") // 8)
    frame = trial().with_columns(rare=rare)
    learned = agree(ll.learn, frame, tmp_path, layout, state=["state", "rare"])
    assert len(learned.policy) >= frame.filter("available").n_unique(["state", "rare"])
    assert learned.chosen_on + learned.held_out.rows == len(frame)
    assert 900 < learned.subsample <= 1000
    assert f"subsample of {learned.subsample:,} rows" in " ".join(learned_text(learned, "out.csv").split())


@pytest.mark.parametrize("shuffled", [40, 100])
def test_every_held_out_reward_counts_and_none_chooses(tmp_path, monkeypatch, shuffled):
    monkeypatch.setattr(holdout, "_SHUFFLED_UNITS", shuffled)
    frame = trial()
    log = on_disk(frame, tmp_path, "by day")
    before, sides = ll.learn(log), holdout.split(log, np.random.default_rng(0))
    names = sum_over(sides.held_out, lambda part: units_of(part)["name"].to_list())
    held = pl.col("unit").cast(pl.String).is_in(names)
    frame = frame.with_columns(reward=pl.when(held).then(-5 * pl.col("reward")).otherwise("reward"))
    after = ll.learn(on_disk(frame, tmp_path, "by day"))
    assert (after.policy.rows(), after.rejected) == (before.policy.rows(), before.rejected)
    assert (after.held_out.rows, after.held_out.units) == (len(frame.filter(held)), len(names))
    assert after.held_out.contrasts[0].value < 0 < before.held_out.contrasts[0].value


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_plan_from_a_pilot_agrees(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(subsample, "MODEL_ROWS", 2000)
    plan = agree(lambda log: ll.plan(log, ["rule:age > 0", "treat:0.7"], rows=10**5), trial(), tmp_path, layout)
    assert (plan.randomization.treat > 0.5, "subsample of at most 2,000" in plan.assumes) == (True, True)


@pytest.mark.parametrize(
    ("layout", "draws", "most"),
    [("units in any order", "coins", 3100), ("shuffled text", "coins", 3100), ("by day", "shared", 10_000)],
)
def test_a_plan_for_a_switchback_agrees(tmp_path, monkeypatch, layout, draws, most):
    monkeypatch.setattr(switchback, "_TESTED_ROWS", most)
    monkeypatch.setattr(switchback, "_TESTS", 1)
    frame = pl.DataFrame(designs.switchback(units=12, blocks=30, draws=draws)).with_columns(rain=pl.col("time").sin())
    plan = agree(lambda log: ll.plan(log, error=0.05), frame, tmp_path, layout, randomized_by="block", exogenous="rain")
    assert ("on 3,100 of the log's 4,320 rows, in 9 units" in plan.assumes) == (most < len(frame))


def test_a_plan_with_declared_constants_agrees(tmp_path):
    agree(lambda log: ll.plan(log, "always:1", rows=10**5, mixing_time=3), trial(), tmp_path, "by day")


def test_a_plan_from_a_baseline_agrees(tmp_path):
    frame = pl.DataFrame(designs.switchback(units=12, blocks=30)).with_columns(action=0)
    agree(lambda log: ll.plan(log, error=0.05, burn_in=4), frame, tmp_path, "by day", behavior="always:0")


def test_effects_read_no_more_than_a_part(tmp_path):
    agree(ll.effects, trial().drop_nulls(), tmp_path, "by day")


def test_learn_and_plan_on_a_cluster(tmp_path):
    distributed, frame = pytest.importorskip("distributed"), trial()
    settings = {"n_workers": 1, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1", "silence_logs": 50}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with (
        distributed.LocalCluster(**settings, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        there, here = on_disk(frame, tmp_path, "by day", cluster=client), ll.read_log(frame, behavior="treat:0.5")
        for run in (ll.learn, lambda log: ll.plan(log, "always:1", rows=10**5)):
            same_numbers(run(there).to_dict(), run(here).to_dict())
