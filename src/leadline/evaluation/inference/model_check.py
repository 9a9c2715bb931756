"""Whether fitted models reproduce what randomization shows, and what they then add to it.

A model must reproduce the answer's lag curve, the measured higher orders, and the rewards' autocorrelation at every lag.
Each is judged like an effect, by `reach.lasting`, on the differences between the log and the model.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation import constants
from leadline.evaluation.inference.lag_curves import Memory, Steps
from leadline.evaluation.inference.long_run import LongRun
from leadline.evaluation.inference.reach import lasting
from leadline.evaluation.latent.implied import ExpectedLags

_ROUNDING = 0.05  # Differences under this share of the immediate effect's error never count, even where both are exact.


@dataclass(frozen=True, eq=False)
class ModelCheck:
    """`own` is the models' standard error, and `disagreement` the spread among them."""

    base: LongRun
    memory: Memory
    expected: ExpectedLags
    expected_memory: Floats
    own: float
    disagreement: float

    @cached_property
    def misfits(self) -> dict[str, float]:
        """For each thing that the models must reproduce, the probability that they do not."""
        curve, reach, expected, sums = self.base.curve, self.base.reach, self.expected, self.memory.sums
        near = max(reach.floor, reach.memory_band)

        def chance(steps: Steps, theirs: Floats, penalty: float, near: int) -> float:
            theirs = theirs[: len(steps.values)]
            tolerance = np.hypot(constants.TOLERANCE * theirs, _ROUNDING * curve.immediate_error)
            return float(lasting(steps.less(theirs, tolerance), curve.df, penalty, near).max(initial=0))

        largest = np.maximum(np.abs(self.expected_memory), np.abs(sums.values))
        left = sums.less(self.expected_memory, np.hypot(constants.TOLERANCE * largest, constants.FAINT_MEMORY))
        return {
            "the rewards' autocorrelation": float(
                lasting(left, self.memory.df, constants.MEMORY_PENALTY, near).max(initial=0)
            ),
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
    def value(self) -> float:
        """The measured immediate answer and the models' carry-over, drawn towards the lags the more they disagree."""
        (gap, noise), doubt = self._gap, self.disagreement**2 + self._lasting**2
        pull = max(doubt / (doubt + (constants.PULL_NOISE * noise) ** 2) if doubt else 0.0, constants.LEAST_PULL)
        return float(self.base.curve.effects.values[0] + self.expected.gain - self.expected.effects[0] + pull * gap)

    def error(self, scale: float = 1.0, fitted: float = 1.0) -> float:
        """On a log `scale` times as large, of which `fitted` times as many rows are fitted."""
        (gap, noise), expected, band = self._gap, self.expected, self.base.reach.band
        return math.hypot(
            max(
                constants.AUTO_OWN * self.own / math.sqrt(fitted), self.base.curve.effects.errors[0] / math.sqrt(scale)
            ),
            constants.AUTO_DISAGREEMENT * self.disagreement / math.sqrt(fitted),
            math.hypot(noise, constants.AUTO_GAP * gap) / math.sqrt(scale),
            self._lasting,
            constants.AUTO_UNCHECKED * (expected.slope - expected.effects[: band + 1].sum()) / math.sqrt(fitted),
        )
