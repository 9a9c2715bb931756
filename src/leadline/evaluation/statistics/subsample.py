"""This module draws the rows that a model or a baseline is fitted to, and says when no model can be.

Beside the columns of every `Subsample`, these frames have `time` (the place, if the log has no times), `opens` (a run),
`cluster` (its first place), `action`, `reward`, `behavior` (the action's probability), and each target's
`ratio_column`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from leadline.core.arrays import Floats, Hashes, Ints, mixed
from leadline.core.findings import Finding, Severity, Subject
from leadline.evaluation.statistics.sample import Sample, SampleRows
from leadline.logs.arrays import LogArrays
from leadline.logs.layout import Layout, unit_hashes
from leadline.logs.sampling import Subsample, offered, piece_hashes

MODEL_ROWS = 100_000  # Past this, hidden-state models are fitted to a subsample. The sums still use every row.
_MODEL_PIECE = 2000
MIN_REWARDS, _SHORTEST_RUN = 500, 10  # What a model needs.


def ratio_column(target: str) -> str:
    return f"ratio:{target}"


def model_pieces(layout: Layout) -> Ints:
    """The edges of the runs, with long ones cut up."""
    long = np.flatnonzero(np.diff(layout.run_edges) > _MODEL_PIECE).tolist()
    cuts = [np.arange(layout.run_edges[run] + _MODEL_PIECE, layout.run_edges[run + 1], _MODEL_PIECE) for run in long]
    return np.sort(np.concatenate([layout.run_edges, *cuts]))


def priorities(log: LogArrays, rows: SampleRows, edges: Ints) -> tuple[Hashes, Hashes, Ints]:
    """For each piece between the edges: its priority, its unit's hash, and its unit's first row."""
    firsts = rows.layout.unit_edges[:-1]
    names = unit_hashes(log.setting.table.take(rows.in_log(firsts)), log.roles.unit)
    unit = np.searchsorted(firsts, edges[:-1], side="right") - 1
    return piece_hashes(names[unit], edges[:-1] - firsts[unit]), names[unit], firsts[unit]


def subsample_of(
    log: LogArrays,
    rows: SampleRows,
    edges: Ints,
    clusters: Ints,
    columns: Sequence[str],
    ratios: Mapping[str, Floats],
    max_rows: int,
    total: int = 0,
) -> Subsample:
    """`total` is the number of rows in all the parts of the sample, if that is known."""
    layout, (priority, names, firsts) = rows.layout, priorities(log, rows, edges)
    within, piece = offered(priority, edges, max_rows, total)
    log_rows, first = rows.in_log(within), firsts[piece]
    actions, chosen = log.actions[log_rows], log.setting.table.take(log_rows)
    frame = {
        "priority": priority[piece],
        "unit": names[piece],
        "place": within - first,
        "time": within - first if layout.times is None else layout.times.values[within],
        "opens": layout.run_edges[np.searchsorted(layout.run_edges, within)] == within,
        "cluster": clusters[np.searchsorted(clusters, within, side="right") - 1] - first,
        "action": actions.astype(np.int64),
        "reward": rows.rewards[within],
        "behavior": np.where(actions >= 0, log.behavior.on_rows(log_rows).taken(actions), 1.0),
        **{f"column:{name}": chosen.column(name) for name in columns},
        **{ratio_column(name): own[log_rows] for name, own in ratios.items()},
    }
    return Subsample((pl.DataFrame(frame),), max_rows)


def as_model_rows(frame: pl.DataFrame, rewards: Floats, block_length: int | None) -> Subsample:
    """A subsample of long pieces, with other rewards, cut into the pieces and clusters that models take."""
    places = frame["place"].to_numpy()
    priority = mixed(frame["priority"].to_numpy() + (places // _MODEL_PIECE).astype(np.uint64))
    clusters = places // block_length if block_length else 0 * places
    return Subsample((frame.with_columns(priority=priority, cluster=clusters, reward=rewards),), MODEL_ROWS)


class NoModel(Exception):
    """Why a model cannot stand for this log or target."""

    def __init__(self, reason: str, remedy: str, target: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.remedy, self.target = reason, remedy, target

    def finding(self, severity: Severity, fallback: str) -> Finding:
        """`fallback` names what answers in the model's place."""
        message = f"No model is used, and {fallback} answer instead: {self.reason}."
        return Finding("no-model", severity, message, self.remedy, Subject(target=self.target))


def model_obstacle(sample: Sample) -> NoModel | None:
    """Why no model can be fitted, as far as the sample's size and layout show, or None if one can."""
    if sample.members < sample.layout.rows:
        return NoModel(
            "the group is a kind of row, not a set of units", "Use a --by column that is fixed in each unit."
        )
    if sample.reward.count < MIN_REWARDS or not sample.reward.sd:
        return few_rewards()
    if sample.layout.median_run < _SHORTEST_RUN:
        return NoModel(f"the median run is under {_SHORTEST_RUN} rows", "Long-run effects show only in longer runs.")
    return None


def few_rewards() -> NoModel:
    return NoModel(f"a model needs {MIN_REWARDS} rewards that vary", "Collect more rows.")
