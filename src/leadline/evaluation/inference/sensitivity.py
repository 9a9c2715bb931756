"""How far the constants could go before the windows no longer settle a contrast's sign. No model is involved."""

import math

import numpy as np

from leadline.evaluation.inference.depth import deepest_for_blocks
from leadline.evaluation.inference.intervals import half_width, usable
from leadline.evaluation.inference.window_curves import Curve
from leadline.evaluation.results import Sensitivity
from leadline.evaluation.statistics.sample import Sample


def sensitivity(value: float | None, curve: Curve, sample: Sample, span: float, level: float) -> Sensitivity | None:
    """At depth k the sign stands while the bias bound, span · q · α^k, is under the interval's distance from 0.

    `span` is the reward range, times the number of policies that differ from behavior.
    """
    depths = np.flatnonzero(usable(curve) & (np.arange(len(curve.ess)) <= deepest_for_blocks(sample)))
    if not value or not span or not len(depths):
        return None
    half = half_width(curve.error[depths], curve.freedom[depths], np.zeros(len(depths)), level)
    room = np.minimum((math.copysign(1, value) * curve.value[depths] - half) / span, 1 - 1e-9)
    if room.max() <= 0:
        return None
    mixing_time = (-depths[room > 0] / np.log(room[room > 0])).max()
    return Sensitivity(float(mixing_time), float(1 / (1 - room.max())))
