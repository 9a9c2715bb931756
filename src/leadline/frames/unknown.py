"""A noise or a confusion rate of which only a range is known."""

import math
from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Floats
from leadline.core.checks import real_number

_NOISE_RATIO, _MOST_NOISES = 1.15, 48
_RATES = 21


@dataclass(frozen=True)
class Unknown:
    """In place of an anchor's `noise` or `confusion`: it lies from `low` to `high`, and the localizer learns it."""

    low: float
    high: float

    def __post_init__(self) -> None:
        real_number(self.high, "The range's high end", above=real_number(self.low, "The range's low end", least=0))

    def noises(self) -> Floats:
        """The standard deviations that are tried, in equal ratios."""
        real_number(self.low, "The lowest noise", least=1e-9, hint="Noise is tried in equal ratios, so not from 0.")
        count = math.ceil(math.log(self.high / self.low, _NOISE_RATIO)) + 1
        return np.geomspace(self.low, self.high, min(count, _MOST_NOISES))

    def rates(self) -> Floats:
        """The confusion rates that are tried, in equal steps."""
        return np.linspace(self.low, real_number(self.high, "The highest confusion rate", below=1), _RATES)
