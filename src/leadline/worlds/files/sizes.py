"""Refusing a world that is too large, before its arrays are made."""

import math
from collections.abc import Sequence

from leadline.core import limits
from leadline.core.errors import InputError


def check_grid(shape: Sequence[int], source: object, remedy: str) -> None:
    """The box around the world, walls and gaps included."""
    if math.prod(shape) > limits.WORLD_GRID:
        sides = " × ".join(f"{side:,}" for side in shape)
        raise InputError(f"{source} spans {sides} cells; the limit is {limits.WORLD_GRID:,} in all.", remedy)


def check_states(count: int, noun: str, source: object, remedy: str) -> None:
    """The open cells, or the states."""
    if count > limits.WORLD_CELLS:
        raise InputError(f"{source} has {count:,} {noun}; the limit is {limits.WORLD_CELLS:,}.", remedy)


def check_outcomes(states: int, actions: int, outcomes: int, source: object) -> None:
    """The arrays of a `Dynamics`, which are as wide as the action with the most outcomes."""
    if states * actions * outcomes > limits.WORLD_OUTCOMES:
        raise InputError(
            f"{source} needs {states:,} states × {actions:,} actions × {outcomes:,} outcomes; "
            f"the limit is {limits.WORLD_OUTCOMES:,} in all.",
            "Merge states or actions, or drop the least likely outcomes of the actions that have the most.",
        )
