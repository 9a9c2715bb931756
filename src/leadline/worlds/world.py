"""Grids that wrap around and look the same from many places: the torus and the tiled maze."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leadline.core import limits
from leadline.core.arrays import Bools, Floats, Ints
from leadline.core.checks import Seed, generator, real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.frames.evidence import Transition
from leadline.frames.shifts import Offsets
from leadline.worlds import planning

MOTIF = ("##.##", "#...#", "..#..", "#.#.#", "#...#")


class World:
    """A grid that wraps around, with one goal that pays 1 for each step that ends on it. `make_world` makes one.

    A state is a cell's coordinates (x, y, …): its column and row, from 0 at the top left. Action 0 stays. Actions 1 and
    2 go up and down the first axis, 3 and 4 the second, and so on. A move into a wall stays. With probability `slip`
    a random action is taken instead. An episode starts in any open cell alike.

    Attributes:
        cells: The open cells, one in each row. A policy table has its rows in this order.
        shifts: The offsets under which the walls look the same.
    """

    def __init__(self, name: str, open_cells: Bools, shifts: Offsets, goal: Sequence[int], slip: float) -> None:
        self.name, self.shape, self.shifts, self.slip = name, open_cells.shape, shifts, slip
        self.cells: Ints = np.argwhere(open_cells)
        self._states = np.full(self.shape, -1)
        self._states[open_cells] = np.arange(len(self.cells))
        self.goal = tuple(self.cells[self.state_of(goal, "The goal")].tolist())
        steps = [
            np.zeros(len(self.shape), int),
            *(sign * axis for axis in np.eye(len(self.shape), dtype=int) for sign in (1, -1)),
        ]
        moves = np.column_stack([self.states_of((self.cells + step) % self.shape) for step in steps])
        moves = np.where(moves < 0, np.arange(len(moves))[:, None], moves)
        self.actions = len(steps)
        slips = np.repeat(moves[:, None, :], self.actions, axis=1)[..., : self.actions if slip else 0]
        # Action a in state s leads to successors[s, a, k] with probability chances[s, a, k].
        self.successors: Ints = np.concatenate([moves[..., None], slips], axis=2)
        self.chances: Floats = np.broadcast_to(
            [1 - slip] + [slip / self.actions] * slips.shape[2], self.successors.shape
        )
        self.rewards: Floats = (self.cells == self.goal).all(axis=1).astype(np.float64)

    def __repr__(self) -> str:
        return f"<World {self.name}: {len(self.cells):,} cells, {len(self.shifts):,} shifts, goal {self.goal}>"

    @property
    def axes(self) -> tuple[str, ...]:
        """What a table calls the coordinates."""
        return tuple("xyz"[axis] if axis < 3 else f"x{axis + 1}" for axis in range(len(self.shape)))

    def states_of(self, points: ArrayLike) -> Ints:
        """Each point's row in `cells`, or −1 if it is not an open cell."""
        given = np.asarray(points)
        cells = np.rint(np.nan_to_num(given, nan=-1).clip(-1, self.shape)).astype(np.intp)
        inside = ((np.abs(given - cells) < 1e-6) & (cells >= 0) & (cells < self.shape)).all(axis=-1)
        return np.where(inside, self._states[tuple(np.moveaxis(cells % self.shape, -1, 0))], -1)

    def state_of(self, point: ArrayLike, name: str = "The state") -> int:
        """One point's row in `cells`."""
        given = np.ravel(point)
        if len(given) != len(self.shape) or given.dtype.kind not in "iuf" or (state := int(self.states_of(given))) < 0:
            remedy = (
                f"Give {', '.join(self.axes)}, from 0 and below {', '.join(map(str, self.shape))}, and not in a wall."
            )
            raise InputError(f"{name} {given.tolist()} is not an open cell of {self.name}.", remedy)
        return state

    def next_state(self, state: int, action: int, rng: np.random.Generator) -> int:
        """One step. A world that does not slip takes no draw."""
        outcome = (
            np.searchsorted(np.cumsum(self.chances[state, action])[:-1], rng.random(), "right") if self.slip else 0
        )
        return int(self.successors[state, action, outcome])

    @cached_property
    def transition(self) -> Transition:
        """The world's dynamics, as evidence for a `Localizer`."""
        return Transition(self._log_chances)

    def _log_chances(self, states: Floats, actions: Any, next_states: Floats) -> Floats:
        here, there = self.states_of(states), self.states_of(next_states)
        chance = (self.chances[here, actions] * (self.successors[here, actions] == there[:, None])).sum(axis=1)
        with np.errstate(divide="ignore"):
            return np.log(np.where(here < 0, 0, chance))

    def planned_policy(self) -> TablePolicy:
        """The policy that reaches the goal in the fewest steps on average."""
        return TablePolicy(self, planning.plan(self.successors, self.chances, self.rewards > 0))

    def learned_policy(self, steps: int | None = None, rng: Seed = 0) -> TablePolicy:
        """A policy learned offline, from `steps` unshifted random steps: by default 20 for each cell and action."""
        steps = 20 * len(self.cells) * self.actions if steps is None else whole_number(steps, "steps", 1)
        return TablePolicy(self, planning.learn(self.successors, self.chances, self.rewards > 0, steps, generator(rng)))


class TablePolicy:
    """A function from a state to its action. `actions` has one for each row of the world's `cells`."""

    def __init__(self, world: World, actions: Ints) -> None:
        self._world, self.actions = world, actions

    def __call__(self, state: ArrayLike) -> int:
        return int(self.actions[self._world.state_of(state)])


def make_world(name: str, *, goal: Sequence[int] | None = None, slip: float = 0.0) -> World:
    """A built-in world.

    Args:
        name: `"torus:16x16"`, in any number of dimensions, or `"maze:4x4"`, in tiles of a 5 × 5 motif.
        goal: The goal's coordinates. By default the torus's middle, or (6, 8) in a maze of at least 2 × 2 tiles.
        slip: The probability that a step takes a random action instead.
    """
    parts = re.fullmatch(r"(torus|maze):(\d{1,9}(?:[x×]\d{1,9}){0,11})", str(name).strip().lower())
    sizes = [int(size) for size in re.findall(r"\d+", parts[2])] if parts else []
    if not parts or 0 in sizes or (parts[1] == "maze" and len(sizes) != 2):
        raise InputError(
            f"{quoted(name)} is not a world.", "Write torus:16x16, torus:8x8x8 or maze:4x4, with your own sizes."
        )
    slip = real_number(slip, "--slip", least=0, below=1)
    tile = (
        np.array([[mark == "." for mark in row] for row in MOTIF]).T
        if parts[1] == "maze"
        else np.ones([1] * len(sizes), bool)
    )
    if (count := np.prod(sizes, dtype=float) * tile.size) > limits.WORLD_CELLS:
        raise InputError(
            f"{name} has {count:,.0f} cells; the limit is {limits.WORLD_CELLS:,}.", "Choose smaller sizes."
        )
    open_cells = np.tile(tile, sizes)
    shifts = Offsets(np.indices(sizes).reshape(len(sizes), -1).T * tile.shape, period=open_cells.shape)
    if goal is None:
        goal = (np.array((6, 8)) % open_cells.shape if parts[1] == "maze" else np.array(sizes) // 2).tolist()
    return World(parts[0], open_cells, shifts, goal, slip)
