"""This module cuts a sample's rows into segments, as the lag sums and their baselines see them.

A segment is a unit, or an equal share of one that is very long. Whatever is fitted to a unit's own rows is fitted to a
segment, and no lag reaches from one segment into the next. That bounds the memory of a task, and lets the rows of one
long stream be shared among threads.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import Bools, Floats, Hashes, Ints, frozen
from leadline.evaluation.statistics.sample import SampleRows
from leadline.evaluation.statistics.subsample import priorities
from leadline.logs.arrays import LogArrays
from leadline.logs.frequencies import LogMetadata
from leadline.logs.layout import Layout, cut_evenly
from leadline.logs.sampling import own_columns
from leadline.tables.table import Table

SEGMENT_ROWS = 100_000
_WEAKEST_LEVEL = 1e4  # The most that `prior_rows` gives.


@dataclass(frozen=True, eq=False)
class SegmentPanel:
    """`segments` and `runs` are edges, and every segment starts a run.

    Each segment has a hash in `keys`, and the place of its first row within its unit in `places`. `times` is None if
    the log has none.
    """

    segments: Ints
    runs: Ints
    keys: Hashes
    places: Ints
    times: NDArray[Any] | None
    rewards: Floats
    table: Table

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.segments)

    @cached_property
    def clock(self) -> NDArray[Any]:
        """Each row's time, or else its place in its unit."""
        return self.positions + self.by_row(self.places) if self.times is None else self.times

    @property
    def positions(self) -> Ints:
        """Each row's place in its segment."""
        starts: Ints = self.by_row(self.segments[:-1])
        return np.arange(len(starts)) - starts

    @cached_property
    def continues(self) -> Bools:
        """Whether the next row is in the same run."""
        flags = np.ones(len(self.rewards), dtype=bool)
        flags[self.runs[1:] - 1] = False
        return flags

    def by_row(self, by_segment: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(by_segment, self.lengths)

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        """For each segment, the number of values that are not NaN, and their sum."""
        present, starts = ~np.isnan(values), self.segments[:-1]
        return np.add.reduceat(present, starts, dtype=np.float64), np.add.reduceat(np.where(present, values, 0), starts)

    def levels(self, values: Floats, prior_rows: float = 1e-12) -> Floats:
        """By row, the mean of its segment's values, as if it also had `prior_rows` values of 0."""
        counts, totals = self.totals(values)
        return self.by_row(totals / (counts + prior_rows))

    def prior_rows(self, values: Floats) -> float:
        """The variance within segments over that between them. It makes `levels` the best linear predictor."""
        counts, totals = self.totals(values)
        rows, segments = counts.sum(), np.count_nonzero(counts)
        if segments < 2 or rows <= segments:
            return _WEAKEST_LEVEL
        within = np.nansum(np.square(values - self.levels(values))) / (rows - segments)
        among = totals @ (totals / np.maximum(counts, 1)) - totals.sum() ** 2 / rows
        between = (among - (segments - 1) * within) / (rows - counts @ counts / rows)
        return float(np.clip(within / between, 1e-6, _WEAKEST_LEVEL)) if between > 0 else _WEAKEST_LEVEL


def segment_edges(layout: Layout) -> Ints:
    lengths = np.diff(layout.unit_edges)
    return (
        layout.unit_edges
        if lengths.max() <= SEGMENT_ROWS
        else cut_evenly(layout.unit_edges, -(-lengths // SEGMENT_ROWS))
    )


def panel_of(log: LogArrays, rows: SampleRows) -> SegmentPanel:
    layout, table = rows.layout, log.setting.table
    segments = segment_edges(layout)
    runs = layout.run_edges if segments is layout.unit_edges else np.union1d(layout.run_edges, segments)
    keys, _, firsts = priorities(log, rows, segments)
    times = None if layout.times is None else layout.times.values
    table = table if rows.log_rows is None else table.take(rows.log_rows)
    return SegmentPanel(_edges(segments), _edges(runs), keys, segments[:-1] - firsts, times, rows.rewards, table)


def panel_from(frame: pl.DataFrame, log: LogMetadata) -> SegmentPanel:
    """From a subsample whose pieces are segments."""
    keys, places = frame["priority"].to_numpy(), frame["place"].to_numpy()
    opens = np.append(True, keys[1:] != keys[:-1])
    segments, runs = (
        np.append(np.flatnonzero(flags), len(frame)) for flags in (opens, opens | frame["opens"].to_numpy())
    )
    times, rewards = frame["time"].to_numpy(), frame["reward"].to_numpy()
    return SegmentPanel(
        _edges(segments), _edges(runs), keys[opens], places[opens], times, rewards, own_columns(frame, log.decimal)
    )


def _edges(edges: Ints) -> Ints:
    return frozen(np.asarray(edges, np.int64))
