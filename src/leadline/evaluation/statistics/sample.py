"""What is known of the rows that an answer is about, the whole log or one subgroup, once they are let go."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core.merging import Mergeable, merged_by
from leadline.core.words import counted
from leadline.logs.layout import Layout

FEWEST_UNITS = 10  # With fewer, in effect, errors come from blocks of rows.
BLOCKS = 40


@dataclass(frozen=True)
class Spread:
    """The rewards that are present: their number, mean, sum of squares about it, and extremes."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    low: float = 0.0
    high: float = 0.0

    @property
    def deviation(self) -> float:
        return math.sqrt(self.squares / max(self.count - 1, 1))

    def __add__(self, other: Spread) -> Spread:
        if not (self.count and other.count):
            return self if self.count else other
        count, gap = self.count + other.count, other.mean - self.mean
        squares = self.squares + other.squares + gap**2 * self.count * other.count / count
        extremes = min(self.low, other.low), max(self.high, other.high)
        return Spread(count, self.mean + gap * other.count / count, squares, *extremes)


@dataclass(frozen=True, eq=False)
class Shape(Mergeable):
    """`unit_squares` sums the squared lengths of the units, and `run_lengths` counts the runs of each length."""

    rows: int
    units: int
    unit_squares: float
    run_lengths: dict[int, int]
    longest_unit: int = merged_by(max)

    @property
    def runs(self) -> int:
        return sum(self.run_lengths.values())

    @property
    def longest_run(self) -> int:
        return max(self.run_lengths)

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


def shape_of(layout: Layout) -> Shape:
    units, runs = np.diff(layout.unit_edges), np.diff(layout.run_edges)
    if runs.max() <= len(runs):  # Counting is quicker than sorting, where the lengths are few.
        counts = np.bincount(runs)
        lengths, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        lengths, counts = np.unique(runs, return_counts=True)
    run_lengths = dict(zip(lengths.tolist(), counts.tolist(), strict=True))
    return Shape(layout.rows, layout.units, float(np.einsum("i,i", units, units)), run_lengths, int(units.max()))


@dataclass(frozen=True, eq=False)
class Sample(Mergeable):
    """`members` of the rows belong to the subgroup. The others share their units, and their rewards are left out."""

    layout: Shape
    spread: Spread
    members: int

    @property
    def block_length(self) -> int | None:
        """None if the units are the clusters. Blocks grow with the log, so that they outlast the process's memory."""
        rows = self.layout.rows
        length = int(max(rows // BLOCKS, 2 * math.sqrt(rows)))
        enough = rows**2 >= FEWEST_UNITS * self.layout.unit_squares
        return None if enough or self.layout.longest_unit < 2 * length else length

    @property
    def independence(self) -> str:
        """What the errors take for granted."""
        units = self.layout.units
        if self.block_length is None:
            return f"The {units:,} units are independent of each other."
        scope = "" if units == 1 else f" The interval is for these {counted(units, 'unit')}, not for others like them."
        return f"Blocks of {counted(self.block_length, 'row')} are nearly independent of each other.{scope}"
