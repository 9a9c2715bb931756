"""This module keeps a bounded sample of a log's rows: all of a small log, or whole pieces of a large one.

Each piece has a priority that is a hash of its unit's name and its place in the unit, and the pieces with the lowest
priorities are kept, as in bottom-k sampling. So a subsample is the same however the log is sorted, split into files, or
shared among workers.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from leadline.core.arrays import Hashes, Ints, mixed
from leadline.logs.layout import spans
from leadline.tables.table import Source, Table

_SURPLUS = 4  # A part offers so many times its expected share, so that too few are all but never offered.


@dataclass(frozen=True, eq=False)
class Subsample:
    """Pieces of a log, of which those that fit into `max_rows` rows count.

    Every frame has the columns `priority`, `unit` (a hash) and `place` in the unit. The log's own columns are called
    `column:NAME`.
    """

    frames: tuple[pl.DataFrame, ...]
    max_rows: int

    def __add__(self, other: Subsample) -> Subsample:
        both = Subsample(self.frames + other.frames, self.max_rows)
        if sum(map(len, both.frames)) <= 2 * self.max_rows:
            return both
        frame, last = both._joined()
        return Subsample((frame.filter(pl.col("priority").le(last)),), self.max_rows)

    def in_order(self) -> pl.DataFrame:
        """The pieces that fit, by unit and time."""
        frame, last = self._joined()
        return (frame if last is None else frame.filter(pl.col("priority").lt(last))).sort("unit", "place")

    def _joined(self) -> tuple[pl.DataFrame, pl.Expr | None]:
        """All the rows, and the priority of the first piece that does not fit."""
        frame = pl.concat(self.frames, how="vertical_relaxed")
        if len(frame) <= self.max_rows:
            return frame, None
        return frame, pl.lit(int(np.partition(frame["priority"].to_numpy(), self.max_rows)[self.max_rows]), pl.UInt64)


def offered(priority: Hashes, edges: Ints, max_rows: int, total: int) -> tuple[Ints, Ints]:
    """The rows that a part offers to a subsample, and the piece of each. `total` counts all parts' rows, or is 0."""
    order = np.flatnonzero(priority <= 2.0**64 * _SURPLUS * max_rows / max(total, 1))
    order = order[np.argsort(priority[order])]
    order = order[: np.searchsorted(np.cumsum(np.diff(edges)[order]), max_rows, side="right") + 1]
    return spans(edges[order], edges[order + 1]), np.repeat(order, np.diff(edges)[order])


def own_columns(frame: pl.DataFrame, decimal: str | None) -> Table:
    """The log's own columns in a subsample's frame, under their own names."""
    own = frame.select(pl.selectors.starts_with("column:"))
    names = [name.removeprefix("column:") for name in own.columns]
    return Table(names, own.to_series, (Source("The subsample", len(frame)),), decimal=decimal)


def piece_hashes(units: Hashes, places: Ints) -> Hashes:
    """A hash of each pair of a unit's hash and a place in that unit."""
    return mixed(mixed(units) + places.astype(np.uint64))
