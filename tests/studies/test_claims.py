"""Each study runs in its quick form, and its verdicts follow its measurements."""

from functools import cache

import numpy as np
import polars as pl
import pytest

from leadline.studies.catalog import NAMES, design_of
from leadline.studies.running import run_job, tables_of


@cache
def measured(name):
    jobs = design_of(name).jobs(True)
    return tables_of(jobs, [run_job(job, 0) for job in jobs])


def verdicts(name, tables):
    return {claim.statement: claim.verdict for section in design_of(name).conclude(tables) for claim in section.claims}


@pytest.mark.parametrize("name", NAMES)
def test_every_figure_has_labels_a_prediction_and_a_claim(name):
    sections = design_of(name).conclude(measured(name))
    assert len({section.figure.name for section in sections}) == len(sections) > 0
    for section in sections:
        series = [one for panel in section.figure.panels for one in panel.series]
        assert section.claims
        assert all(panel.title and panel.x and panel.y for panel in section.figure.panels)
        assert {"predicted", "bound"} & {one.kind for one in series}
        assert all(len(np.asarray(one.x)) == len(np.asarray(one.y)) > 0 for one in series)
        assert not any("nan" in claim.measured.split() for claim in section.claims)


# A study, a table, a false measurement, and words of a claim that holds until then.
SPOILED = [
    ("depth", "errors", pl.col("bias") + 0.05, "linear algebra predicts"),
    ("depth", "errors", pl.col("mse") * 100, "under their bounds"),
    ("landmarks", "rates", pl.col("mean_lock_time") * 3, "follows the informative rate"),
    ("landmarks", "cures", pl.col("lock_rate") / 2, "cures it"),
    ("landmarks", "deadlocks", pl.col("stuck") + 0.02, "finds no deadlock"),
    ("landmarks", "preludes", pl.col("regret") * 3, "beyond what seeking loses"),
    ("particles", "moves", pl.col("square") * 20, "the exact posterior's error"),
    ("particles", "sizes", pl.col("regret") + 1, "A residual offset"),
    ("particles", "priors", pl.col("covered") & False, "no exact likelihood"),
    ("richer-worlds", "flips", pl.col("locks_without_anchors") + 0.1, "moves tell nothing"),
    ("richer-worlds", "slips", pl.col("regret") * 2, "With slips the regret"),
    ("richer-worlds", "asymmetries", pl.col("false_lock_rate") + 0.3, "a false lock has"),
    ("richer-worlds", "embedded", pl.col("right") & False, "end on the true tile"),
]


@pytest.mark.parametrize(("name", "table", "false", "words"), SPOILED, ids=[f"{one[0]}: {one[3]}" for one in SPOILED])
def test_a_false_measurement_turns_a_yes_into_a_no(name, table, false, words):
    tables = measured(name)
    before, after = verdicts(name, tables), verdicts(name, {**tables, table: tables[table].with_columns(false)})
    (statement,) = (statement for statement in before if words in statement)
    assert (before[statement], after[statement]) == ("yes", "no")
