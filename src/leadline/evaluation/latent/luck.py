"""How much of a window estimate is owed to the actions that the randomization happened to draw.

At each row of a window a model expects some last reward, from the rows so far. Let Q be that once the action is known,
and V its mean over the target's actions. Then ratio · Q − V has mean 0 whether or not the model is right, because the
action was drawn with known probabilities. Taking these terms off leaves the estimate's mean as it was, and removes the
noise that they share with it. This is Jiang and Li's (2016) doubly robust estimator, with a belief for the state.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats
from leadline.evaluation.latent.states import Observed


class Expectations(NamedTuple):
    """A model's `reward[x, a, h]` and `move[x, a, x', h, h']`, and each row's `belief` in h before its action."""

    reward: Floats
    move: Floats
    belief: Floats


@dataclass(frozen=True, eq=False)
class Luck:
    """`amount` is what the draws added to the estimate from so many `windows`.

    `before` and `after` are each cluster's share of the estimate's error, with that luck and without it.
    """

    amount: float
    before: Floats
    after: Floats
    windows: int

    def __sub__(self, other: Luck) -> Luck:
        return Luck(self.amount - other.amount, self.before - other.before, self.after - other.after, self.windows)

    def among(self, windows: int) -> tuple[float, float]:
        """For an estimate from `windows` that include these: the luck in it, and the share of its variance left."""
        share, before = self.windows / windows, float(self.before @ self.before)
        left = float(self.after @ self.after) / before if before else 1.0
        return share * self.amount, 1 - share * (1 - left)


def luck_of(observed: Observed, model: Expectations, policy: Floats, ratios: Floats, depth: int) -> Luck | None:
    """None if the rows hold no window of this depth."""
    runs = np.repeat(np.arange(len(observed.run_edges) - 1), np.diff(observed.run_edges))
    complete = runs[: max(len(runs) - depth, 0)] == runs[depth:]
    rewards, clusters = observed.rewards[depth:][complete], observed.clusters[depth:][complete]
    present = ~np.isnan(rewards)
    weights = ratios
    for step in range(1, depth + 1):
        weights = ratios[:-step] * weights[1:]
    weights, rewards = weights[complete] * present, np.where(present, rewards, 0)
    if not (total := weights.sum()) > 0:
        return None
    value = weights @ rewards / total
    # A window without a reward keeps its terms too, since the actions may be why the reward is missing.
    drawn = _drawn(observed, model._replace(reward=model.reward - value), policy, ratios, depth)[complete]
    drawn *= present.mean()
    amount, before = float(drawn.sum() / total), weights * (rewards - value)
    shares = np.stack([np.bincount(clusters, rows) for rows in (before, before - drawn + amount * weights)]) / total
    return Luck(amount, shares[0], shares[1], int(present.sum()))


def _drawn(observed: Observed, model: Expectations, policy: Floats, ratios: Floats, depth: int) -> Floats:
    """For the window that starts at each row, the sum of its terms, each weighted by the ratios before it."""
    states, cells = observed.states, observed.states * policy.shape[1] + observed.actions
    known, total = model.reward, np.zeros(len(ratios) + 1)
    for _ in range(depth + 1):
        mean = np.einsum("xa,xah->xh", policy, known)
        q = np.einsum("th,th->t", model.belief, known.reshape(-1, mean.shape[1]).take(cells, axis=0))
        v = np.einsum("th,th->t", model.belief, mean.take(states, axis=0))
        rows = len(total) - 1
        total = ratios[:rows] * (q[:rows] + total[1:]) - v[:rows]
        known = np.einsum("xayij,yj->xai", model.move, mean)
    return total
