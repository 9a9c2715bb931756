"""What no action can move, and so can be taken off every reward without changing any lagged effect.

There are four parts, each fitted to what the ones before it leave: the declared exogenous columns, the time of day and
of the week, the other units' rewards at the same time, and sharp rhythms. None of them is fitted to the rewards that
closely follow a row, so none absorbs the effect of that row's action. Units' levels and slow trends are left to the
prediction from the past, in `lag_sums`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leadline.core.arrays import Floats, Ints
from leadline.evaluation.statistics.additive import Column, Regression, columns_for, regression, terms_for
from leadline.evaluation.statistics.panel import Panel
from leadline.evaluation.statistics.rhythms import find_frequencies, rhythms_of
from leadline.logs.layout import spans

DAY = 86_400_000_000  # In the microseconds of timestamps.
_ROWS_PER_BIN = 30  # Where times seldom repeat, neighbouring ones are pooled.
_FEWEST_OTHERS = 4  # With fewer other rows at a typical time, their noise outweighs what they tell.
_SWEEPS = 5
_GAIN = 0.01  # A part that nobody asked for must remove this share of the variance, of single rows or of sums.
_SUMMED = 16
_TREND_ROWS = 2000


@dataclass(frozen=True, eq=False)
class TimeEffects:
    """The mean of the subsample's rewards, less their units' levels, from each of `starts` to the next.

    A segment that is itself in the subsample has one of the sorted `keys`. It gets the means of the other segments
    instead, which begin at its entry of `offsets` in `of_others`.
    """

    starts: NDArray[Any]
    means: Floats
    keys: NDArray[np.uint64]
    offsets: Ints
    of_others: Floats

    def predict(self, panel: Panel) -> Floats:
        effects = self.means[np.maximum(np.searchsorted(self.starts, panel.clock, side="right") - 1, 0)]
        at = np.minimum(np.searchsorted(self.keys, panel.keys), len(self.keys) - 1)
        own = np.flatnonzero(self.keys[at] == panel.keys)
        offsets = self.offsets[at[own]]
        rows = spans(panel.segments[own], panel.segments[own + 1])
        effects[rows] = self.of_others[spans(offsets, offsets + panel.lengths[own])]
        return effects


@dataclass(frozen=True, eq=False)
class Baseline:
    """`timed_share` is the share of the variance within units that follows the clock, long trends included."""

    centre: float
    exogenous: Regression | None
    calendar: Regression | None
    time_effects: TimeEffects | None
    frequencies: Floats
    timed_share: float

    @property
    def is_timed(self) -> bool:
        return bool(self.calendar or self.time_effects or len(self.frequencies))

    def residuals(self, panel: Panel) -> tuple[Floats, Floats | None]:
        """The rewards less the baseline, and the part of it that follows the clock, if there is one."""
        residuals = panel.rewards - self.centre
        if self.exogenous:
            residuals -= self.exogenous.predict(panel)
        if not self.is_timed:
            return residuals, None
        timed = np.zeros(len(residuals))
        for part in (self.calendar, self.time_effects):
            timed += part.predict(panel) if part else 0
        residuals -= timed
        if len(self.frequencies):
            residuals -= rhythms_of(panel, residuals, self.frequencies)
        return residuals, timed


def baseline_for(panel: Panel, exogenous: Sequence[str], longest_lag: int, *, stamped: bool) -> Baseline:
    """`stamped` says that the panel's times are timestamps."""
    centre = float(np.nanmean(panel.rewards))
    left, declared, calendar = panel.rewards - centre, None, None
    if exogenous:
        declared = regression(panel, terms_for(panel, columns_for(panel, exogenous), longest_lag), left)
        left = left - declared.predict(panel)
    before = _spreads(panel, left)[0]
    if stamped and np.ptp(panel.clock) >= 3 * DAY:
        calendar = regression(panel, terms_for(panel, _calendar_columns(panel), longest_lag), left)
        calendar, left = _kept(panel, calendar, left)
    time_effects = _time_effects(panel, left)
    if time_effects:
        time_effects, left = _kept(panel, time_effects, left)
    frequencies = find_frequencies(panel, left)
    if len(frequencies):
        left = left - rhythms_of(panel, left, frequencies)
    share = 1 - (_spreads(panel, left)[0] - np.square(long_trends(panel, left)).sum()) / before if before else 0.0
    return Baseline(centre + float(np.nanmean(left)), declared, calendar, time_effects, frequencies, share)


def _kept(panel: Panel, part: Any, values: Floats) -> tuple[Any, Floats]:
    """The part and what it leaves of the values, if it is worth its noise. Otherwise None and the values."""
    left = values - part.predict(panel)
    return (part, left) if (_spreads(panel, left) < (1 - _GAIN) * _spreads(panel, values)).any() else (None, values)


def _spreads(panel: Panel, values: Floats) -> Floats:
    """The squares about the segments' levels: of single rows, and of sums of rows, where slow parts stand out."""
    deviations = np.nan_to_num(values - panel.levels(values, panel.prior_rows(values)))
    sums = np.add.reduceat(deviations, np.flatnonzero(panel.positions % _SUMMED == 0))
    return np.array([np.square(deviations).sum(), np.square(sums).sum()])


def long_trends(panel: Panel, values: Floats) -> Floats:
    """Straight lines through the segments that are too long for them to be chance. They are 0 where values are NaN."""
    places = np.where(np.isnan(values), np.nan, panel.positions)
    places -= panel.levels(places)
    products, squares = (panel.totals(places * other)[1] for other in (values, places))
    slopes: Floats = panel.by_row(products / np.maximum(squares, 1) * (panel.lengths >= _TREND_ROWS))
    return np.nan_to_num(slopes * places)


def _calendar_columns(panel: Panel) -> list[Column]:
    columns = [Column("time of day", np.linspace(0, DAY, 25), period=DAY)]
    if np.ptp(panel.clock) >= 21 * DAY:
        a_day = 24 if len(panel.clock) >= 20_000 else 4
        columns.append(Column("time of week", np.linspace(0, 7 * DAY, 7 * a_day + 1), period=7 * DAY))
    return columns


def _time_effects(panel: Panel, values: Floats) -> TimeEffects | None:
    if len(panel.keys) <= _FEWEST_OTHERS:
        return None
    clock, present = panel.clock, ~np.isnan(values)
    starts = np.unique(clock)
    if len(starts) * (_FEWEST_OTHERS + 1) > len(clock):
        starts = np.unique(np.sort(clock)[::_ROWS_PER_BIN])
    bins = np.searchsorted(starts, clock, side="right") - 1
    cells = np.cumsum((panel.positions == 0) | (np.diff(bins, prepend=0) != 0)) - 1  # One segment's rows in one bin.
    counts = np.bincount(bins, present)
    others = counts[bins] - np.bincount(cells, present)[cells]
    if np.median(others) < _FEWEST_OTHERS:
        return None
    means = np.zeros(len(starts))
    for _ in range(_SWEEPS):
        left = values - means[bins]
        deviations = np.nan_to_num(values - panel.levels(left, panel.prior_rows(left)))
        totals = np.bincount(bins, deviations)
        means = totals / np.maximum(counts, 1)
    of_others = (totals[bins] - np.bincount(cells, deviations)[cells]) / np.maximum(others, 1)
    order = np.argsort(panel.keys)
    return TimeEffects(starts, means, panel.keys[order], panel.segments[order], of_others)
