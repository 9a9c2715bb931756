"""A sample is the set of rows that an answer is about: the whole log, or one subgroup.

`SampleRows` holds those rows while they are in memory, and `Sample` is the summary that is kept of them. Standard
errors treat clusters of rows as independent. The clusters are the units, or with too few units, long blocks of rows, as
in the method of batch means.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from leadline.core import limits
from leadline.core.arrays import Floats, Ints, extremes, frozen
from leadline.core.errors import InputError
from leadline.core.merging import Mergeable, merged_by
from leadline.core.words import counted, quoted
from leadline.logs.arrays import LogArrays
from leadline.logs.designs.kinds import MIN_UNITS
from leadline.logs.layout import Layout, cut_evenly, spans
from leadline.tables.casts.labels import labels

BLOCKS = 40
_UNEVEN = 0.25  # The coefficient of variation, between units, of the mean time from one row to the next.
MISSING = "(missing)"
_Array = TypeVar("_Array", bound=NDArray[Any])


@dataclass(frozen=True)
class RewardMoments:
    """The rewards that are present: their number, mean, sum of squares about it, and extremes."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def sd(self) -> float:
        return math.sqrt(self.squares / max(self.count - 1, 1))

    def __add__(self, other: RewardMoments) -> RewardMoments:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        return RewardMoments(
            count, self.mean + gap * other.count / count, squares, min(self.low, other.low), max(self.high, other.high)
        )


@dataclass(frozen=True, eq=False)
class LayoutSummary(Mergeable):
    """The sizes of a sample's units and runs.

    `unit_squares` sums the squared lengths of the units, and `run_lengths` counts the runs of each length.
    `duration` sums the time from each unit's first row to its last, `paces` its square over the unit's number of
    steps, and `last_time` is the latest of all.
    """

    rows: int
    units: int
    unit_squares: float
    run_lengths: dict[int, int]
    duration: float
    paces: float
    last_time: float = merged_by(max)
    longest_unit: int = merged_by(max)

    @property
    def runs(self) -> int:
        return sum(self.run_lengths.values())

    @property
    def longest_run(self) -> int:
        return max(self.run_lengths)

    @property
    def has_events(self) -> bool:
        """Whether the units' rows come at paces so unlike that they are events, such as visits, and not a schedule."""
        return self.paces * (self.rows - self.units) > (1 + _UNEVEN**2) * self.duration**2

    @property
    def gap_remedy(self) -> str:
        """Two sentences for a finding, if gaps in time cut the units into many runs. Otherwise they are empty."""
        cut = f"Gaps in time cut {counted(self.units, 'unit')} into {self.runs:,} runs."
        return f"{cut} If such steps in time are normal, raise --max-gap." if self.runs > 2 * self.units else ""

    @cached_property
    def median_run(self) -> float:
        lengths, counts = np.array(sorted(self.run_lengths.items())).T
        middle = [(self.runs - 1) // 2, self.runs // 2]
        return float(lengths[np.searchsorted(np.cumsum(counts), middle, side="right")].mean())

    @cached_property
    def typical_run(self) -> int:
        """The median over rows of their run's length. Many tiny runs do not pull it down, as they do `median_run`."""
        lengths, counts = np.array(sorted(self.run_lengths.items())).T
        return int(lengths[np.searchsorted(np.cumsum(lengths * counts), self.rows / 2)])


def summarize_layout(layout: Layout) -> LayoutSummary:
    units, runs = np.diff(layout.unit_edges), np.diff(layout.run_edges)
    if runs.max() <= len(runs):  # Counting is quicker than sorting, where the lengths are few.
        counts = np.bincount(runs)
        lengths, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        lengths, counts = np.unique(runs, return_counts=True)
    run_lengths = dict(zip(lengths.tolist(), counts.tolist(), strict=True))
    edges, squares, times = layout.unit_edges, float(np.einsum("i,i", units, units)), (0.0, 0.0, 0.0)
    if layout.times is not None:
        last = layout.times.values[edges[1:] - 1]
        lasting = (last - layout.times.values[edges[:-1]]).astype(np.float64)
        times = float(lasting.sum()), float((lasting**2 / np.maximum(units - 1, 1)).sum()), last.max().item()
    return LayoutSummary(layout.rows, layout.units, squares, run_lengths, *times, int(units.max()))


@dataclass(frozen=True, eq=False)
class Sample(Mergeable):
    """What is kept of a sample's rows: their `layout`, and the moments of their `reward`.

    `members` of the rows belong to the subgroup. The others share their units, and their rewards are left out.
    """

    layout: LayoutSummary
    reward: RewardMoments
    members: int

    @property
    def block_length(self) -> int | None:
        """None if the units are the clusters. Blocks grow with the log, so that they outlast the process's memory."""
        rows = self.layout.rows
        length = int(max(rows // BLOCKS, 2 * math.sqrt(rows)))
        enough = rows**2 >= MIN_UNITS * self.layout.unit_squares
        return None if enough or self.layout.longest_unit < 2 * length else length

    @property
    def grows_longer(self) -> bool:
        """For a plan: whether a larger log follows these few units for longer. Otherwise it has more units."""
        return self.block_length is not None

    @property
    def independence(self) -> tuple[str, ...]:
        """The sentences for `assumes` on what the standard errors take to be independent."""
        units = self.layout.units
        if self.block_length is None:
            return (f"The {units:,} units are independent of each other.",)
        scope = (
            () if units == 1 else (f"The interval is for these {counted(units, 'unit')}, not for others like them.",)
        )
        return f"Batches of {counted(self.block_length, 'row')} are nearly independent of each other.", *scope


@dataclass(frozen=True, eq=False)
class SampleRows:
    """A sample's rows in memory. `log_rows` indexes the log, or is None for all of it.

    `members` of those rows belong to the subgroup. The others are kept, without their rewards, because their actions
    are part of the members' windows. In a subgroup, `member_rows` says where the members stand in the log.
    """

    layout: Layout
    rewards: Floats
    members: int
    log_rows: Ints | None = None
    member_rows: Ints | None = None
    log: LogArrays | None = None  # If the sample is all of it.

    @cached_property
    def sample(self) -> Sample:
        return Sample(summarize_layout(self.layout), self._reward_moments(), self.members)

    def in_log(self, rows: Ints) -> Ints:
        """Where some of these rows stand in the log."""
        return rows if self.log_rows is None else self.log_rows[rows]

    def own(self, values: _Array) -> _Array:
        """Of one value for each of the log's rows, those for these rows."""
        return values if self.log_rows is None else cast("_Array", values[self.log_rows])

    def cluster_edges(self, block_length: int | None) -> Ints:
        """Units, or each unit cut into equal blocks of at least `block_length` rows."""
        edges = self.layout.unit_edges
        return edges if block_length is None else cut_evenly(edges, np.maximum(np.diff(edges) // block_length, 1))

    def segment_sums(self, edges: Ints, centre: float) -> Floats:
        """The count, sum and sum of squares about `centre` of the rewards between each pair of edges."""
        from leadline.evaluation.statistics.window_kernels import segment_sums

        return segment_sums(frozen(self.rewards), centre, frozen(np.asarray(edges, np.int64)))

    def _reward_moments(self) -> RewardMoments:
        low, high = (
            self.log.reward_extremes if self.log and self.log.rewards is self.rewards else extremes(self.rewards)
        )
        if np.isnan(low):
            return RewardMoments()
        middle = (low + high) / 2
        count, total, squares = self.segment_sums(np.array([0, len(self.rewards)]), middle)[:, 0].tolist()
        return RewardMoments(int(count), middle + total / count, max(squares - total**2 / count, 0), low, high)


def whole_log(log: LogArrays) -> SampleRows:
    return SampleRows(log.layout, log.rewards, log.layout.rows, log=log)


def subgroups(log: LogArrays, by: str) -> dict[str, SampleRows]:
    """The rows for each value of the column. Empty cells form a group of their own."""
    table, layout = log.setting.table, log.layout
    categories = labels(table, table.require(by, "It was given as --by."))
    check_group_count(len(categories.names), by)
    groups = {}
    for code, name in (*enumerate(categories.names), (-1, MISSING)):
        member = categories.codes == code
        if member.any():
            units = np.flatnonzero(np.logical_or.reduceat(member, layout.unit_edges[:-1]))
            rows = spans(layout.unit_edges[units], layout.unit_edges[units + 1])
            rewards = np.where(member[rows], log.rewards[rows], np.nan)
            own = np.flatnonzero(member)
            groups[name] = SampleRows(layout.of_rows(rows), rewards, len(own), rows, own)
    return groups


def check_group_count(count: int, by: str) -> None:
    if count > limits.GROUPS:
        cause = f"Column {quoted(by)} has {count:,} values or more; --by takes at most {limits.GROUPS}."
        raise InputError(cause, "Add a column that sorts them into a few groups.")
