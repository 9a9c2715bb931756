"""Learning a better policy from a log: choose it on some rows, and value it on the others."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from leadline.core.arrays import Bools, Floats
from leadline.core.checks import Seed, generator
from leadline.core.errors import InputError
from leadline.core.findings import Finding, gravest_first
from leadline.core.schema import json_object
from leadline.core.words import listed
from leadline.evaluation.evaluate import evaluate
from leadline.evaluation.inference.intervals import check_level
from leadline.evaluation.latent.ensemble import Ensemble
from leadline.evaluation.latent.states import NoModel, Observed, observe
from leadline.evaluation.results import Evaluation
from leadline.evaluation.search import best_policy
from leadline.evaluation.statistics.rows import whole_log
from leadline.evaluation.statistics.sample import FEWEST_UNITS
from leadline.evaluation.statistics.subsample import excerpt_of
from leadline.logs.contents import Contents
from leadline.logs.log import Log, contents_of, outline_of, part_of
from leadline.logs.policy_table import read_policy_table
from leadline.tables.labels import combine, labels
from leadline.tables.sources import write_table

HELD_OUT = 1 / 3


@dataclass(frozen=True, eq=False)
class Learned:
    """`policy` has the state columns, `action` and `probability`.

    `held_out` evaluates it, as `"learned"`, beside `"behavior"`, on rows that had no part in choosing it.
    """

    policy: pl.DataFrame
    chosen_on: int
    held_out: Evaluation
    findings: tuple[Finding, ...]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as a table that `table:FILE` reads."""
        write_table(self.policy, Path(path))

    def to_dict(self) -> dict[str, Any]:
        """What `leadline learn --json` prints."""
        body = {"policy": self.policy.to_dicts(), "chosen_on": self.chosen_on, "held_out": self.held_out.to_dict()}
        return json_object(body, self.findings)


def learn(log: Log, *, level: float = 0.95, rng: Seed = 0) -> Learned:
    """Find a policy on the log's state columns with a high long-run value, allowing for uncertainty.

    Args:
        log: From `read_log`, with its `state` columns named.
        level: The confidence level of the held-out evaluation.
        rng: A seed or generator, for the choice of held-out units.

    Raises:
        InputError: No model can be fitted to the log. The message says why.
    """
    whole, level = contents_of(log), check_level(level)
    if clash := [name for name in whole.roles.states if name.casefold() in ("action", "probability")]:
        raise InputError(f"A state column is called {listed(clash)}, like a policy table's own.", "Rename it.")
    held = _held_out(whole, generator(rng))
    choosing, testing = (part_of(log, np.flatnonzero(rows)) for rows in (~held, held))
    rows = whole_log(contents_of(choosing))
    sample = rows.sample
    excerpt = excerpt_of(contents_of(choosing), rows, rows.cluster_edges(sample.block_length), {})
    try:
        observed = observe(excerpt, outline_of(choosing), sample)
    except NoModel as obstacle:
        raise InputError(f"No policy can be learned: {obstacle.reason}.", obstacle.remedy) from obstacle
    if observed.binned:
        cause = f"The state column {listed(observed.binned)} has too many values for a policy table."
        raise InputError(cause, "Add a column that sorts them into a few groups, and give that as --state.")
    policy = _as_table(whole, observed, best_policy(Ensemble(observed, sample)))
    probabilities = read_policy_table(policy).law(contents_of(testing).setting).by_row(testing.rows)
    result = evaluate(testing, {"learned": lambda _: probabilities, "behavior": "behavior"}, level=level)
    findings = list(result.findings)
    if not result.contrasts[0].interval().width:
        message = "No policy looked better by more than its uncertainty, so the table is the behavior policy itself."
        findings.append(
            Finding("no-proven-gain", "warning", message, "Collect more rows, or try other --state columns.")
        )
    elif not result.contrasts[0].interval().low > 0:
        message = "The held-out rows do not show that the learned policy beats the behavior policy."
        findings.append(Finding("no-proven-gain", "warning", message, "Collect more rows before you rely on it."))
    return Learned(policy, choosing.rows, result, gravest_first(findings))


def _held_out(log: Contents, rng: np.random.Generator) -> Bools:
    """A third of the units, or of each unit's rows, from its end, if the units are few."""
    edges = log.layout.unit_edges
    lengths = np.diff(edges)
    if len(lengths) * HELD_OUT >= FEWEST_UNITS:
        return np.repeat(rng.permutation(len(lengths)) < len(lengths) * HELD_OUT, lengths)
    held = np.arange(edges[-1]) >= np.repeat(edges[1:] - (lengths * HELD_OUT).astype(int), lengths)
    if not held.any():
        raise InputError("No policy can be learned: the log is too small to hold rows out.", "Collect more rows.")
    return held


def _as_table(log: Contents, observed: Observed, policy: Floats) -> pl.DataFrame:
    """A row for every state of the whole log. One that the fit never met keeps the action first logged in it."""
    fitted = {
        tuple(names.values()): row
        for names, row, free in zip(observed.names, policy, observed.available, strict=True)
        if free
    }
    rows = np.flatnonzero(log.actions >= 0)
    columns = [labels(log.setting.table, name) for name in log.roles.states]
    cells = combine([column.codes[rows] for column in columns] or [0 * rows])[0]
    records = []
    for row in rows[np.unique(cells, return_index=True)[1]].tolist():
        state = tuple((*column.names, "")[column.codes[row]] for column in columns)
        chances = fitted.get(state, np.arange(policy.shape[1]) == log.actions[row])
        records += [
            (*state, action, float(chance))
            for action, chance in zip(log.setting.actions, chances, strict=True)
            if chance
        ]
    return pl.DataFrame(records, schema=[*log.roles.states, "action", "probability"], orient="row")
