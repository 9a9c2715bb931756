"""The model's tables, and its likelihood on a coded log.

With observed state x, hidden state h, action a and reward bin b, the model is a product of four conditional laws:

    P(h | x) at a run's start,    P(b | x, a, h),    P(h' | x, a, h),    P(x' | x, a, h, h').

A `Structure` says how many hidden states there are, and which conditions are dropped so that data is shared. All four
laws live in one flat vector of probabilities, cut into `groups` that each sum to 1, so that EM and the error's linear
algebra need not know about the tables' shapes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Floats, Ints, frozen
from leadline.evaluation.latent.coding import Coded

PRIOR = 1.0  # Each conditional law gets this many imaginary rows, spread as the log's own frequencies.


@dataclass(frozen=True)
class Structure:
    """`types` kinds of unit that never change, each with `levels` hidden states that do.

    Unless it is `coupled`, the hidden state moves alike in every observed state, and x' does not depend on h given h'.
    """

    levels: int
    types: int = 1
    coupled: bool = False

    @property
    def hidden(self) -> int:
        return self.levels * self.types


class Tables(NamedTuple):
    """`first[x, h]`, `emit[x, a, b, h]` and `move[x, a, x', h, h']`: probabilities, counts or derivatives."""

    first: Floats
    emit: Floats
    move: Floats


class Pass(NamedTuple):
    """One forward–backward pass: the expected `counts` of each parameter, and by row `posterior` and `log_scale`."""

    counts: Floats
    posterior: Floats
    log_scale: Floats


class Likelihood:
    """A structure on a coded log."""

    def __init__(self, log: Coded, structure: Structure) -> None:
        self.log, self.structure = log, structure
        (states, actions, bins), hidden = log.shape, structure.hidden
        own = states if structure.coupled else 1
        kind = np.arange(hidden) // structure.levels
        same_type = (kind[:, None] == kind) / structure.levels
        # Each law's prior, in the axes of its table, and the axis over which it sums to 1.
        laws = (
            (np.full((1, hidden), 1 / hidden), 1),
            (np.broadcast_to(log.bin_shares[..., None], (states, actions, bins, hidden)), 2),
            (np.broadcast_to(same_type, (own, actions, 1, hidden, hidden)), 4),
            (
                np.broadcast_to(
                    log.next_shares[..., None, None],
                    (states, actions, states, hidden if structure.coupled else 1, hidden),
                ),
                2,
            ),
        )
        self.shapes = [prior.shape for prior, _ in laws]
        self.prior = PRIOR * np.concatenate([prior.ravel() for prior, _ in laws])
        self._edges = np.cumsum([0, *(prior.size for prior, _ in laws)])
        groups, used = [], 0
        for prior, axis in laws:
            count = prior.size // prior.shape[axis]
            labels = used + np.arange(count).reshape(*prior.shape[:axis], 1, *prior.shape[axis + 1 :])
            groups.append(np.broadcast_to(labels, prior.shape).ravel())
            used += count
        self.groups: Ints = np.concatenate(groups)

    def laws(self, flat: Floats) -> list[Floats]:
        """Views of the four laws."""
        return [
            flat[start:stop].reshape(shape)
            for start, stop, shape in zip(self._edges, self._edges[1:], self.shapes, strict=False)
        ]

    def totals(self, flat: Floats) -> Floats:
        """For each parameter, the sum over its group."""
        return np.bincount(self.groups, flat)[self.groups]  # type: ignore[return-value]

    def normalized(self, flat: Floats) -> Floats:
        return flat / self.totals(flat)

    def tables(self, parameters: Floats) -> Tables:
        first, emit, hidden_move, seen_move = self.laws(parameters)
        return Tables(np.broadcast_to(first, (self.log.shape[0], first.shape[1])), emit, hidden_move * seen_move)

    def gathered(self, counts: Tables) -> Floats:
        """Counts over the full tables, summed into the parameters that those entries share."""
        parts = [
            table.sum(axis=tuple(axis for axis, size in enumerate(shape) if size == 1)).ravel()
            for table, shape in zip((counts.first, counts.emit, counts.move, counts.move), self.shapes, strict=True)
        ]
        return np.concatenate(parts)

    def run(self, parameters: Floats) -> Pass:
        from leadline.evaluation.latent.kernels import forward_backward

        log, hidden = self.log, self.structure.hidden
        first, emit, move = self.tables(parameters)
        emits = np.concatenate([emit.reshape(-1, hidden), np.ones((1, hidden))])  # The last is for a missing reward.
        flat = frozen(first), frozen(emits), frozen(move.reshape(-1, hidden, hidden))
        counts = [np.zeros(table.shape) for table in flat]
        posterior, scale = np.empty((len(log.states), hidden)), np.empty(len(log.states))
        forward_backward(
            (0,) * hidden, log.run_edges, log.states, log.emissions, log.moves, *flat, posterior, scale, *counts
        )
        tables = Tables(counts[0], counts[1][:-1].reshape(emit.shape), counts[2].reshape(move.shape) * move)
        return Pass(self.gathered(tables), posterior, np.log(scale, out=scale))
