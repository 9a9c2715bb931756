"""Whether the mean reward drifts, against the steady state that every method takes for granted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.core.merging import Mergeable, merged_by, stacked
from leadline.evaluation.statistics.rows import Rows
from leadline.evaluation.statistics.sample import Sample

FALSE_ALARM = 0.001
_FEWEST = 6  # Clusters, for a t test to mean anything.
_MOST_UNITS = 1_000_000  # Early and late entrants are compared on a sample of so many, if the log comes in parts.

Test = tuple[float, float, float]  # A change, its variance, and the degrees of freedom.


@dataclass(frozen=True, eq=False)
class Drift(Mergeable):
    """`line` and `halves` are the sums of `_line` and `_halves`. The rest has an entry for each unit."""

    line: Floats
    halves: Floats
    entries: NDArray[Any] = merged_by(stacked)
    counts: Floats = merged_by(stacked)
    means: Floats = merged_by(stacked)


def drift_of(rows: Rows, block_length: int | None, share: float) -> Drift:
    """`share` is that of these rows in the whole log."""
    layout, centre, none = rows.layout, rows.sample.spread.mean, np.zeros(0)
    if block_length is not None:
        return Drift(_line(rows, block_length), np.zeros(5), none, none, none)
    if layout.entry_times is None:
        return Drift(np.zeros(4), _halves(rows), none, none, none)
    count, total, _ = rows.segment_sums(layout.unit_edges, centre)
    some: Any = slice(None)
    if share < 1 and layout.units > share * _MOST_UNITS:
        some = np.random.default_rng(0).choice(layout.units, int(share * _MOST_UNITS), replace=False)
    means = centre + total[some] / np.maximum(count[some], 1)
    return Drift(np.zeros(4), _halves(rows), layout.entry_times[some], count[some], means)


def check_drift(sample: Sample, drift: Drift) -> list[Finding]:
    """Drift within units, and between the units that enter early and late."""
    from scipy.special import stdtrit

    tests = {
        "from start to end": _slope(*drift.line),
        "from a unit's first half to its second": _ratio(*drift.halves),
        "from the units that start early to those that start late": _between_units(drift, sample.spread.mean),
    }
    remedy = (
        "The answer averages over the logged period, and may not hold later. Leave out a warm-up, or compare periods "
        "with --by."
    )
    rounding = 1e-9 * sample.spread.deviation
    for span, (change, variance, freedom) in tests.items():
        if rounding and abs(change) > max(float(stdtrit(freedom, 1 - FALSE_ALARM / 2)) * variance**0.5, rounding):
            message = f"The mean reward drifts: it {'rises' if change > 0 else 'falls'} by {abs(change):.3g} {span}."
            return [Finding("reward-drift", "warning", message, remedy)]
    return []


def _line(rows: Rows, block_length: int) -> Floats:
    """For a line through each unit's block means, with one slope for all units."""
    edges, units = rows.cluster_edges(block_length), rows.layout.unit_edges
    count, total, _ = rows.segment_sums(edges, rows.sample.spread.mean)
    middle = ((edges[:-1] + edges[1:]) / 2)[count > 0]
    unit = np.searchsorted(units, middle) - 1
    position = (middle - units[unit]) / np.diff(units)[unit]
    count, mean = count[count > 0], total[count > 0] / count[count > 0]
    sizes = np.bincount(unit, count)[unit]
    position, mean = (values - np.bincount(unit, count * values)[unit] / sizes for values in (position, mean))
    return np.array([len(mean) - len(np.unique(unit)), count @ position**2, count @ (position * mean), count @ mean**2])


def _slope(blocks: float, leverage: float, product: float, squares: float) -> Test:
    if blocks < _FEWEST - 1:
        return 0.0, np.inf, 1.0
    return product / leverage, max(squares - product**2 / leverage, 0) / (blocks - 1) / leverage, blocks - 1


def _halves(rows: Rows) -> Floats:
    """For each unit's second half against its first."""
    if rows.layout.rows == rows.layout.units:
        return np.zeros(5)
    units = rows.layout.unit_edges
    edges = np.repeat(units, 2)[:-1]
    edges[1::2] = (units[:-1] + units[1:]) // 2
    count, total, _ = rows.segment_sums(edges, rows.sample.spread.mean)
    first, second = count[::2], count[1::2]
    # The difference of the halves' means, weighted by its precision n₁n₂/(n₁ + n₂).
    size = np.maximum(first + second, 1)
    return _moments((total[1::2] * first - total[::2] * second) / size, first * second / size)


def _between_units(drift: Drift, centre: float) -> Test:
    entry = drift.entries
    if not len(entry) or entry.min() == entry.max():
        return 0.0, np.inf, 1.0
    median, totals = np.median(entry), drift.counts * (drift.means - centre)
    is_late = entry > median if entry.max() > median else entry >= median
    early, late = (_ratio(*_moments(totals[some], drift.counts[some])) for some in (~is_late, is_late))
    return late[0] - early[0], early[1] + late[1], min(early[2], late[2])


def _moments(total: Floats, weight: Floats) -> Floats:
    products = (np.einsum("i,i", *pair) for pair in ((total, total), (total, weight), (weight, weight)))
    return np.array([total.sum(), weight.sum(), *products])


def _ratio(total: float, weight: float, total_squares: float, product: float, weight_squares: float) -> Test:
    """Σtotal/Σweight over independent units."""
    units = weight**2 / weight_squares if weight else 0.0
    if units < _FEWEST:
        return 0.0, np.inf, 1.0
    mean = total / weight
    residual = max(total_squares - 2 * mean * product + mean**2 * weight_squares, 0)
    return mean, residual / weight**2 * units / (units - 1), units - 1
