"""The rows that an answer is about, the whole log or one subgroup, cut into clusters that count as independent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats, Ints, frozen
from leadline.core.errors import InputError
from leadline.core.words import counted, quoted
from leadline.logs.layout import Layout
from leadline.logs.log import Contents
from leadline.tables.labels import labels

FEWEST_UNITS = 10  # With fewer, in effect, errors come from blocks of rows.
BLOCKS = 40


@dataclass(frozen=True)
class Spread:
    """The rewards that are present: their number, mean, standard deviation and extremes."""

    count: int
    mean: float
    deviation: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Sample:
    """`rows` picks the sample from the log (None for all of it); `members` of them belong to the subgroup.

    The others are kept, without their rewards, because their actions are part of the members' windows.
    """

    layout: Layout
    rewards: Floats
    members: int
    rows: Ints | None = None

    @cached_property
    def block_length(self) -> int | None:
        """None if the units are the clusters. Blocks grow with the log, so that they outlast the process's memory."""
        lengths = np.diff(self.layout.unit_edges).astype(np.float64)
        rows = self.layout.rows
        length = int(max(rows // BLOCKS, 2 * np.sqrt(rows)))
        enough = rows**2 >= FEWEST_UNITS * np.einsum("i,i", lengths, lengths)
        return None if enough or lengths.max() < 2 * length else length

    @cached_property
    def cluster_edges(self) -> Ints:
        """Units, or each unit cut into equal blocks of at least `block_length` rows."""
        edges = self.layout.unit_edges
        if self.block_length is None:
            return edges
        lengths = np.diff(edges)
        pieces = np.maximum(lengths // self.block_length, 1)
        unit = np.repeat(np.arange(len(pieces)), pieces)
        position = np.arange(len(unit)) - (np.cumsum(pieces) - pieces)[unit]
        return np.append(edges[unit] + position * lengths[unit] // pieces[unit], edges[-1])

    @cached_property
    def spread(self) -> Spread:
        low, high = float(np.fmin.reduce(self.rewards)), float(np.fmax.reduce(self.rewards))
        if np.isnan(low):
            return Spread(0, 0.0, 0.0, 0.0, 0.0)
        middle = (low + high) / 2
        count, total, squares = self.segment_sums(np.array([0, len(self.rewards)]), middle)[:, 0].tolist()
        variance = max(squares - total**2 / count, 0) / max(count - 1, 1)
        return Spread(int(count), middle + total / count, variance**0.5, low, high)

    def segment_sums(self, edges: Ints, centre: float) -> Floats:
        """The count, sum and sum of squares about `centre` of the rewards between each pair of edges."""
        from leadline.evaluation.kernels import segment_sums

        return segment_sums(frozen(self.rewards), centre, frozen(np.asarray(edges, np.int64)))

    @property
    def independence(self) -> str:
        """What the errors take for granted."""
        units = self.layout.units
        if self.block_length is None:
            return f"The {units:,} units are independent of each other."
        scope = "" if units == 1 else f" The interval is for these {counted(units, 'unit')}, not for others like them."
        return f"Blocks of {counted(self.block_length, 'row')} are nearly independent of each other.{scope}"


def whole_log(log: Contents) -> Sample:
    return Sample(log.layout, log.rewards, log.layout.rows)


def subgroups(log: Contents, by: str) -> dict[str, Sample]:
    """One sample for each value of the column. Empty cells form a group of their own."""
    table, layout = log.setting.table, log.layout
    coded = labels(table, table.require(by, "It was given as --by."))
    if len(coded.names) > limits.GROUPS:
        cause = f"Column {quoted(by)} has {len(coded.names):,} values; --by takes at most {limits.GROUPS}."
        raise InputError(cause, "Add a column that sorts them into a few groups.")
    samples = {}
    for code, name in (*enumerate(coded.names), (-1, "(missing)")):
        member = coded.codes == code
        if member.any():
            units = np.flatnonzero(np.logical_or.reduceat(member, layout.unit_edges[:-1]))
            rows = layout.rows_of(units)
            rewards = np.where(member[rows], log.rewards[rows], np.nan)
            samples[name] = Sample(layout.of_rows(rows), rewards, int(np.count_nonzero(member)), rows)
    return samples
