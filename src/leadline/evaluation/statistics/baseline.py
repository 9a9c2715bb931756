"""This module fits the baseline: the part of the rewards that no action can move, and that is removed as noise.

Removing it changes no lagged effect. There are four parts, each fitted to the residuals of those before it: the
declared exogenous columns, the time of day and of the week, the other units' rewards at the same time, and sharp
rhythms. None of them is fitted to the rewards that closely follow a row, so none absorbs the effect of that row's
action. Units' levels and slow trends are left to the prediction from the past, in `lag_sums`.

A rhythm is a spectral line: a peak of the periodogram, pooled over segments, that stands far above the frequencies
around it. It is removed by harmonic regression, with each segment's own amplitude and phase. Slow carry-over makes a
broad peak instead, and stays in the rewards.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leadline.core.arrays import Floats, Hashes, Ints, frozen
from leadline.evaluation.statistics.additive import (
    AdditiveRegression,
    SplineFeature,
    feature_map_for,
    regression,
    splines_for,
)
from leadline.evaluation.statistics.panel import SegmentPanel
from leadline.logs.layout import spans
from leadline.tables.casts.times import DAY

_ROWS_PER_BIN = 30  # Where times seldom repeat, neighbouring ones are pooled.
_MIN_OTHERS = 4  # With fewer other rows at a typical time, their noise outweighs what they tell.
_SWEEPS = 5
_GAIN = 0.01  # A part that nobody asked for must remove this share of the variance, of single rows or of sums.
_SUMMED = 16
_TREND_ROWS = 2000
_MAX_RHYTHMS, _ROUNDS, _REFINEMENTS = 16, 5, 3
_FALSE_ALARM = 1e-3
_MIN_PEAK = 2.5  # Under this many times the background, a segment's own fit would add as much noise as it removes.
_SIDELOBE = 30  # A peak this many times weaker than the strongest waits for the next round, since it may be its echo.
_BLOCKS = 16
_MAX_CELLS = 1 << 23


@dataclass(frozen=True, eq=False)
class TimeEffects:
    """The mean of the subsample's rewards, less their units' levels, from each of `starts` to the next.

    A segment that is itself in the subsample has one of the sorted `keys`. It gets the means of the other segments
    instead, which begin at its entry of `offsets` in `of_others`.
    """

    starts: NDArray[Any]
    means: Floats
    keys: Hashes
    offsets: Ints
    of_others: Floats

    def predict(self, panel: SegmentPanel) -> Floats:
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
    exogenous: AdditiveRegression | None
    calendar: AdditiveRegression | None
    time_effects: TimeEffects | None
    frequencies: Floats
    timed_share: float

    def residuals(self, panel: SegmentPanel) -> tuple[Floats, Floats | None]:
        """The rewards less the baseline, and the part of it that follows the clock, if there is one."""
        residuals = panel.rewards - self.centre
        if self.exogenous:
            residuals -= self.exogenous.predict(panel)
        if not (self.calendar or self.time_effects or len(self.frequencies)):
            return residuals, None
        timed = np.zeros(len(residuals))
        for part in (self.calendar, self.time_effects):
            timed += part.predict(panel) if part else 0
        residuals -= timed
        if len(self.frequencies):
            residuals -= rhythms_of(panel, residuals, self.frequencies)
        return residuals, timed


def baseline_for(
    panel: SegmentPanel, exogenous: Sequence[str], longest_lag: int, *, stamped: bool, other_units: bool = True
) -> Baseline:
    """`stamped` says that the panel's times are timestamps. Without `other_units`, their rewards are not used."""
    centre = float(np.nanmean(panel.rewards))
    left, declared, calendar = panel.rewards - centre, None, None
    if exogenous:
        declared = regression(panel, feature_map_for(panel, splines_for(panel, exogenous), longest_lag), left)
        left = left - declared.predict(panel)
    before = _sums_of_squares(panel, left)[0]
    if stamped and np.ptp(panel.clock) >= 3 * DAY:
        calendar = regression(panel, feature_map_for(panel, _calendar_columns(panel), longest_lag), left)
        calendar, left = _kept(panel, calendar, left)
    time_effects = _time_effects(panel, left) if other_units else None
    if time_effects:
        time_effects, left = _kept(panel, time_effects, left)
    frequencies = find_frequencies(panel, left)
    if len(frequencies):
        left = left - rhythms_of(panel, left, frequencies)
    share = (
        1 - (_sums_of_squares(panel, left)[0] - np.square(long_trends(panel, left)).sum()) / before if before else 0.0
    )
    return Baseline(centre + float(np.nanmean(left)), declared, calendar, time_effects, frequencies, share)


def _kept(panel: SegmentPanel, part: Any, values: Floats) -> tuple[Any, Floats]:
    """The part and what it leaves of the values, if it is worth its noise. Otherwise None and the values."""
    left = values - part.predict(panel)
    return (
        (part, left)
        if (_sums_of_squares(panel, left) < (1 - _GAIN) * _sums_of_squares(panel, values)).any()
        else (None, values)
    )


def _sums_of_squares(panel: SegmentPanel, values: Floats) -> Floats:
    """About the segments' levels: the squares of single rows, and of sums of rows, where slow parts stand out."""
    deviations = np.nan_to_num(values - panel.levels(values, panel.prior_rows(values)))
    sums = np.add.reduceat(deviations, np.flatnonzero(panel.positions % _SUMMED == 0))
    return np.array([np.square(deviations).sum(), np.square(sums).sum()])


def long_trends(panel: SegmentPanel, values: Floats) -> Floats:
    """A linear trend in each segment that is too long for its slope to be noise. It is 0 where values are NaN."""
    places = np.where(np.isnan(values), np.nan, panel.positions)
    places -= panel.levels(places)
    products, squares = (panel.totals(places * other)[1] for other in (values, places))
    slopes: Floats = panel.by_row(products / np.maximum(squares, 1) * (panel.lengths >= _TREND_ROWS))
    return np.nan_to_num(slopes * places)


def _calendar_columns(panel: SegmentPanel) -> list[SplineFeature]:
    columns = [SplineFeature("time of day", np.linspace(0, DAY, 25), period=DAY)]
    if np.ptp(panel.clock) >= 21 * DAY:
        a_day = 24 if len(panel.clock) >= 20_000 else 4
        columns.append(SplineFeature("time of week", np.linspace(0, 7 * DAY, 7 * a_day + 1), period=7 * DAY))
    return columns


def _time_effects(panel: SegmentPanel, values: Floats) -> TimeEffects | None:
    if len(panel.keys) <= _MIN_OTHERS:
        return None
    clock, present = panel.clock, ~np.isnan(values)
    starts = np.unique(clock)
    if len(starts) * (_MIN_OTHERS + 1) > len(clock):
        starts = np.unique(np.sort(clock)[::_ROWS_PER_BIN])
    bins = np.searchsorted(starts, clock, side="right") - 1
    cells = np.cumsum((panel.positions == 0) | (np.diff(bins, prepend=0) != 0)) - 1  # One segment's rows in one bin.
    counts = np.bincount(bins, present)
    others = counts[bins] - np.bincount(cells, present)[cells]
    if np.median(others) < _MIN_OTHERS:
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


def find_frequencies(panel: SegmentPanel, values: Floats) -> Floats:
    """The rhythms of the values, in radians for each unit of the clock."""
    from leadline.evaluation.statistics.rhythm_kernels import MIN_ROWS

    long = panel.lengths >= MIN_ROWS
    if not long.any():
        return np.zeros(0)
    clock, starts = panel.clock, panel.segments[:-1]
    durations = (clock[panel.segments[1:] - 1] - clock[starts]).astype(np.float64)
    typical, rows = (
        float(np.quantile(own[long], 0.5, weights=panel.lengths[long], method="inverted_cdf"))
        for own in (durations, panel.lengths)
    )
    step = max(
        float(np.median(np.diff(clock)[panel.continues[:-1]])) if panel.continues.any() else 0, typical / rows / 8
    )
    alike = long & (durations >= typical / 4) & (durations <= 2 * typical)
    size = 1 << math.ceil(math.log2(3 * (durations[alike].max() / step + 1)))
    alike &= np.cumsum(alike) <= max(_MAX_CELLS // size, 1)
    used = panel.by_row(alike) & ~np.isnan(values)
    cells = (panel.by_row(np.cumsum(alike) - 1) * size + np.rint((clock - panel.by_row(clock[starts])) / step))[used]
    frequencies, resolution = np.zeros(0), 2 * np.pi / (typical + step)
    left = _fitted(panel, values, frequencies, 1)[1]
    floor = 1e-16 * float(np.square(values[used]).sum())  # Rounding has rhythms of its own.
    for _ in range(_ROUNDS):
        grid = np.bincount(cells.astype(np.int64), left[used], size * np.count_nonzero(alike)).reshape(-1, size)
        before = len(frequencies)
        peaks = _peaks(grid.astype(np.float64, copy=False), size * step / (typical + step), floor)
        for peak in peaks * 2 * np.pi / (size * step):
            if len(frequencies) < _MAX_RHYTHMS and (np.abs(frequencies - peak) >= 2 * resolution).all():
                frequencies = np.append(frequencies, peak)
        if len(frequencies) == before:
            break
        for _ in range(_REFINEMENTS):
            _, left, change = _fitted(panel, values, frequencies, 1)
            frequencies = frequencies + np.clip(change, -resolution / 4, resolution / 4)
    return frequencies


def rhythms_of(panel: SegmentPanel, values: Floats, frequencies: Floats) -> Floats:
    """Each row's share of the rhythms, fitted without the rows around it, which its actions may have moved."""
    return _fitted(panel, values, frequencies, _BLOCKS)[0]


def _peaks(grid: Floats, cycle: float, floor: float) -> Floats:
    """The sharp peaks, strongest first, in cells of the transform. One cycle in a typical segment is `cycle` cells."""
    from scipy.special import gammainccinv

    from leadline.evaluation.statistics.rhythm_kernels import MIN_CYCLES

    power, energies = np.square(np.abs(np.fft.rfft(grid))).sum(axis=0), np.square(grid).sum(axis=1)
    if energies.sum() <= floor:
        return np.zeros(0)
    segments = 1 / np.square(energies / energies.sum()).sum()
    edges = [round(cycle)]
    while edges[-1] < len(power):
        edges.append(edges[-1] + round(max(8 * cycle, edges[-1] / 4)))
    edges[-2:] = [len(power)] if len(edges) > 2 else [edges[0], len(power)]
    middles, widths = np.sqrt(np.multiply(edges[:-1], edges[1:])), np.diff(edges) / cycle
    medians = [max(np.median(band), floor) for band in np.split(power, edges)[1:-1]]
    # The median of a narrow band is itself uncertain.
    margins = gammainccinv(segments, _FALSE_ALARM * cycle / len(power)) / gammainccinv(segments, 0.5)
    margins = np.maximum(margins * (1 + 4 / np.sqrt(widths * segments)), _MIN_PEAK)
    needed = np.exp(np.interp(np.log(np.arange(len(power)) + 0.5), np.log(middles), np.log(medians * margins)))
    around = np.pad(power, 1, mode="reflect")
    peaks = np.flatnonzero((power > needed) & (power >= around[:-2]) & (power > around[2:]))
    peaks = peaks[peaks >= MIN_CYCLES * cycle]
    peaks = peaks[power[peaks] * _SIDELOBE >= power[peaks].max(initial=0)]
    return np.asarray(peaks[np.argsort(-power[peaks], kind="stable")], np.float64)


def _fitted(panel: SegmentPanel, values: Floats, frequencies: Floats, blocks: int) -> tuple[Floats, Floats, Floats]:
    """The rhythms, what they and a parabola leave, and a Gauss–Newton step for each frequency."""
    from leadline.evaluation.statistics.rhythm_kernels import harmonic_regression

    elapsed = (panel.clock - panel.by_row(panel.clock[panel.segments[:-1]])).astype(np.float64)
    rhythms, left, steps = np.zeros(len(values)), np.zeros(len(values)), np.zeros((2, len(frequencies)))
    harmonic_regression(
        panel.segments, frozen(elapsed), frozen(values), frozen(frequencies), blocks, rhythms, left, steps
    )
    return rhythms, left, steps[0] / np.maximum(steps[1], 1e-300)
