"""The long run by randomization alone: the first-order sum as far as it is needed, and what that leaves out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leadline.evaluation import constants
from leadline.evaluation.inference.curvature import Curvature
from leadline.evaluation.inference.lag_curves import LagCurve
from leadline.evaluation.inference.reach import Reach, averaged, counted_in
from leadline.evaluation.inference.window_curves import Curve
from leadline.evaluation.statistics.lag_sums import WINDOW_DEPTH

_RECENT = 4  # Windows that zigzag over so many depths follow a cycle, and may stop anywhere in it.


@dataclass(frozen=True, eq=False)
class LongRun:
    """`carried` is the carry-over that a value function has already moved into the curve's first step."""

    curve: LagCurve
    reach: Reach
    carried: float | None = None

    @property
    def lags(self) -> int:
        return int(self.curve.lags[self.reach.band])

    @property
    def first_order(self) -> tuple[float, float]:
        """The sum through `lags`, and its standard error."""
        return self.curve.through(self.reach.band)

    @cached_property
    def curvature(self) -> Curvature:
        return Curvature(self.curve, self.reach, self.carried or 0.0)

    @cached_property
    def whole(self) -> tuple[float, float]:
        """With the curvature, and the doubt about how many lags are needed, in both the value and the error."""
        effects = self.curve.effects
        value, error = averaged(effects, self.reach.needed)
        reach, last = self.reach, float(effects.values[self.reach.band])
        beyond = constants.BEYOND * math.hypot(last, effects.errors[-1]) * reach.is_outlasted
        if reach.band >= 2:  # An effect that is seen in the band before the last has not quite faded after it.
            fading = constants.TAIL * reach.effects[reach.band - 2] * abs(last + effects.values[reach.band - 1])
            beyond = max(beyond, min(fading, math.hypot(last, effects.errors[reach.band])))
        return value + self.curvature.value, math.hypot(error, self.curvature.error, beyond)

    def with_window(self, windows: Curve, deepest: int) -> tuple[float, float]:
        """The best exact window up to `deepest`, plus the first order of the lags past it; and its error.

        On a large log that leaves less to the allowance than `whole` does. Only depths that end a band are tried.
        """
        curve, weights, best = self.curve, counted_in(self.reach.needed), (math.nan, math.inf)
        for band in np.flatnonzero((curve.lags > WINDOW_DEPTH) & (curve.lags <= deepest)).tolist():
            depth = curve.lags[band]
            tail, noise = curve.effects.total(weights * (curve.lags > depth))
            zigzag = np.abs(np.diff(windows.value[depth - _RECENT : depth + 1], 2)).max() / 2
            unseen = constants.TAIL_ORDERS * min(curve.distance, constants.FARTHEST) * tail
            if (error := math.hypot(windows.error[depth], noise, zigzag, unseen)) < best[1]:
                best = float(windows.value[depth] + tail), error
        return best

    def error_with(self, scale: float, fewest: float, longest: int) -> float:
        """The error of `whole` on a log `scale` times as large, whose lags must lie between `fewest` and `longest`.

        Its sum goes further, since it shows fainter effects. The allowance for curvature shrinks only so far.
        """
        lags, seen = self.curve.lags, max(self.reach.effect_band, self.reach.memory_band)
        needed = lags[min(seen + 1, len(lags) - 1)] * scale**constants.REACH_POWER if seen else 0
        # The floor falls on the grid of lags, which is on average this far below it.
        floor = max(fewest / math.sqrt(2), min(fewest, constants.FEWEST_LAGS))
        far = min(max(needed, floor), longest)
        variances = np.maximum.accumulate([self.curve.through(band)[1] ** 2 for band in range(len(lags))])
        further = np.interp(far, lags, variances) * max((far + 1) / (lags[-1] + 1), 1)
        growth = further / now if (now := variances[self.reach.band]) else 1.0
        noise = max(self.whole[1] ** 2 - self.curvature.allowance() ** 2, self.first_order[1] ** 2)
        return math.sqrt(noise * growth / scale + self.curvature.allowance(scale) ** 2)
