"""Searching the policies on the observed state for the best long-run value, by the fitted models."""

import math
from functools import cache
from itertools import product

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.latent.ensemble import Ensemble

PENALTY = 1.0  # Errors of the gain over behavior that are taken off it.
_FEWEST_ROWS = 10  # An action with fewer rows in a state is not considered there.
_ENUMERATED, _FINALISTS = 256, 6


def best_policy(ensemble: Ensemble) -> Floats:
    """Probabilities by state and action: one action in each state, or behavior itself if none surely beats it."""
    observed = ensemble.observed
    states, actions = observed.behavior.shape
    counts = np.bincount(observed.states * actions + observed.actions, minlength=states * actions).reshape(states, -1)
    allowed = [np.flatnonzero(row >= min(_FEWEST_ROWS, row.max())).tolist() for row in counts]
    tried: dict[tuple[int, ...], float] = {}

    @cache
    def value(choice: tuple[int, ...]) -> float:
        tried[choice] = ensemble.value(np.eye(actions)[list(choice)])
        return tried[choice]

    if math.prod(map(len, allowed)) <= _ENUMERATED:
        for choice in product(*allowed):
            value(choice)
    else:  # From each constant policy, change one state's action at a time while that helps.
        for action in range(actions):
            choice, before = tuple(action if action in own else own[0] for own in allowed), None
            while choice != before:
                before = choice
                for state, own in enumerate(allowed):
                    choice = max(
                        [choice, *((*choice[:state], other, *choice[state + 1 :]) for other in own)], key=value
                    )
    behavior = observed.behavior / observed.behavior.sum(axis=1, keepdims=True)
    baseline, best, best_gain = ensemble.forecast(behavior, 1), behavior, 0.0
    for choice in sorted(tried, key=tried.__getitem__, reverse=True)[:_FINALISTS]:
        policy = np.eye(actions)[list(choice)]
        gain = ensemble.forecast(policy, 1) - baseline
        penalized = gain.value - PENALTY * math.hypot(ensemble.error(gain), ensemble.disagreement(gain))
        if penalized > best_gain:
            best, best_gain = policy, penalized
    return best  # type: ignore[no-any-return]
