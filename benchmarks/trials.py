"""Models and the baseline that the accuracy benchmarks share."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

import leadline as ll

SIZES = {"two-types": (300, 100), "glucose": (240, 100)}  # Rows for each unit, and units. The others have 10,000 and 1.


def random_model(
    rng: np.random.Generator, stickiness: float, actions: int, boldness: float = 1, seen: int | None = None
) -> dict[str, Any]:
    """A state stays put with probability `stickiness`. The target is `boldness` of the way to a deterministic one."""
    seen, hidden = seen or rng.integers(1, 4), rng.integers(2, 5)
    states = seen * hidden
    behavior = rng.dirichlet(np.full(actions, 12), seen)
    moves = rng.dirichlet(np.full(states, 0.3), (actions, states))
    return {
        "transition": (1 - stickiness) * moves + stickiness * np.eye(states),
        "reward_mean": rng.uniform(-0.6, 0.6, (states, 1)) + rng.uniform(-0.2, 0.2, (states, actions)),
        "reward_noise": {"kind": "normal", "sd": 0.3},
        "observed": np.arange(states) // hidden,
        "behavior": behavior,
        "target": boldness * np.eye(actions)[rng.integers(0, actions, seen)] + (1 - boldness) * behavior,
    }


def recipe(result: ll.Evaluation) -> tuple[float, float, int]:
    """The fixed deep window's estimate, half-width and depth: the deepest depth up to 14 with ess ≥ 25."""
    row = [row for row in result.by_depth[:15] if row.ess >= 25][-1]
    return row.normalized, row.se * stdtrit(min(39, row.ess / 3), 0.975), row.depth
