"""Evidence that is sometimes wild, as a mixture likelihood.

A wild reading is taken to be one that some other shift of the family would have given. Its likelihood is then the mean
over the family, which needs neither units nor a range of values, and so suits any anchor. No reading counts for more
than the family's size over the rate of wild ones, however sharp it claims to be.
"""

import math
from functools import cached_property

import numpy as np

from leadline.core.arrays import Floats
from leadline.frames.shifts import FiniteShifts, Shifts

_DRAWS = 1024
_FAR = 12.5  # A reading that is 5 standard deviations from every shift is wild, and favours none of them.


class Wild:
    """A share `rate` of the evidence has nothing to do with the true shift."""

    def __init__(self, family: Shifts, rate: float) -> None:
        self._family, self.rate = family, rate
        # A sample may hold no shift near a sharp reading, so its mean is not trusted below one perfect fit in it.
        self._floor = _FAR if isinstance(family, FiniteShifts) else math.log(_DRAWS)

    @cached_property
    def crowd(self) -> Floats:
        """The shifts that stand for the family."""
        if isinstance(self._family, FiniteShifts):
            return self._family.members
        rng = np.random.default_rng(0)
        return np.array([self._family.draw(rng) for _ in range(_DRAWS)])

    def level(self, scores: Floats, peak: float | None) -> Floats:
        """A wild reading's log-likelihood, from the scores of the `crowd` along the last axis."""
        mean = np.logaddexp.reduce(scores, axis=-1, keepdims=True) - math.log(scores.shape[-1])
        if peak is not None:
            return np.maximum(mean, peak - self._floor)
        return mean if mean.max() > -np.inf else np.zeros_like(mean)

    def mixed(self, scores: Floats, level: Floats) -> Floats:
        return np.logaddexp(scores + math.log1p(-self.rate), level + math.log(self.rate))
