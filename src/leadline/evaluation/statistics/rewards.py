"""This module gathers the sums with which `diagnostics/rewards.py` tests for drift and for missing rewards."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leadline.core.arrays import Floats, Ints
from leadline.core.merging import Mergeable, merged_by, stacked
from leadline.evaluation.statistics.sample import SampleRows
from leadline.logs.arrays import LogArrays
from leadline.tables.casts.labels import count_codes

_MAX_UNITS = 1_000_000  # Early and late entrants are compared on a sample of so many, if the log comes in parts.


@dataclass(frozen=True, eq=False)
class DriftSums(Mergeable):
    """`line` and `halves` are the sums of `_line` and `_halves`. The rest has an entry for each unit."""

    line: Floats
    halves: Floats
    entries: NDArray[Any] = merged_by(stacked)
    counts: Floats = merged_by(stacked)
    means: Floats = merged_by(stacked)


def drift_of(rows: SampleRows, block_length: int | None, share: float) -> DriftSums:
    """`share` is that of these rows in the whole log."""
    layout, centre, none = rows.layout, rows.sample.reward.mean, np.zeros(0)
    if block_length is not None:
        return DriftSums(_line(rows, block_length), np.zeros(5), none, none, none)
    if layout.times is None:
        return DriftSums(np.zeros(4), _halves(rows), none, none, none)
    count, total, _ = rows.segment_sums(layout.unit_edges, centre)
    some: Any = slice(None)
    if share < 1 and layout.units > share * _MAX_UNITS:
        some = np.random.default_rng(0).choice(layout.units, int(share * _MAX_UNITS), replace=False)
    means = centre + total[some] / np.maximum(count[some], 1)
    return DriftSums(np.zeros(4), _halves(rows), layout.times.values[layout.unit_edges[:-1][some]], count[some], means)


def _line(rows: SampleRows, block_length: int) -> Floats:
    """The sums for a line through each unit's block means, with one slope for all units."""
    edges, units = rows.cluster_edges(block_length), rows.layout.unit_edges
    count, total, _ = rows.segment_sums(edges, rows.sample.reward.mean)
    middle = ((edges[:-1] + edges[1:]) / 2)[count > 0]
    unit = np.searchsorted(units, middle) - 1
    position = (middle - units[unit]) / np.diff(units)[unit]
    count, mean = count[count > 0], total[count > 0] / count[count > 0]
    sizes = np.bincount(unit, count)[unit]
    position, mean = (values - np.bincount(unit, count * values)[unit] / sizes for values in (position, mean))
    return np.array([len(mean) - len(np.unique(unit)), count @ position**2, count @ (position * mean), count @ mean**2])


def _halves(rows: SampleRows) -> Floats:
    """The sums that compare each unit's second half with its first."""
    if rows.layout.rows == rows.layout.units:
        return np.zeros(5)
    units = rows.layout.unit_edges
    edges = np.repeat(units, 2)[:-1]
    edges[1::2] = (units[:-1] + units[1:]) // 2
    count, total, _ = rows.segment_sums(edges, rows.sample.reward.mean)
    first, second = count[::2], count[1::2]
    # The difference of the halves' means, weighted by its precision n₁n₂/(n₁ + n₂).
    size = np.maximum(first + second, 1)
    return ratio_sums((total[1::2] * first - total[::2] * second) / size, first * second / size)


def ratio_sums(total: Floats, weight: Floats) -> Floats:
    """The sums and sums of products over units that give Σtotal/Σweight and its variance."""
    products = (np.einsum("i,i", *pair) for pair in ((total, total), (total, weight), (weight, weight)))
    return np.array([total.sum(), weight.sum(), *products])


def missing_by_action(log: LogArrays) -> Ints:
    """For each action, its rows, and those of them without a reward."""
    size = len(log.setting.actions)
    return np.array([log.action_counts, count_codes(log.actions[np.isnan(log.rewards)], size)])
