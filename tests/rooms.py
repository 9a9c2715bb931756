"""A point with momentum in an L-shaped room."""

from functools import cache

import numpy as np

import leadline as ll

FREE = np.array([[1, 1, 1], [1, 1, 0], [1, 0, 0], [1, 0, 0]], dtype=bool)
SPACE, SHIFTS = ll.FreeSpace(FREE), ll.ContinuousOffsets([-2, -2], [2, 2])
CELLS = set(map(tuple, np.argwhere(FREE).tolist()))


def walk(rng, steps):
    """States and actions. Each action is random, and held for a while."""
    states, actions, velocity = [rng.permutation(np.argwhere(FREE))[0] + rng.uniform(-0.3, 0.3, 2)], [], np.zeros(2)
    for step in range(steps):
        actions.append(actions[-1] if step % 12 else rng.uniform(-1, 1, 2))
        velocity, state = 0.7 * velocity + 0.03 * actions[-1], states[-1].copy()
        for axis in range(2):
            state[axis] += velocity[axis]
            if tuple(np.rint(state).tolist()) not in CELLS:
                state[axis], velocity[axis] = states[-1][axis], 0
        states.append(state)
    return np.array(states), np.array(actions)


@cache
def offline():
    rng = np.random.default_rng(0)
    return tuple(map(list, zip(*(walk(rng, 100) for _ in range(150)), strict=True)))
