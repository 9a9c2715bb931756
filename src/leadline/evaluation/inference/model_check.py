"""Whether fitted models reproduce what randomization shows, and what they then add to it.

A model must reproduce the answer's lag curve, the measured higher orders, and the rewards' autocorrelation at every
lag. Each is judged like an effect, by `reach.lasting`, on the differences between the log and the model.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation import constants
from leadline.evaluation.inference.lag_curves import LagCurves, Steps
from leadline.evaluation.inference.long_run import LongRun
from leadline.evaluation.inference.reach import band_at, count_seen, fewest_lags, lasting, memory_lasting
from leadline.evaluation.latent.implied import ExpectedLags

_ROUNDING = 0.05  # Differences under this share of the immediate effect's error never count, even where both are exact.


def memory_misfit(curves: LagCurves, expected: Floats) -> float:
    """The probability that the rewards' autocorrelation differs from the `expected` sums."""
    memory, fewest = curves.memory, fewest_lags(curves.rewards)
    largest = np.maximum(np.abs(expected), np.abs(memory.sums.values))
    left = memory.sums.less(expected, np.hypot(constants.TOLERANCE * largest, constants.FAINT_MEMORY))
    near = max(band_at(curves.lags, fewest), count_seen(memory_lasting(memory, curves.lags, fewest)))
    return float(lasting(left, memory.df, constants.MEMORY_PENALTY, near).max(initial=0))


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`own` is the models' standard error, and `disagreement` the spread among them."""

    base: LongRun
    expected: ExpectedLags
    memory_misfit: float
    own: float
    disagreement: float
    is_subsample: bool

    @cached_property
    def misfits(self) -> dict[str, float]:
        """For each thing that the models must reproduce, the probability that they do not."""
        curve, reach, expected = self.base.curve, self.base.reach, self.expected
        near = max(reach.floor, reach.memory_band)

        # A fit to all rows shares the noise of the lag sums. One to a subsample has noise of its own.
        least = math.hypot(_ROUNDING * curve.immediate_error, self.own / 2 * self.is_subsample)

        def chance(steps: Steps, theirs: Floats, penalty: float, near: int) -> float:
            theirs = theirs[: len(steps.values)]
            tolerance = np.hypot(constants.TOLERANCE * theirs, least)
            return float(lasting(steps.less(theirs, tolerance), curve.df, penalty, near).max(initial=0))

        return {
            "the rewards' autocorrelation": self.memory_misfit,
            "the effects by lag": chance(
                curve.effects.after_first(), expected.effects[1:], constants.MISFIT_PENALTY, near
            ),
            "the way that actions interact": max(
                chance(curve.interactions, expected.interactions, constants.CURVATURE_MISFIT_PENALTY, reach.floor),
                chance(curve.higher_orders, expected.higher_orders, constants.CURVATURE_MISFIT_PENALTY, 1),
            ),
        }

    @property
    def misfit(self) -> float:
        return max(self.misfits.values())

    @cached_property
    def _gap(self) -> tuple[float, float]:
        """By how much the effects after lag 0 exceed the models', through the fewest lags; and the error of that."""
        later = self.base.curve.effects.after_first()
        return later.less(self.expected.effects[1:]).total(np.arange(len(later.values)) < self.base.reach.floor)

    @property
    def _lasting(self) -> float:
        """The part of the models' error that no rows remove."""
        return constants.AUTO_LASTING * abs(float(self.expected.gain - self.expected.effects[0]))

    @property
    def _pull(self) -> float:
        """The share of the gap that corrects the models. It grows with the doubt about them, beside the gap's noise."""
        gap, noise = self._gap
        doubt = self.disagreement**2 + self._lasting**2 + max(gap**2 - (constants.CLEAR_GAP * noise) ** 2, 0)
        return max(doubt / (doubt + (constants.PULL_NOISE * noise) ** 2) if doubt else 0.0, constants.LEAST_PULL)

    @property
    def value(self) -> float:
        """The measured immediate answer and the models' carry-over, drawn towards the lags."""
        carry_over = self.expected.gain - self.expected.effects[0]
        return float(self.base.curve.effects.values[0] + carry_over + self._pull * self._gap[0])

    def error(self, scale: float = 1.0, fitted: float = 1.0) -> float:
        """On a log `scale` times as large, of which `fitted` times as many rows are fitted."""
        (gap, noise), expected, band = self._gap, self.expected, self.base.reach.band
        by_chance = min(self.disagreement, self.own)  # Structures that differ by more may fit alike at any size.
        return math.hypot(
            max(
                constants.AUTO_OWN * self.own / math.sqrt(fitted), self.base.curve.effects.errors[0] / math.sqrt(scale)
            ),
            constants.AUTO_DISAGREEMENT * (self.disagreement - by_chance * (1 - 1 / math.sqrt(fitted))),
            math.hypot(noise, constants.AUTO_GAP * gap) / math.sqrt(scale),
            self._lasting,
            constants.AUTO_UNCHECKED * (expected.slope - expected.effects[: band + 1].sum()) / math.sqrt(fitted),
        )
