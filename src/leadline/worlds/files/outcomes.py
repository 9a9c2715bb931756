"""From a list of outcomes to the arrays of a `Dynamics`: what tables, models and environments share."""

from dataclasses import dataclass

import numpy as np

from leadline.core.arrays import Bools, Floats, Ints, first_true
from leadline.worlds.dynamics import Cells, Dynamics
from leadline.worlds.files.sizes import check_outcomes

_ROUNDING = 0.0005  # What a probability with three decimals may be off by.
_MOST_ROUNDING = 0.01


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Entry i says: in `states[i]`, `actions[i]` leads to `successors[i]` with probability `chances[i]`."""

    states: Ints
    actions: Ints
    successors: Ints
    chances: Floats
    rewards: Floats
    ends: Bools

    def first_improper(self) -> tuple[int, float] | None:
        """The first entry whose state and action have probabilities that do not sum to 1, and their sum."""
        pairs = self.states * (int(self.actions.max()) + 1) + self.actions
        _, pairs, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        totals = np.bincount(pairs, self.chances)
        wrong = np.abs(totals - 1) > np.minimum(counts * _ROUNDING, _MOST_ROUNDING) + 1e-9
        entry = first_true(wrong[pairs])
        return None if entry is None else (entry, float(totals[pairs[entry]]))

    def dynamics(self, start: Floats, source: object) -> Dynamics:
        """Equal outcomes are merged, and sums made exactly 1. A state without entries stays, ends and pays nothing."""
        states, actions = len(start), int(self.actions.max()) + 1
        keys = [self.ends, self.rewards, self.successors, self.states * actions + self.actions]
        order = np.lexsort(keys)
        order = order[self.chances[order] > 0]
        heads = np.flatnonzero(np.r_[True, np.any([key[order[1:]] != key[order[:-1]] for key in keys], axis=0)])
        kept = order[heads]
        pairs = keys[-1][kept]
        slots = np.arange(len(kept)) - np.searchsorted(pairs, pairs)
        shape = (states, actions, int(slots.max()) + 1)
        check_outcomes(*shape, source)

        successors = np.broadcast_to(np.arange(states)[:, None, None], shape).copy()
        chances, rewards, ends = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
        at = (self.states[kept], self.actions[kept], slots)
        successors[at], rewards[at], ends[at] = self.successors[kept], self.rewards[kept], self.ends[kept]
        chances[at] = np.add.reduceat(self.chances[order], heads)
        absorbing = ~chances.any(axis=2)
        chances[absorbing, 0], ends[absorbing, 0] = 1, True
        start = start / start.max()
        return Dynamics(successors, chances / chances.sum(axis=2, keepdims=True), rewards, ends, start / start.sum())


def in_a_row(states: int) -> Cells:
    """The places of states that have no coordinates."""
    return Cells(np.arange(states)[:, None], (states,))
