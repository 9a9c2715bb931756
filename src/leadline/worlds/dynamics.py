"""This module holds a finite Markov decision process (MDP) as arrays, and builds the MDP of walking on a grid.

The transition kernel T(s' | s, a) is sparse, so each state and action has a short list of outcomes instead of a row
over all states. The lists are padded to one length, which lets NumPy and compiled code index them as `[state, action,
outcome]`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leadline.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Cells:
    """The grid cells that the states occupy.

    Attributes:
        coordinates: Row s has the integer coordinates of state s.
        shape: The size of the grid along each axis, walls included.
        wraps: Whether opposite edges of the grid are joined, as on a torus.
    """

    coordinates: Ints
    shape: tuple[int, ...]
    wraps: bool = False

    @cached_property
    def grid(self) -> Ints:
        """The state in each cell of the grid, or −1."""
        grid = np.full(self.shape, -1)
        grid[tuple(self.coordinates.T)] = np.arange(len(self.coordinates))
        return grid

    def states_of(self, points: ArrayLike) -> Ints:
        """The state at each point, or −1 if there is none."""
        given = np.asarray(points)
        cells = np.rint(np.nan_to_num(given, nan=-1).clip(-1, self.shape)).astype(np.intp)
        inside = ((np.abs(given - cells) < 1e-6) & (cells >= 0) & (cells < self.shape)).all(axis=-1)
        return np.where(inside, self.grid[tuple(np.moveaxis(cells % self.shape, -1, 0))], -1)

    def nearest(self, points: ArrayLike) -> Ints:
        """The state nearest to each point."""
        cells = np.rint(np.nan_to_num(np.asarray(points, dtype=np.float64)).clip(-1e9, 1e9)).astype(np.intp)
        cells = cells % self.shape if self.wraps else cells.clip(0, np.subtract(self.shape, 1))
        return self._filled[tuple(np.moveaxis(cells, -1, 0))]  # type: ignore[no-any-return]

    @cached_property
    def _filled(self) -> Ints:
        if self.grid.min() >= 0:
            return self.grid
        from scipy.ndimage import distance_transform_cdt

        source = distance_transform_cdt(self.grid < 0, "taxicab", return_distances=False, return_indices=True)
        return self.grid[tuple(source)]  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Dynamics:
    """A finite MDP. All arrays but `start` are indexed `[state, action, outcome]`.

    Outcomes may repeat, and those that only pad a row have probability 0.

    Attributes:
        successors: The state that the outcome leads to.
        probabilities: The outcome's probability.
        rewards: The reward that it pays.
        ends: Whether it terminates the episode.
        start: The distribution of an episode's first state.
    """

    successors: Ints
    probabilities: Floats
    rewards: Floats
    ends: Bools
    start: Floats

    @property
    def actions(self) -> int:
        return int(self.successors.shape[1])

    @cached_property
    def mean_rewards(self) -> Floats:
        return (self.probabilities * self.rewards).sum(axis=2)  # type: ignore[no-any-return]

    @cached_property
    def regions(self) -> Ints:
        """Each state's connected component."""
        return components(self.successors)

    def onward(self, discounts: Floats | float) -> Any:
        """The sparse matrix that maps state values V to γ Σ T(s' | s, a) V(s'), summed over non-terminal outcomes.

        Its rows go by action and then by state, so that a maximum over actions runs over contiguous blocks.
        """
        from scipy.sparse import csr_array

        weights = (self.probabilities * ~self.ends * discounts).swapaxes(0, 1)
        edges = np.arange(0, weights.size + 1, weights.shape[2])
        entries = weights.ravel(), self.successors.swapaxes(0, 1).ravel(), edges
        return csr_array(entries, shape=(len(edges) - 1, len(self.start)))

    def reachable(self, starts: Bools) -> Bools:
        """The states that some policy can reach from `starts` without terminating the episode."""
        from scipy.sparse.csgraph import dijkstra

        continues = (self.probabilities > 0) & ~self.ends
        graph = _graph(np.where(continues, self.successors, np.arange(len(starts))[:, None, None]))
        distances: Floats = dijkstra(graph, indices=np.flatnonzero(starts), unweighted=True, min_only=True)
        return np.isfinite(distances)

    def likeliest(self, by_outcome: Ints) -> Ints:
        """For each state and action, the entry of its likeliest outcome."""
        return np.take_along_axis(by_outcome, self.probabilities.argmax(axis=2)[..., None], axis=2)[..., 0]

    @cached_property
    def idle(self) -> int | None:
        """The first action that is meant to stay, in every state."""
        stays = (self.likeliest(self.successors) == np.arange(len(self.start))[:, None]).all(axis=0)
        return int(stays.argmax()) if stays.any() else None


def grid_moves(cells: Cells) -> Ints:
    """Where each action leads. Action 0 stays, 1 and 2 go up and down the first axis, and so on. Walls stop a move."""
    axes = np.eye(len(cells.shape), dtype=int)
    steps = np.array([0 * axes[0], *(sign * axis for axis in axes for sign in (1, -1))])
    targets = cells.coordinates[:, None] + steps
    moves = cells.states_of(targets % cells.shape if cells.wraps else targets)
    return np.where(moves < 0, np.arange(len(moves))[:, None], moves)


def grid_dynamics(moves: Ints, goal: int, slip: float, start: Floats, *, end_at_goal: bool) -> Dynamics:
    """The MDP of walking to a goal, which pays 1 for each step that ends on it.

    With probability `slip`, a uniformly random action replaces the chosen one.
    """
    actions = moves.shape[1]
    slips = np.repeat(moves[:, None, :], actions, axis=1)[..., : actions if slip else 0]
    successors = np.concatenate([moves[..., None], slips], axis=2)
    probabilities = np.broadcast_to([1 - slip] + [slip / actions] * slips.shape[2], successors.shape)
    arrives = successors == goal
    return Dynamics(successors, probabilities, arrives.astype(np.float64), arrives & end_at_goal, start)


def components(moves: Ints) -> Ints:
    """Each state's connected component, in the undirected graph that joins s to every entry of `moves[s]`."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(_graph(moves), directed=False)[1]


def _graph(moves: Ints) -> Any:
    """The sparse adjacency matrix with an edge from each state s to every entry of `moves[s]`."""
    from scipy.sparse import csr_array

    sources = np.repeat(np.arange(len(moves)), moves[0].size)
    return csr_array((np.ones(moves.size, bool), (sources, moves.ravel())), shape=(len(moves),) * 2)
