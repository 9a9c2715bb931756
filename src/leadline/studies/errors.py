"""Sampling errors, and the comparisons that verdicts rest on."""

import math

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 4.0  # Standard errors. A full run makes some thousand comparisons, so three would fail by chance.


def mean_and_error(name: str, draws: ArrayLike) -> dict[str, float]:
    """Columns `name` and `name_se`, from independent draws."""
    values = np.asarray(draws, np.float64)
    return {name: float(values.mean()), f"{name}_se": float(values.std(ddof=1)) / math.sqrt(len(values))}


def share_and_error(name: str, hits: ArrayLike) -> dict[str, float]:
    """The same for a share, with Agresti and Coull's error, which is not 0 when all draws agree."""
    values = np.asarray(hits, np.float64)
    centre = (values.sum() + 2) / (len(values) + 4)
    return {name: float(values.mean()), f"{name}_se": math.sqrt(centre * (1 - centre) / (len(values) + 4))}


def excess(measured: ArrayLike, limit: ArrayLike, se: ArrayLike) -> float:
    """The most standard errors by which a measurement lies above its limit. NaN if any figure is missing."""
    gap = np.asarray(measured, np.float64) - np.asarray(limit, np.float64)
    return float((gap / np.maximum(np.asarray(se, np.float64), 1e-12)).max())


def mismatch(measured: ArrayLike, predicted: ArrayLike, se: ArrayLike) -> float:
    """The most standard errors by which a measurement misses its prediction, to either side."""
    return max(excess(measured, predicted, se), excess(predicted, measured, se))


def slope(x: ArrayLike, y: ArrayLike, se: ArrayLike) -> tuple[float, float]:
    """The least-squares slope of log y on log x, and its sampling error."""
    across, values = np.log(np.asarray(x, np.float64)), np.asarray(y, np.float64)
    weights = (across - across.mean()) / (len(across) * across.var())
    return float(weights @ np.log(values)), float(np.linalg.norm(weights * np.asarray(se, np.float64) / values))


def within(measured: float, predicted: float, margin: float, se: float) -> bool | None:
    """Whether a figure is within `margin` of its prediction.

    None if it is outside by less than two errors, or inside with an error that is larger than the margin.
    """
    miss = abs(measured - predicted) - margin
    return True if miss <= 0 and se <= margin else None if miss <= 2 * se else False
