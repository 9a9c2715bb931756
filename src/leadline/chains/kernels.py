"""The compiled loop that walks a finite model."""

import numpy as np

from leadline.core.arrays import Floats, Ints
from leadline.core.compiled import compiled


@compiled
def walk(start: Floats, policy: Floats, transition: Floats, draws: Floats, states: Ints, actions: Ints) -> None:
    """Fill `states[unit, step]` and `actions[unit, step]`, from two uniform `draws` each. Laws are cumulative."""
    for unit in range(states.shape[0]):
        law = start
        for step in range(states.shape[1]):
            state = np.searchsorted(law, draws[unit, step, 0], side="right")
            action = np.searchsorted(policy[state], draws[unit, step, 1], side="right")
            states[unit, step], actions[unit, step] = state, action
            law = transition[action, state]
