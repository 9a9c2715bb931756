"""Base policies: planned on the true dynamics, or on those estimated from unshifted data."""

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints

_PATIENCE = 1 - 1e-5  # A discount this near 1 ranks paths as their lengths do, and keeps dead ends finite.


def plan(successors: Ints, chances: Floats, goals: Bools) -> Ints:
    """Value iteration on the chance-weighted time to a goal. Ties go to the lowest action, so a goal is stayed on."""
    value = goals.astype(np.float64)
    for _ in range(100_000):
        worth = np.einsum("sak,sak->sa", chances, value[successors])
        value, before = np.where(goals, 1.0, _PATIENCE * worth.max(axis=1)), value
        if np.abs(value - before).max() < 1e-11:
            break
    return (worth >= worth.max(axis=1, keepdims=True) - 1e-9).argmax(axis=1)  # type: ignore[no-any-return]


def learn(successors: Ints, chances: Floats, goals: Bools, steps: int, rng: np.random.Generator) -> Ints:
    """Plan on the frequencies in random steps. What the data never shows counts as worthless.

    Under random actions these worlds keep the uniform law over cells, so such steps are those of a long random walk.
    """
    pairs = successors.shape[0] * successors.shape[1]
    visits = rng.multinomial(steps, np.full(pairs, 1 / pairs)).reshape(successors.shape[:2])
    outcomes = rng.multinomial(visits, chances)
    seen_goals = np.zeros_like(goals)
    seen_goals[successors[outcomes > 0]] = True
    return plan(successors, outcomes / np.maximum(visits, 1)[..., None], goals & seen_goals)
