"""Whether the mean reward drifts, against the steady state that every method takes for granted."""

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.findings import Finding
from leadline.evaluation.sample import Sample

FALSE_ALARM = 0.001
_FEWEST = 6  # Clusters, for a t test to mean anything.


def check_drift(sample: Sample) -> list[Finding]:
    """Drift within units, and between the units that enter early and late."""
    tests = [_across_blocks] if sample.block_length is not None else [_within_units, _between_units]
    remedy = (
        "The answer averages over the logged period, and may not hold later. Leave out a warm-up, or compare periods "
        "with --by."
    )
    for test in tests:
        if found := test(sample):
            change, span = found
            message = f"The mean reward drifts: it {'rises' if change > 0 else 'falls'} by {abs(change):.3g} {span}."
            return [Finding("reward-drift", "warning", message, remedy)]
    return []


def _across_blocks(sample: Sample) -> tuple[float, str] | None:
    """A line through each unit's block means, with one slope for all units."""
    edges, units = sample.cluster_edges, sample.layout.unit_edges
    count, total, _ = sample.segment_sums(edges, sample.spread.mean)
    middle = ((edges[:-1] + edges[1:]) / 2)[count > 0]
    unit = np.searchsorted(units, middle) - 1
    position = (middle - units[unit]) / np.diff(units)[unit]
    count, mean = count[count > 0], total[count > 0] / count[count > 0]
    sizes = np.bincount(unit, count)[unit]
    position, mean = (values - np.bincount(unit, count * values)[unit] / sizes for values in (position, mean))
    freedom, leverage = len(mean) - len(np.unique(unit)) - 1, count @ position**2
    if freedom < _FEWEST - 2:
        return None
    slope = count @ (position * mean) / leverage
    variance = count @ (mean - slope * position) ** 2 / freedom / leverage
    return (slope, "from start to end") if _significant(sample, slope, variance, freedom) else None


def _within_units(sample: Sample) -> tuple[float, str] | None:
    """Each unit's second half against its first."""
    if sample.layout.longest_run == 1 and sample.layout.runs == sample.layout.units:
        return None
    units = sample.layout.unit_edges
    edges = np.repeat(units, 2)[:-1]
    edges[1::2] = (units[:-1] + units[1:]) // 2
    count, total, _ = sample.segment_sums(edges, sample.spread.mean)
    first, second = count[::2], count[1::2]
    # The difference of the halves' means, weighted by its precision n₁n₂/(n₁ + n₂).
    size = np.maximum(first + second, 1)
    change, variance, freedom = _ratio((total[1::2] * first - total[::2] * second) / size, first * second / size)
    return (
        (change, "from a unit's first half to its second") if _significant(sample, change, variance, freedom) else None
    )


def _between_units(sample: Sample) -> tuple[float, str] | None:
    entry = sample.layout.entry_times
    if entry is None or entry.min() == entry.max():
        return None
    median = np.median(entry)
    late = entry > median if entry.max() > median else entry >= median
    count, total, _ = sample.segment_sums(sample.layout.unit_edges, sample.spread.mean)
    early_mean, early_variance, early_freedom = _ratio(total[~late], count[~late])
    late_mean, late_variance, late_freedom = _ratio(total[late], count[late])
    change = late_mean - early_mean
    significant = _significant(sample, change, early_variance + late_variance, min(early_freedom, late_freedom))
    return (change, "from the units that start early to those that start late") if significant else None


def _ratio(total: Floats, weight: Floats) -> tuple[float, float, float]:
    """Σtotal/Σweight over independent units, its variance, and the degrees of freedom."""
    whole = float(weight.sum())
    units = whole**2 / float(np.square(weight).sum()) if whole else 0.0
    if units < _FEWEST:
        return 0.0, np.inf, 1.0
    mean = float(total.sum()) / whole
    return mean, float(np.square(total - mean * weight).sum()) / whole**2 * units / (units - 1), units - 1


def _significant(sample: Sample, change: float, variance: float, freedom: float) -> bool:
    from scipy.special import stdtrit

    rounding = 1e-9 * sample.spread.deviation
    return bool(rounding) and abs(change) > max(float(stdtrit(freedom, 1 - FALSE_ALARM / 2)) * variance**0.5, rounding)
