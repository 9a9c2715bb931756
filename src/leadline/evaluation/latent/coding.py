"""A log as the small whole numbers that the model takes."""

from dataclasses import dataclass, replace

import numpy as np

from leadline.core.arrays import Floats, Ints, frozen

BINS = 8


@dataclass(frozen=True, eq=False)
class Coded:
    """`shape` counts observed states, actions and reward bins.

    `emissions` is each row's flat index into (x, a, b), or one past the end if its reward is missing; `moves` is that
    into (x, a, x'). A reward is the `bin_means` entry of its cell plus its residual. The shares are smoothed
    frequencies of b and of x', given x and a.
    """

    shape: tuple[int, int, int]
    run_edges: Ints
    states: Ints
    emissions: Ints
    moves: Ints
    residuals: Floats
    bin_means: Floats
    bin_shares: Floats
    next_shares: Floats

    def head(self, rows: int) -> "Coded":
        """The first rows, coded as the whole is."""
        edges = frozen(np.append(self.run_edges[self.run_edges < rows], rows))
        return replace(
            self, run_edges=edges, states=self.states[:rows], emissions=self.emissions[:rows], moves=self.moves[:rows]
        )


def coded(states: Ints, actions: Ints, rewards: Floats, run_edges: Ints, shape: tuple[int, int]) -> Coded:
    """Rewards with few values keep them. Others are cut at their quantiles, so that no law is assumed for them."""
    present = ~np.isnan(rewards)
    values = np.unique(rewards[present])
    if len(values) > BINS:
        values = np.unique(np.quantile(rewards[present], np.arange(1, BINS + 1) / BINS, method="inverted_cdf"))
    bins, cells = np.searchsorted(values, rewards), states.astype(np.int64) * shape[1] + actions
    size = shape[0] * shape[1] * len(values)
    emissions = np.where(present, cells * len(values) + bins, size)
    counts, sums = (
        np.bincount(emissions[present], weights, size).reshape(*shape, -1) for weights in (None, rewards[present])
    )
    overall = sums.sum(axis=(0, 1)) / counts.sum(axis=(0, 1))
    bin_means = np.where(counts > 0, sums / np.maximum(counts, 1), overall)
    residuals = np.where(present, rewards - np.append(bin_means, 0)[emissions], 0)
    moves = cells * shape[0] + np.roll(states, -1)
    follows = np.delete(moves, run_edges[1:] - 1)
    next_counts = np.bincount(follows, minlength=shape[0] ** 2 * shape[1]).reshape(*shape, -1)
    return Coded(
        (*shape, len(values)),
        frozen(run_edges.astype(np.int64)),
        frozen(states.astype(np.int32)),
        frozen(emissions.astype(np.int32)),
        frozen(moves.astype(np.int32)),
        residuals,
        bin_means,
        _shares(counts, counts.sum(axis=(0, 1))),
        _shares(next_counts, np.bincount(states, minlength=shape[0])),
    )


def _shares(counts: Ints, overall: Ints) -> Floats:
    smoothed = counts + overall / overall.sum()
    return smoothed / smoothed.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]
