"""What a report shows beyond the answers. It is small, so that a result never keeps its log alive."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.sample import FEWEST_UNITS, Sample
from leadline.logs.log import Contents
from leadline.logs.ratios import Target

_MOST_ROWS = 50_000
_MOST_BINS = 6
_MOST_UNITS = 5_000
_STRETCHES = 20


@dataclass(frozen=True)
class Weights:
    """One target's ratios in `rows` available rows, which are a random sample if `sampled`.

    Each of `bins` is its least ratio, its greatest, and its share of those rows. `largest` is over the whole log.
    """

    rows: int
    sampled: bool
    bins: tuple[tuple[float, float, float], ...]
    largest: float


@dataclass(frozen=True, eq=False)
class Trend:
    """The mean reward in equal stretches of each of `units` units, and over the whole log.

    `errors` are clustered by unit. Both arrays hold NaN for what is unknown.
    """

    units: int
    means: Floats
    errors: Floats
    overall: float


@dataclass(frozen=True, eq=False)
class Profile:
    """`call` is the Python that made the result, and `inputs` are the files behind it."""

    weights: tuple[Weights, ...]
    trend: Trend
    call: str
    inputs: tuple[Path, ...]


def weights_of(log: Contents, targets: Sequence[Target]) -> tuple[Weights, ...]:
    """The sample is random because a stride can fall in step with the days or the units."""
    sampled = log.layout.rows > _MOST_ROWS
    rows = np.random.default_rng(0).integers(0, log.layout.rows, _MOST_ROWS) if sampled else np.arange(log.layout.rows)
    if log.setting.available is not None:
        rows = rows[log.setting.available[rows]]
    return tuple(Weights(len(rows), sampled, _bins(target.ratios[rows]), target.overlap) for target in targets)


def _bins(ratios: Floats) -> tuple[tuple[float, float, float], ...]:
    """A bin for each value if there are few. Otherwise one for 0, and the rest equal on a log scale."""
    values, counts = np.unique(ratios, return_counts=True)
    starts = np.arange(len(values))
    if len(values) > _MOST_BINS:
        edges = np.geomspace(values[values > 0][0], values[-1], _MOST_BINS)[:-1]
        starts = np.unique([0, *np.searchsorted(values, edges).clip(max=len(values) - 1)])
    return tuple(
        (float(values[start]), float(values[end - 1]), float(counts[start:end].sum() / len(ratios)))
        for start, end in zip(starts, [*starts[1:], len(values)], strict=False)
    )


def trend_of(sample: Sample) -> Trend:
    edges, centre = sample.layout.unit_edges, sample.spread.mean
    units = np.arange(sample.layout.units)
    if len(units) > _MOST_UNITS:
        units = np.sort(np.random.default_rng(0).choice(len(units), _MOST_UNITS, replace=False))
    starts, lengths = edges[units, None], edges[units + 1, None] - edges[units, None]
    stretches = min(_STRETCHES, int(lengths.max()))
    cuts = starts + (2 * np.arange(stretches + 1) * lengths + stretches) // (2 * stretches)
    # Each unit ends with a segment that reaches to the next one in the sample, and is dropped.
    sums = sample.segment_sums(np.append(cuts, cuts[-1, -1]), centre)
    count, total = sums[:2].reshape(2, len(units), stretches + 1)[:, :, :-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        size = count.sum(axis=0)
        means, effective = total.sum(axis=0) / size, size**2 / np.square(count).sum(axis=0)
        errors = np.sqrt(np.square(total - means * count).sum(axis=0) * effective / (effective - 1)) / size
    return Trend(len(units), centre + means, np.where(effective >= FEWEST_UNITS, errors, np.nan), centre)
