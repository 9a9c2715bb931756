"""This module gathers what totals need: each unit's rows up to the horizon, and how the unit ended.

A unit either left, or is censored: the study ended, or its follow-up did, while it was still there. Whether a unit
would have left after a row at the study's end, or after the last row of the longest units, is taken to be unknown. Such
rows count for the reward, and not for the hazard of leaving.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from leadline.core.arrays import Bools, Floats, Ints, first_true, mixed
from leadline.core.merging import Mergeable
from leadline.evaluation.statistics.sample import SampleRows
from leadline.evaluation.statistics.subsample import priorities, ratio_column
from leadline.logs.arrays import LogArrays
from leadline.logs.sampling import Subsample, offered
from leadline.tables.casts.labels import flags, labels

EPISODE_ROWS = 2_000_000  # Past this, the absorbing model is fitted to a subsample of the units.
GROUPS = 200  # The draws of a parallel design are dealt into so many groups, for the jackknife.


@dataclass(frozen=True, eq=False)
class Episodes(Mergeable):
    """The numbers of `units`, of those that `left` and of `rewards` within the horizon, with `rows` or `sums`.

    The `rows` are for a model.
    `sums[kind, target, group, t]` adds the ratios of the units in row t: of those with a reward, times that reward, of
    those whose staying or leaving is known, and of those that left.
    """

    units: int
    left: int
    rewards: int
    rows: Subsample | None = None
    sums: Floats | None = None


@dataclass(frozen=True, eq=False)
class EpisodeGatherer:
    """Called on a part of a log, this gives its `Episodes`.

    Attributes:
        horizon: The number of each unit's rows that count.
        longest: The length of the log's longest unit.
        study_end: A unit with a row at this time or later was cut off by the study's end. None without times.
        left: The column that marks the units that left. Without it, all the others did.
        columns: The columns that a model's state is made of.
        total: The rows of the whole sample, if they are known, or 0.
    """

    horizon: int
    longest: int
    study_end: float | None
    left: str | None
    columns: tuple[str, ...]
    total: int

    def __call__(self, log: LogArrays, rows: SampleRows, ratios: dict[str, Floats]) -> Episodes:
        edges, times = rows.layout.unit_edges, rows.layout.times
        lengths = np.diff(edges)
        unknown = lengths == self.longest
        if times is not None and self.study_end is not None:
            unknown |= times.values[edges[1:] - 1] >= self.study_end
        left = self._marked(log, rows) if self.left else ~unknown
        at_risk, leaves = np.ones(edges[-1], dtype=bool), np.zeros(edges[-1], dtype=bool)
        at_risk[edges[1:] - 1], leaves[edges[1:] - 1] = ~unknown, left & ~unknown
        places = np.arange(edges[-1]) - np.repeat(edges[:-1], lengths)
        within = (places < self.horizon) & ~np.isnan(rows.rewards)
        counts = len(lengths), int(np.count_nonzero(left)), int(np.count_nonzero(within))
        if log.blocks:
            return Episodes(*counts, sums=self._sums(log, rows, ratios, places, at_risk, leaves))
        priority, names, _ = priorities(log, rows, edges)
        own, unit = offered(priority, edges, EPISODE_ROWS, self.total)
        own, unit = own[places[own] < self.horizon], unit[places[own] < self.horizon]
        log_rows = rows.in_log(own)
        actions, table = log.actions[log_rows].astype(np.int32), log.setting.table.take(log_rows)
        frame = {
            "priority": priority[unit],
            "unit": names[unit],
            "place": places[own],
            "action": actions,
            "reward": rows.rewards[own],
            "behavior": np.where(actions >= 0, log.behavior.on_rows(log_rows).taken(actions), 1.0),
            "at_risk": at_risk[own],
            "leaves": leaves[own],
            **{f"column:{name}": table.column(name) for name in self.columns},
            **{ratio_column(name): one[log_rows] for name, one in ratios.items()},
        }
        return Episodes(*counts, rows=Subsample((pl.DataFrame(frame),), EPISODE_ROWS))

    def _marked(self, log: LogArrays, rows: SampleRows) -> Bools:
        """Whether each unit left. The mark may be in its last row or in all, and an empty cell means no."""
        table, edges = log.setting.table, rows.layout.unit_edges
        name = table.require(str(self.left), "It was given as --left.")
        filled = np.flatnonzero(labels(table, name).codes >= 0)
        marks = np.zeros(len(table), dtype=bool)
        if len(filled):
            marks[filled] = flags(table.take(filled), name)
        marks = rows.own(marks)
        left: Bools = np.logical_or.reduceat(marks, edges[:-1])
        filled_in = rows.own(np.isin(np.arange(len(table)), filled)) if len(filled) < len(table) else True
        first = np.minimum.reduceat(np.where(marks, np.arange(len(marks)), len(marks)), edges[:-1])
        # A mark that begins in the middle of a unit would mean that its later rows came after it left.
        if (unit := first_true(left & (first > edges[:-1]) & (first < edges[1:] - 1))) is None:
            unit = first_true(left & (~marks & filled_in)[edges[1:] - 1])
        if unit is not None:
            remedy = "Mark the last row of a unit that left, or all its rows. Drop any rows from after it left."
            raise table.error(int(rows.in_log(first[unit])), name, "the unit has left, but it has later rows.", remedy)
        return left

    def _sums(
        self, log: LogArrays, rows: SampleRows, ratios: dict[str, Floats], places: Ints, at_risk: Bools, leaves: Bools
    ) -> Floats:
        assert log.blocks
        lengths, kept = np.diff(log.blocks.edges), places < self.horizon
        groups = rows.own(np.repeat((mixed(log.blocks.keys) % GROUPS).astype(np.int64), lengths))
        cells, present = (groups * self.horizon + places)[kept], ~np.isnan(rows.rewards)
        weights = [rows.own(np.repeat(one, lengths))[kept] for one in ratios.values()]
        sums = [
            [np.bincount(cells, weight * values[kept], GROUPS * self.horizon) for weight in weights]
            for values in (present, np.where(present, rows.rewards, 0), at_risk, leaves)
        ]
        return np.reshape(sums, (4, len(weights), GROUPS, self.horizon))
