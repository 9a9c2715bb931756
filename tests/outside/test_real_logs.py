import csv
import json
import re

import numpy as np
import pytest

import leadline as ll

COLUMNS = ["--unit", "user", "--time", "decision", "--action", "send", "--behavior", "treat:0.6"]
TARGETS = ["--target", "always:1", "--target", "always:0"]


@pytest.fixture
def heartsteps(cli, shared):
    return lambda *more: cli("evaluate", shared / "data/heartsteps/heartsteps.csv", *COLUMNS, *TARGETS, *more)


@pytest.mark.parametrize("reward", ["log_steps", "steps"])
def test_heartsteps_table(heartsteps, shared, reward):
    answer = heartsteps("--available", "avail", "--reward", reward, "--method", "window", "--depth", 5, "--json").json
    tables = {target["name"]: target["by_depth"] for target in answer["targets"]}
    with (shared / "reference/heartsteps-expected.csv").open() as file:
        expected = [row for row in csv.DictReader(file) if row["reward"] == reward]
    assert len(expected) == 12
    for row in expected:
        for key, value in tables[row["target"]][int(row["depth"])].items():
            assert value == pytest.approx(float(row[key]), abs=1e-6)
    assert (answer["rows"], answer["units"]) == (7886, 37)
    assert not [finding for finding in answer["findings"] if finding["severity"] == "severe"]
    assert any(finding["message"].startswith("3 rows had a treatment") for finding in answer["findings"])


def test_heartsteps_contrast_is_paired(heartsteps):
    answer = heartsteps("--available", "avail", "--reward", "log_steps", "--depth", 0, "--json").json
    low, high = answer["contrasts"][0]["interval"]
    assert high - low == pytest.approx(2 * 2.03 * 0.059, rel=0.02)


def test_heartsteps_without_availability(heartsteps):
    answer = heartsteps("--reward", "log_steps", "--json").json
    mismatch = next(finding for finding in answer["findings"] if finding["code"] == "frequency-mismatch")
    assert "--available avail" in mismatch["remedy"]


@pytest.mark.parametrize(("campaign", "plain", "severe"), [("all", 0.00236, False), ("women", 0.00744, True)])
def test_open_bandit(shared, campaign, plain, severe):
    path = shared / f"data/open-bandit/{campaign}-bts.csv"
    result = ll.evaluate(
        ll.read_log(path, action="item_id", reward="click", behavior="taken:propensity_score"), "uniform"
    )
    assert result.by_depth[0].plain == pytest.approx(plain, abs=5e-6)
    assert any(finding.severity == "severe" for finding in result.findings) == severe
    assert (result.value is None) == severe
    assert {"all": 0.0038, "women": 0.0046}[campaign] in result.interval()  # What the policy earned when run for real.


def test_reference_files_load_as_models(shared):
    paths = sorted((shared / "reference/models").glob("*.json"))
    assert len(paths) == 6
    for path in paths:
        truth = ll.truth(path)
        for key, value in json.loads(path.read_text())["exact"].items():
            np.testing.assert_allclose(getattr(truth, key), value, rtol=0, atol=1e-9)


def test_heartsteps_by_default_shows_no_effect(heartsteps):
    answer = heartsteps("--available", "avail", "--reward", "log_steps", "--state", "place", "--json").json
    low, high = answer["contrasts"][0]["interval"]
    assert low < 0 < high
    assert high - low >= 0.2


def test_heartsteps_has_three_lines_and_a_sharp_immediate_effect(heartsteps):
    flags = "--available", "avail", "--reward", "log_steps"
    low, high = heartsteps(*flags, "--json").json["contrasts"][0]["immediate"]["interval"]
    assert (low < 0 < high, high - low) == (True, pytest.approx(0.2, abs=0.02))
    assert re.search(r"immediate .*\n  through \d+ rows .*\n  long run ", heartsteps(*flags).out)
