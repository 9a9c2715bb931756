"""What a fitted model expects of the lag sums, so that the log can check it.

Let the behavior policy's chain on (x, h) have transitions P, mean rewards r and the log's distribution d, and let the
target's differ from them by ΔP and Δr. The effect at lag 0 is d·Δr. At lag l ≥ 1 it is d ΔP P^(l−1) r, and the same
with Δr in place of r is the interaction with the immediate effect.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.evaluation.latent.fitting import Fit
from leadline.evaluation.latent.values import DISCOUNT, chain_of
from leadline.evaluation.statistics.lag_sums import WINDOW_DEPTH

_LONGEST = 1 << 15  # Past so many lags the autocovariance counts as constant.


@dataclass(frozen=True, eq=False)
class ExpectedLags:
    """The model's figures for the like-named steps of a `LagCurve`, without the mean reward.

    `slope` is the sum of the effects over all lags, and `gain` the target's value less the behavior policy's.
    """

    effects: Floats
    interactions: Floats
    higher_orders: Floats
    slope: float
    gain: float

    def __add__(self, other: ExpectedLags) -> ExpectedLags:
        return ExpectedLags(
            *(own + theirs for own, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def __mul__(self, factor: float) -> ExpectedLags:
        return ExpectedLags(*(own * factor for own in vars(self).values()))


def expected_lags(fit: Fit, policy: Floats, behavior: Floats, lags: Ints) -> ExpectedLags:
    """In the fit's own units of reward."""
    logged, target = chain_of(fit, behavior), chain_of(fit, policy)
    pushes = _powers(
        logged.start @ (target.transition - logged.transition), logged.transition, max(lags[-1], WINDOW_DEPTH)
    )
    later, changed = pushes @ logged.reward, pushes @ (target.reward - logged.reward)
    immediate = logged.start @ (target.reward - logged.reward)
    fading = np.eye(len(logged.start)) - DISCOUNT * logged.transition
    # What the windows gain at each depth, against the behavior policy's own, in case the log has not settled.
    windows = np.diff(target.by_depth(WINDOW_DEPTH + 1) - logged.by_depth(WINDOW_DEPTH + 1))
    return ExpectedLags(
        np.append(immediate, _by_band(later, lags)),
        _by_band(changed, lags),
        (windows - later[:WINDOW_DEPTH] - changed[:WINDOW_DEPTH])[1:],
        float(immediate + pushes[0] @ np.linalg.solve(fading, logged.reward - logged.value)),
        target.value - logged.value,
    )


def expected_memory(fit: Fit, behavior: Floats, lags: Ints, run: int) -> tuple[Floats, float]:
    """The rewards' autocovariance, summed within each band after the first; and twice its sum over a `run`'s lags.

    The second, with the variance, is what taking out a unit's level absorbs. The part that never fades is left out of
    both, since it is that level.
    """
    log, (_, emit, move) = fit.likelihood.log, fit.likelihood.tables(fit.parameters)
    chain = chain_of(fit, behavior)
    paid = np.einsum("xabh,xab->xah", emit, log.bin_means) - chain.value
    settled = chain.settled.reshape(len(behavior), -1)
    weighted = np.einsum("xi,xa,xai,xayij->yj", settled, behavior, paid, move).ravel()
    length = max(min(run, _LONGEST), int(lags[-1]) + 1)
    covariances = _powers(weighted, chain.transition, length) @ (chain.reward - chain.value)
    covariances -= covariances[-1]
    return _by_band(covariances, lags), 2 * float(covariances @ (1 - np.arange(1, length + 1) / length))


def _powers(row: Floats, matrix: Floats, count: int) -> Floats:
    """row, row · matrix, row · matrix² and so on, by doubling."""
    rows = row[None]
    while len(rows) < count:
        rows, matrix = np.concatenate([rows, rows @ matrix]), matrix @ matrix
    return rows[:count]


def _by_band(from_lag_one: Floats, lags: Ints) -> Floats:
    return np.diff(np.append(0, np.cumsum(from_lag_one))[lags])
