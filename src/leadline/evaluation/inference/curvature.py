"""What the first order leaves out: the part that the log measures, and an allowance for the rest.

A window's weight is Π(1 + u) = 1 + Σ u + Σ u·u + …, and lagged effects keep only Σ u. The lag sums measure two kinds of
the other terms: the interaction of earlier actions with the immediate effect, at every lag, and all the rest, a few
rows deep. Terms that stand out are added. For the others the carry-over sets the scale, since actions that do not carry
over can hardly interact, and that prior is narrowed as far as the measurements allow.
"""

import math
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation import constants
from leadline.evaluation.inference.lag_curves import LagCurve, Steps
from leadline.evaluation.inference.reach import Reach, averaged, counted_in, lasting, one_further

_TELLING_DEPTH = 4  # Deeper windows add more noise than signal about the size of the higher orders.


class _Prior(NamedTuple):
    """A normal quantity with mean 0 and this `scale`, of which a `share` has been measured as `seen` ± `error`."""

    scale: float
    share: float
    seen: float
    error: float

    def updated(self) -> tuple[float, float]:
        """Its mean and variance, given the measurement."""
        if not self.error:
            return 0.0, self.scale**2
        gain = self.scale**2 * self.share / ((self.scale * self.share) ** 2 + self.error**2)
        return gain * self.seen, self.scale**2 * (1 - gain * self.share)


class Curvature:
    """`value` is what to add to the first order, and `error` its error, with the allowance.

    It is `unsettled` if the two deepest windows that can be measured still move. `carried` is carry-over that is not in
    the curve's own later bands.
    """

    def __init__(self, curve: LagCurve, reach: Reach, carried: float) -> None:
        self._curve, self._reach = curve, reach
        later, weights = curve.effects.after_first(), counted_in(reach.needed)[1:]
        carry_over, self._noise = later.total(weights)
        self._carry_over = abs(carried + carry_over)
        self._shallow = np.arange(len(curve.higher_orders.values)) <= _TELLING_DEPTH - 2
        early = abs(later.total(curve.lags[1:] <= 1 + self._shallow.sum())[0]) * self._shallow.any()
        self._early = min(early / self._carry_over, 1.0) if self._carry_over else 0.0  # Its share in shallow windows.

        _, needed = self._needed(curve.interactions, reach.band, 1.0)
        interaction, error = averaged(curve.interactions, needed)
        rest = weights * (1 - counted_in(needed))
        scale = constants.INTERACTION * curve.imbalance * abs(later.total(rest)[0] + carried * rest[:1].sum())
        mean, variance = _Prior(scale, 1.0, *curve.interactions.total(rest)).updated()
        variance += error**2

        seen, needed = self._needed(curve.higher_orders, 1, constants.NEXT_DEPTH)
        self._measured, error = averaged(curve.higher_orders, needed)
        moving = float(counted_in(seen)[-2:].max(initial=0))
        last = moving * float(np.abs(curve.higher_orders.values[-2:]).max(initial=0))
        clear = math.sqrt(max(interaction**2 - 4 * variance, 0))
        self._still_to_come = math.hypot(last, constants.PAST_INTERACTION * clear)
        self._prior = self._higher_orders()
        self.value, self.unsettled = interaction + mean + self._measured, moving >= 0.5
        self.error = math.sqrt(variance + error**2 + self._allowance(self._prior) ** 2)

    def allowance(self, scale: float = 1.0) -> float:
        """The part of the error that is not noise, on a log `scale` times as large."""
        prior, carry_over = self._prior, self._carry_over
        real = math.sqrt(max(1 - (self._noise / carry_over) ** 2, 0)) if carry_over else 0.0
        # Only a measurement that stands out will be there again in a larger log.
        seen = math.sqrt(max(prior.seen**2 - 4 * prior.error**2, 0))
        return self._allowance(_Prior(prior.scale * real, prior.share, seen, prior.error / math.sqrt(scale)))

    def _allowance(self, prior: _Prior) -> float:
        mean, variance = prior.updated()
        least = float(np.interp(self._early**2, (0, 1), constants.UNSEEN_ORDERS)) * prior.scale
        return math.hypot(max(math.sqrt(variance), least), max(abs(mean) - abs(self._measured), 0), self._still_to_come)

    def _needed(self, steps: Steps, near: int, further: float) -> tuple[Floats, Floats]:
        """The probabilities that the terms last. And the same with one more term, and those that add little noise."""
        curve = self._curve
        seen = lasting(steps, curve.df, constants.CURVATURE_PENALTY, near)
        spare = constants.SPARE_VARIANCE * min(curve.imbalance, 1) * (self._noise**2 + curve.immediate_error**2)
        cheap = np.interp(np.cumsum(np.square(steps.errors)), (spare / 2, spare * 3 / 2 + 1e-300), (1.0, 0.0))
        return seen, np.max([seen, further * one_further(seen), cheap * self._reach.carries_over], axis=0)

    def _higher_orders(self) -> _Prior:
        curve, carry_over = self._curve, self._carry_over
        distance = min(curve.distance, constants.FARTHEST)
        third = np.clip(carry_over / curve.spread / 4, *constants.THIRD_ORDER) * distance**2 if curve.spread else 0.0
        scale = carry_over * math.hypot(constants.SECOND_ORDER * min(curve.imbalance, distance), third)
        # Terms with two or three actions carry over as that power of single ones, so few are in shallow windows.
        share = self._early ** (3 - min(curve.imbalance, 1)) / 2
        return _Prior(scale, share, *curve.higher_orders.total(self._shallow))
