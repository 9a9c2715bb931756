import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from helpers import trial

import leadline as ll
from leadline.core.files import atomic_write

POLICIES = ["--behavior", "treat:0.5", "--target", "always:1", "--target", "always:0"]


@pytest.fixture
def log(tmp_path):
    pl.DataFrame(trial()).write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def test_json_has_the_promised_keys_and_equals_the_library(cli, log):
    answer = cli("evaluate", log, *POLICIES, "--depth", 12, "--level", 0.9, "--json").json
    target = answer["targets"][0]
    assert {"schema", "findings", "rows", "units", "level", "targets", "contrasts"} <= answer.keys()
    assert {"name", "method", "depth", "value", "interval", "interval_kind", "assumes", "by_depth"} <= target.keys()
    assert {"a", "b", "value", "interval"} <= answer["contrasts"][0].keys()
    assert list(target["by_depth"][12]) == ["depth", "windows", "plain", "normalized", "se", "ess"]
    assert list(answer["findings"][0]) == ["code", "severity", "message", "remedy"]
    assert answer == ll.evaluate(ll.read_log(log, behavior="treat:0.5"), POLICIES[3::2], depth=12, level=0.9).to_dict()


def test_text_leads_with_the_answer(cli, log):
    out = cli("evaluate", log, *POLICIES, "--by", "state", "--state", "state", "time").out
    order = [
        "always:1 minus always:0",
        "always:1 earns more",
        "Where state is '2'",
        "group-varies",
        "by lag",
        "assume\n",
    ]
    places = [out.index(phrase) for phrase in order]
    assert places == sorted(places)


def test_calibrated_with_a_negative_range(cli, log):
    constants = ["--mixing-time", 2, "--occupancy", 1.5, "--action-overlap", 2, "--reward-range", -6, 6]
    done = cli("evaluate", log, *POLICIES, "--method", "calibrated", *constants)
    assert done.status == 0
    assert all(
        phrase in " ".join(done.out.split())
        for phrase in ("mean squared error is at most", "regime is slow", "bias-aware")
    )


def test_cannot_be_estimated_is_an_answer(cli, tmp_path):
    (tmp_path / "log.csv").write_text("action,reward\n0,1\n0,2\n")
    done = cli("evaluate", tmp_path / "log.csv", *POLICIES)
    assert (done.status, "cannot be estimated" in done.out, "SEVERE" in done.out) == (0, True, True)


@pytest.mark.parametrize("arguments", [["--depth", "x"], ["--depht", 1], ["--unit", "nobody"], ["--method", "best"]])
def test_bad_input_exits_with_2(cli, log, arguments):
    done = cli("evaluate", log, *POLICIES, *arguments)
    assert (done.status, done.out, done.err.startswith("Error: ")) == (2, "", True)
    assert cli("evaluate", log, *POLICIES, *arguments, "--json").json["findings"][0]["code"] == "bad-input"


def test_users_text_stays_text(cli, tmp_path):
    name = "[bold]\x1b[31m{x}"
    pl.DataFrame(trial() | {name: [name] * 3000}).write_parquet(tmp_path / "log.parquet")
    for done in (cli("evaluate", tmp_path / "log.parquet", *POLICIES, flag, name) for flag in ("--by", "--reward")):
        assert "\x1b" not in done.out + done.err
        assert r"[bold]\x1b[31m{x}" in done.out + done.err


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_simulate_then_evaluate(cli, tmp_path, name):
    made = cli("simulate", "marketplace", "--steps", 500, "--units", 40, "--out", tmp_path / name, "--json")
    answer = cli("evaluate", tmp_path / name, "--behavior", "taken:probability", "--target", "always:1", "--json").json
    low, high = answer["targets"][0]["interval"]
    assert made.json["rows"] == answer["rows"] == 20_000
    assert low < cli("truth", "marketplace", "--json").json["value"] < high


def test_truth_as_text(cli):
    assert "-0.083845 (exact)" in cli("truth", "fatigue").out


def test_simulate_does_not_overwrite_its_policy(cli, tmp_path):
    policy = tmp_path / "policy.csv"
    policy.write_text("action,probability\n1,1\n")
    assert cli("simulate", "fatigue", "--steps", 5, "--behavior", f"table:{policy}", "--out", policy).status == 2
    assert policy.read_text() == "action,probability\n1,1\n"


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with atomic_write(tmp_path / "out.csv") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_lack_of_memory_is_no_traceback(cli, monkeypatch):
    monkeypatch.setattr(ll, "truth", lambda *_, **__: bytearray(2**62))
    done = cli("truth", "fatigue")
    assert (done.status, done.err.splitlines()[0]) == (2, "Error: There is not enough memory.")


def test_printing_to_a_full_disk_is_no_traceback():
    if not os.access("/dev/full", os.W_OK):
        pytest.skip("this system has no /dev/full")
    command = [sys.executable, "-m", "leadline", "truth", "fatigue"]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: The disk is full.\nMake room, or send the output elsewhere.\n")


def test_the_demo_shows_the_wrong_sign(cli):
    out = " ".join(cli("demo").out.split())
    assert "HELP HURT HURT WRONG SIGN right sign" in out
    assert "it assumes that the models hold" in out
    assert re.search(r"immediate 0\.2\d+ .* through \d+ rows -0\..* long run -0\.1", out)


def test_the_demo_holds_on_other_seeds():
    from leadline.studies.demo import fatigue_trial

    trials = map(fatigue_trial, range(1, 6))
    assert sum(one.ours.contrasts[0].interval().high < 0 < one.usual.contrasts[0].interval().low for one in trials) >= 4


@pytest.mark.parametrize("arguments", [["--help"], ["evaluate", "--help"]])
def test_help_imports_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "leadline", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "cyclopts" in imported
    assert not imported & {"numpy", "scipy", "numba", "polars", "narwhals", "pandas", "gymnasium"}


def test_every_public_name_loads():
    assert [getattr(ll, name).__name__ for name in ll.__all__] == ll.__all__
