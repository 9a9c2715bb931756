"""Every result accounts for its files and rows, and a table without a result is not cut in silence."""

import numpy as np
import polars as pl
import pytest
from helpers import codes

import leadline as ll
from leadline.logs import stream
from leadline.tables.large import dataset

UNITS, STEPS = 40, 30
ROWS = UNITS * STEPS
TARGETS = ["always:1", "always:0"]


def trial():
    """Each unit lacks the reward of step 10, and is unavailable in step 20."""
    rng, time = np.random.default_rng(0), np.tile(np.arange(STEPS), UNITS)
    action = rng.integers(0, 2, ROWS) * (time != 20)
    columns = {"unit": np.repeat(np.arange(UNITS), STEPS), "time": time, "state": rng.integers(0, 2, ROWS)}
    columns |= {"action": action, "available": time != 20, "reward": action + rng.normal(size=ROWS)}
    return pl.DataFrame(columns).with_columns(reward=pl.when(pl.col("time") != 10).then("reward"))


@pytest.fixture
def folder(anywhere, tmp_path, monkeypatch):
    """Two files, each with two blank rows and a row of totals, and a third that is passed over."""
    monkeypatch.chdir(tmp_path)
    if anywhere == "disk":
        monkeypatch.setattr(dataset, "_BLOCK_BYTES", 4000)
        monkeypatch.setattr(stream, "PART_ROWS", 500)
    (tmp_path / "log").mkdir()
    for number, half in enumerate(trial().iter_slices(ROWS // 2)):
        header, first, rest = half.write_csv().split("\n", 2)
        (tmp_path / f"log/{number}.csv").write_text(f"{header}\n\n{first}\n,,,,,\n{rest}Total,,,,,1\n")
    (tmp_path / "log/notes.txt").write_text("notes")
    return "log"


def account(result):
    """Each table's rows that were read and left out, once it is clear that they add up and reach the JSON."""
    for one, shown in zip(result.inputs, result.to_dict()["inputs"], strict=True):
        assert one.rows_read == one.rows_used + sum(one.rows_left_out.values())
        assert (shown["rows_used"], shown["rows_left_out"]) == (one.rows_used, one.rows_left_out)
    return [(one.rows_read, one.rows_left_out) for one in result.inputs]


@pytest.mark.parametrize(
    ("verb", "more"),
    [
        (lambda log: ll.evaluate(log, TARGETS, method="lagged"), {}),
        (lambda log: ll.evaluate(log, TARGETS, depth=2), {"incomplete_window": 2 * UNITS}),
        (lambda log: ll.evaluate(log, TARGETS, depth=STEPS), {"incomplete_window": ROWS - UNITS}),
        (lambda log: ll.evaluate(log, TARGETS, estimand="total", horizon=12), {"past_horizon": 18 * UNITS}),
        (lambda log: ll.plan(log, TARGETS, rows=5000), {}),
        (ll.learn, {}),
    ],
    ids=["lagged", "window", "too deep", "total", "plan", "learn"],
)
def test_a_log(folder, verb, more):
    result = verb(ll.read_log(folder, behavior="treat:0.5"))
    assert account(result) == [(ROWS + 6, {"blank": 4, "totals": 2, "no_reward": UNITS} | more)]
    assert (result.inputs[0].files, result.inputs[0].files_passed_over) == (
        ("log/0.csv", "log/1.csv"),
        ("log/notes.txt",),
    )


def test_effects_and_its_page(folder, tmp_path):
    result = ll.effects(ll.read_log(folder, behavior="treat:0.5"), lag=1)
    assert account(result) == [(ROWS + 6, {"blank": 4, "totals": 2, "unavailable": UNITS, "no_outcome": 2 * UNITS})]
    assert result.inputs[0].rows_used == result.rows_used
    result.save_report("page.html")
    assert "Passed over: log/notes.txt" in (tmp_path / "page.html").read_text()


def test_the_text_and_the_page(folder, cli, tmp_path):
    sentence = (
        "Read 1,206 rows from 0.csv, 1.csv in log; used 1,080, and left out 4 blank, "
        "2 of totals, 40 without a reward, 80 too early for the window. Passed over 1 file."
    )
    flags = ("--behavior", "treat:0.5", "--target", "always:1")
    assert sentence in " ".join(cli("evaluate", folder, *flags, "--depth", 2, "--report", "page.html").out.split())
    assert sentence in (tmp_path / "page.html").read_text()
    for command in (("effects", *flags[:2]), ("plan", *flags, "--rows", 5000), ("learn", *flags[:2], "--out", "p.csv")):
        assert "Read 1,206 rows" in cli(command[0], folder, *command[1:]).out


def test_a_burn_in():
    frame = trial().drop("available").with_columns(action=pl.col("unit") % 2)
    result = ll.evaluate(ll.read_log(frame, behavior="treat:0.5", randomized_by="unit"), TARGETS, burn_in=5)
    assert account(result) == [(ROWS, {"no_reward": UNITS, "burn_in": 5 * UNITS})]
    assert result.inputs[0].files == ()


def test_the_list_of_files_is_bounded(tmp_path):
    for number, part in enumerate(trial().iter_slices(10)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    result = ll.evaluate(ll.read_log(tmp_path, behavior="treat:0.5"), "always:1", depth=0)
    assert (len(result.inputs[0].files), result.inputs[0].file_count) == (100, 120)
    assert "from 120 files" in " ".join(str(result).split())


def test_an_alignment(tmp_path):
    def path(time):
        return {"time": time, "x": 500 + 10 * np.cos(time / 9), "y": 300 + 10 * np.sin(time / 9)}

    poses = path(np.r_[0:60, 80:100].astype(float))
    fixes = pl.DataFrame(path(np.r_[-3:62, 30.25, 85:95].astype(float)))
    fixes = fixes.with_columns(spoiled(fixes[axis]) for axis in "xy")
    fixes.write_csv(tmp_path / "fixes.csv")
    result = ll.align(poses, fixes=tmp_path / "fixes.csv", truth=path(np.arange(110.0)), noise=0.1, shift="offset")
    left_out = {"empty": 1, "zero": 1, "outside_poses": 3, "in_gap": 2, "thinned": 1, "repeated": 1}
    assert account(result) == [(80, {}), (76, left_out), (110, {"not_at_pose": 30})]
    assert result.inputs[1].rows_used == result.readings
    result.save_report(tmp_path / "page.html")
    assert all("Read 76 rows of fixes" in text for text in (str(result), (tmp_path / "page.html").read_text()))


def spoiled(axis):
    """One fix is empty, one is 0, and one repeats the one before."""
    return axis.clone().scatter([8, 12, 23], [None, 0.0, axis[22]])


def test_small_tables_say_what_they_lose_and_name_no_flag(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    log, policy = ll.read_log(trial(), behavior="treat:0.5"), tmp_path / "policy/a.csv"
    policy.parent.mkdir()
    policy.write_text("state;action;probability\n0;1;1\n1;0;1\nTotal;;2\n")
    (tmp_path / "policy/b.txt").write_text("more")
    found = codes(ll.evaluate(log, "table:policy", depth=0))
    assert {"totals-row", "files-passed-over"} <= found
    assert "file-form" not in found
    for content in (b"state:action\n0:1\n", b"action,probability\n1,1,1\n", "a,b\nä,1\n".encode() + b"\xe4,1\n"):
        policy.write_bytes(content)
        with pytest.raises(ll.InputError, match="Save the table alone as CSV") as error:
            ll.evaluate(log, "table:policy/a.csv", depth=0)
        assert "`" not in str(error.value)


@pytest.mark.filterwarnings("default::UserWarning")
def test_a_command_warns_of_a_row_that_it_drops_from_its_goals(tmp_path, cli):
    (tmp_path / "goals.csv").write_text("x,y\n1,1\nTotal,1\n")
    done = cli(
        "rollout",
        "--world",
        "torus:4x4",
        "--goals",
        tmp_path / "goals.csv",
        "--anchor",
        "probe",
        "--rate",
        0.2,
        "--episodes",
        4,
    )
    assert (done.status, done.err[:9]) == (0, "Warning: ")
    assert "row of totals" in done.err
