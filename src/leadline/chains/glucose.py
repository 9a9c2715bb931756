"""Blood glucose under insulin, adapted from Hu and Wager's second simulation. Its state is continuous."""

from collections.abc import Iterator

import numpy as np

from leadline.chains.model import numbered
from leadline.core.arrays import Floats, Ints

WARM_UP = 50
_STATE_EDGES = np.array([80, 100, 125, 150, 180])
_SCORE_EDGES, _SCORES = np.array([70, 80, 120, 150]), np.array([-3.0, -1.0, 0.0, -1.0, -2.0])


class Glucose:
    """The log shows the glucose level in six bins. A unit's baseline, last meal and last dose are hidden."""

    name = "glucose"
    shape = (6, 2)
    names = numbered(*shape)
    behavior = np.tile([0.7, 0.3], (6, 1))
    target = np.repeat([[1.0, 0.0], [0.0, 1.0]], 3, axis=0)

    def run(self, policies: list[Floats], units: int, rng: np.random.Generator) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Each step's observed states, actions and rewards, for fresh units that follow one policy a step."""
        baseline = rng.normal(0, 10, units)
        level, last_intake, last_dose = 100 + baseline, np.zeros(units), np.zeros(units, dtype=np.int64)

        def sometimes(chance: float, mean: float, deviation: float) -> Floats:
            return (rng.random(units) < chance) * rng.normal(mean, deviation, units)

        for policy in policies:
            state = np.searchsorted(_STATE_EDGES, level, side="right")
            dose = (rng.random(units) < policy[state, 1]).astype(np.int64)
            intake = 0.1 * sometimes(0.2, 78, 10) - 0.01 * (sometimes(0.2, 819, 10) + sometimes(0.4, 31, 5))
            drift = 10 + 0.9 * (level - baseline) + baseline + intake + last_intake - 2 * dose - 4 * last_dose
            level = np.clip(drift + rng.normal(0, 5, units), 50, 250)
            last_intake, last_dose = intake, dose
            yield state, dose, _SCORES[np.searchsorted(_SCORE_EDGES, level, side="right")]
