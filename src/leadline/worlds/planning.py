"""Base policies: planned on the true dynamics, or on those estimated from unshifted data."""

from dataclasses import replace

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.worlds.dynamics import Dynamics

_PATIENCE = 1 - 1e-5  # A discount this near 1 ranks paths as their lengths do, and keeps dead ends finite.
_DISCOUNT = 0.99


def worth(dynamics: Dynamics, *, to_goal: bool) -> Floats:
    """Each action's optimal value, by value iteration. `to_goal` counts the first reward alone, and seeks it soon."""
    onward = dynamics.onward(_PATIENCE * (dynamics.rewards == 0) if to_goal else _DISCOUNT)
    paid, value = dynamics.mean_rewards.T, np.zeros(len(dynamics.start))
    for _ in range(100_000):
        by_action = paid + (onward @ value).reshape(paid.shape)
        value, before = by_action.max(axis=0), value
        if np.abs(value - before).max() <= 1e-11 * np.abs(value).max():
            break
    return by_action.T  # type: ignore[no-any-return]


def greedy(worths: Floats) -> Ints:
    """Ties go to the lowest action, so a goal is stayed on."""
    return (worths >= worths.max(axis=1, keepdims=True) - 1e-9 * np.abs(worths).max()).argmax(axis=1)  # type: ignore[no-any-return]


def estimated(dynamics: Dynamics, steps: int, rng: np.random.Generator) -> Dynamics:
    """The frequencies in steps from random states with random actions. What the data never shows is worthless."""
    shape = dynamics.chances.shape[:2]
    visits = rng.multinomial(steps, np.full(shape[0] * shape[1], 1 / (shape[0] * shape[1]))).reshape(shape)
    return replace(dynamics, chances=rng.multinomial(visits, dynamics.chances) / np.maximum(visits, 1)[..., None])
