"""Single precision, and whole numbers that were written as floats, give the answers of the plain file."""

import numpy as np
import polars as pl
import pytest
from helpers import run, trial

import leadline as ll
from leadline.tables.casts.labels import label

LEVELS = [0.1, 0.3, 0.7]
LOG = pl.DataFrame(trial(10, 30)).with_columns(
    pl.col("state").replace_strict(range(3), LEVELS), p=0.6, available=(pl.col("time") % 7 > 0).cast(pl.Int64)
)
FORMS = {
    "single": lambda column: column.cast(pl.Float32),
    "half": lambda column: column.cast(pl.Float16),
    "widened": lambda column: column.cast(pl.Float32).cast(pl.Float64),
    "widened text": lambda column: column.cast(pl.Float32).cast(pl.Float64).cast(pl.String),
}
RULES = [
    "state > 0.3",
    "state >= 0.7",
    "state == 0.3",
    "state in (0.1, 0.7)",
    "lag(state, 1) > 0.3",
    "sum(state, 2) > 0.6",
]


def value(source, target, **options):
    return run(source, target, depth=1, **options).value


@pytest.mark.parametrize("form", FORMS)
def test_rules_tables_functions_and_groups_see_the_written_decimals(form, tmp_path):
    stored = LOG.with_columns(FORMS[form](pl.col("state")))
    policy = pl.DataFrame({"state": LEVELS, "action": [1, 0, 1], "probability": 1})
    policy.write_csv(tmp_path / "a.csv")
    policy.with_columns(FORMS[form](pl.col("state"))).write_parquet(tmp_path / "a.parquet")
    targets = [*(f"rule:{rule}" for rule in RULES), f"table:{tmp_path}/a.csv", f"table:{tmp_path}/a.parquet"]
    for target in (*targets, lambda columns: columns["state"] > np.float64(0.3)):
        assert value(stored, target) == value(LOG, target), target
    assert str(run(stored, depth=0, by="state")) == str(run(LOG, depth=0, by="state"))


def test_effects_name_levels_as_written():
    def effects(frame):
        return str(ll.effects(ll.read_log(frame, behavior="treat:0.5"), moderator="factor(state)"))

    assert effects(LOG.with_columns(pl.col("state").cast(pl.Float32))) == effects(LOG)


def test_single_precision_probabilities():
    stored = LOG.with_columns(pl.col("p").cast(pl.Float32))
    assert value(stored, "always:1", behavior="treat:p") == value(LOG, "always:1", behavior="treat:p")


@pytest.mark.usefixtures("anywhere")
def test_files_of_both_precisions(tmp_path):
    LOG[:150].write_parquet(tmp_path / "a.parquet")
    LOG[150:].with_columns(pl.col("state").cast(pl.Float32)).write_parquet(tmp_path / "b.parquet")
    for rule in RULES:
        assert value(tmp_path, f"rule:{rule}") == pytest.approx(value(LOG, f"rule:{rule}"))


def test_binary_fractions_still_equal_themselves():
    frame = LOG.with_columns(x=(pl.col("time") + 990) / 1024)
    for step in range(30):
        assert value(frame, f"rule:x >= {(step + 990) / 1024}") == value(frame, f"rule:time >= {step}")


@pytest.mark.usefixtures("anywhere")
@pytest.mark.parametrize("form", ["%.18e", "%.17E", "%.15f"])
def test_savetxt(tmp_path, form):
    np.savetxt(tmp_path / "a.csv", LOG[:140].to_numpy(), form, ",", header=",".join(LOG.columns))
    LOG[140:].write_csv(tmp_path / "b.csv")
    log = ll.read_log(tmp_path, behavior="treat:p")
    assert (log.actions, log.units) == (("0", "1"), 10)
    assert value(tmp_path, "rule:state == 0.3") == pytest.approx(value(LOG, "rule:state == 0.3"))


def test_names_that_look_like_floats_stay():
    names = ["12E3", "1e5", "007", "1.10", "0.123456789"]
    assert [label(name) for name in (*names, "1e+05", "-0.0e+00")] == [*names, "100000", "0"]
