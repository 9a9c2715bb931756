"""Finding sharp rhythms in the rewards, and taking them out with each segment's own amplitude and phase.

A rhythm is a peak of the periodogram, pooled over segments, that stands far above the frequencies around it. Slow
carry-over makes a broad hump instead, and stays in the rewards.
"""

import math

import numpy as np

from leadline.core.arrays import Floats, frozen
from leadline.evaluation.statistics.panel import Panel

_MOST_RHYTHMS, _ROUNDS, _REFINEMENTS = 16, 5, 3
_FALSE_ALARM = 1e-3
_LEAST_PEAK = 2.5  # Under this many times the background, a segment's own fit would add as much noise as it removes.
_SIDELOBE = 30  # A peak this many times weaker than the strongest waits for the next round, since it may be its echo.
_BLOCKS = 16
_MOST_CELLS = 1 << 23


def find_frequencies(panel: Panel, values: Floats) -> Floats:
    """The rhythms of the values, in radians for each unit of the clock."""
    from leadline.evaluation.statistics.rhythm_kernels import FEWEST_ROWS

    long = panel.lengths >= FEWEST_ROWS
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
    alike &= np.cumsum(alike) <= max(_MOST_CELLS // size, 1)
    used = panel.by_row(alike) & ~np.isnan(values)
    cells = (panel.by_row(np.cumsum(alike) - 1) * size + np.rint((clock - panel.by_row(clock[starts])) / step))[used]
    frequencies, resolution = np.zeros(0), 2 * np.pi / (typical + step)
    left = _fitted(panel, values, frequencies, 1)[1]
    floor = 1e-16 * float(np.square(values[used]).sum())  # Rounding has rhythms of its own.
    for _ in range(_ROUNDS):
        grid = np.bincount(cells.astype(np.int64), left[used], size * np.count_nonzero(alike)).reshape(-1, size)
        before = len(frequencies)
        for peak in (
            _peaks(grid.astype(np.float64, copy=False), size * step / (typical + step), floor)
            * 2
            * np.pi
            / (size * step)
        ):
            if len(frequencies) < _MOST_RHYTHMS and (np.abs(frequencies - peak) >= 2 * resolution).all():
                frequencies = np.append(frequencies, peak)
        if len(frequencies) == before:
            break
        for _ in range(_REFINEMENTS):
            _, left, change = _fitted(panel, values, frequencies, 1)
            frequencies = frequencies + np.clip(change, -resolution / 4, resolution / 4)
    return frequencies


def rhythms_of(panel: Panel, values: Floats, frequencies: Floats) -> Floats:
    """Each row's share of the rhythms, fitted without the rows around it, which its actions may have moved."""
    return _fitted(panel, values, frequencies, _BLOCKS)[0]


def _peaks(grid: Floats, cycle: float, floor: float) -> Floats:
    """The sharp peaks, strongest first, in cells of the transform. One cycle in a typical segment is `cycle` cells."""
    from scipy.special import gammainccinv

    from leadline.evaluation.statistics.rhythm_kernels import FEWEST_CYCLES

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
    margins = np.maximum(margins * (1 + 4 / np.sqrt(widths * segments)), _LEAST_PEAK)
    needed = np.exp(np.interp(np.log(np.arange(len(power)) + 0.5), np.log(middles), np.log(medians * margins)))
    around = np.pad(power, 1, mode="reflect")
    peaks = np.flatnonzero((power > needed) & (power >= around[:-2]) & (power > around[2:]))
    peaks = peaks[peaks >= FEWEST_CYCLES * cycle]
    peaks = peaks[power[peaks] * _SIDELOBE >= power[peaks].max(initial=0)]
    return np.asarray(peaks[np.argsort(-power[peaks], kind="stable")], np.float64)


def _fitted(panel: Panel, values: Floats, frequencies: Floats, blocks: int) -> tuple[Floats, Floats, Floats]:
    """The rhythms, what they and a parabola leave, and a Gauss–Newton step for each frequency."""
    from leadline.evaluation.statistics.rhythm_kernels import harmonic_regression

    elapsed = (panel.clock - panel.by_row(panel.clock[panel.segments[:-1]])).astype(np.float64)
    rhythms, left, steps = np.zeros(len(values)), np.zeros(len(values)), np.zeros((2, len(frequencies)))
    harmonic_regression(
        panel.segments, frozen(elapsed), frozen(values), frozen(frequencies), blocks, rhythms, left, steps
    )
    return rhythms, left, steps[0] / np.maximum(steps[1], 1e-300)
