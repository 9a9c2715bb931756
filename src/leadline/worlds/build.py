"""This module builds a `World` from a name, a file or an environment, with the user's options.

A source is first parsed into a `FloorPlan` or into `Transitions`. A floor plan then gets a goal, a start distribution
and the dynamics of walking. Last, the world gets its default family of shifts.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats, Ints
from leadline.core.checks import real_number, whole_number
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted, quoted
from leadline.frames.shifts.families import FiniteShifts, Offsets, check_count, in_period
from leadline.frames.shifts.maps import Maps
from leadline.worlds.atlas import Atlas
from leadline.worlds.dynamics import Cells, Dynamics, components, grid_dynamics, grid_moves
from leadline.worlds.files.models import has_table, read_environment
from leadline.worlds.files.parsed import FloorPlan, Transitions
from leadline.worlds.files.read import read_world
from leadline.worlds.symmetry import find_symmetries
from leadline.worlds.world import World

MOTIF = ("##.##", "#...#", "..#..", "#.#.#", "#...#")
_DEFAULT_MAX_SHIFT = 3
_WORLDS = "Write torus:16x16, torus:8x8x8 or maze:4x4 with your own sizes, or name a map or a table of transitions."


def make_world(
    source: str | os.PathLike[str] | Any,
    *,
    goal: Sequence[float] | None = None,
    start: Sequence[float | str] | str | None = None,
    max_shift: int | None = None,
    slip: float = 0.0,
    end_at_goal: bool = False,
    cell_size: float | None = None,
) -> World:
    """A finite world to run, audit or place landmarks in.

    Args:
        source: `"torus:16x16"`, in any number of dimensions; `"maze:4x4"`, in tiles of a 5 × 5 motif; a map or a table
            of transitions; or a Gymnasium environment with a transition table `P`.
        goal: The cell that pays 1 for each step that ends on it; in metres on a ROS map. By default the one nearest
            the middle, or (6, 8) in a maze.
        start: Where every episode starts. By default any cell from which the goal can be reached.
        max_shift: The shifts are all whole offsets of up to this many cells on each axis. By default 3 on a map, and
            otherwise the world's own symmetries.
        slip: The probability that a step on a map takes a random action instead.
        end_at_goal: Whether reaching the goal ends the episode.
        cell_size: For a ROS map, the side of a cell in metres.
    """
    name, parsed, family = _parse_source(source, cell_size)
    if isinstance(parsed, Transitions):
        if goal is not None or slip or end_at_goal:
            cause = f"{name} has dynamics and rewards of its own."
            raise InputError(cause, "Leave out --goal, --slip and --end-at-goal, which are for maps.")
        atlas = Atlas(name, parsed.cells, parsed.axes, names=parsed.names)
        target, dynamics, actions = None, parsed.dynamics, parsed.action_names
        if start is not None:
            dynamics = replace(dynamics, start=_point_mass(atlas, atlas.state_at(start, "The start")))
    else:
        cells = Cells(np.argwhere(parsed.open_cells), parsed.open_cells.shape, wraps=family is not None)
        axes = tuple("xyz"[axis] if axis < 3 else f"x{axis + 1}" for axis in range(len(cells.shape)))
        atlas, actions = Atlas(name, cells, axes, parsed.metres), None
        target, dynamics = _walk(atlas, parsed, goal, start, slip, end_at_goal)
    if max_shift is not None or (family is None and atlas.geometric):
        family = _offsets(atlas.cells, _DEFAULT_MAX_SHIFT if max_shift is None else max_shift)
    family = _symmetry_shifts(atlas, dynamics) if family is None else family
    world = World(atlas, dynamics, family, target, actions, parsed.files)
    world.findings = parsed.findings
    if isinstance(parsed, Transitions):
        return world
    world.goal_source = "given" if goal is not None else "assumed" if parsed.goal is None else "map"
    world.has_given_start, region = start is not None, dynamics.regions
    if 2 * (size := int(np.sum(region == region[target]))) < np.bincount(region).max():
        message = f"The goal is cut off from most of the map. Episodes stay in the {counted(size, 'cell')} around it."
        world.findings += (Finding("goal-cut-off", "warning", message, "Move the goal, or check the map."),)
    return world


def _parse_source(source: Any, cell_size: float | None) -> tuple[str, FloorPlan | Transitions, FiniteShifts | None]:
    """The world's name, its parsed form, and its shifts if it is built in."""
    is_text = isinstance(source, str | os.PathLike)
    if is_text and os.path.exists(source):  # noqa: PTH110 - Path.exists raises on a name that is too long.
        return Path(source).name, read_world(Path(source), cell_size), None
    if cell_size is not None and not (is_text and str(source).endswith((".yaml", ".yml"))):
        raise InputError("--cell-size is for ROS maps.", "Make the world without it.")
    if is_text and str(source).startswith("gym:"):
        raise InputError("gym:ID is for the command line.", "From Python, give gymnasium.make(ID) itself.")
    if is_text:
        return _built_in(os.fspath(source))
    if not has_table(source):
        remedy = "Give a name, a file, or an environment with a table P. For any other, use leadline.gym.audit."
        raise InputError(f"A {type(source).__name__} is not a world.", remedy)
    name = getattr(getattr(source, "spec", None), "id", None) or type(getattr(source, "unwrapped", source)).__name__
    return name, read_environment(source), None


def _built_in(name: str) -> tuple[str, FloorPlan, Offsets]:
    parts = re.fullmatch(r"(torus|maze):(\d{1,9}(?:[x×]\d{1,9}){0,11})", name.strip().lower())
    sizes = [int(size) for size in re.findall(r"\d+", parts[2])] if parts else []
    if not parts or 0 in sizes or (parts[1] == "maze" and len(sizes) != 2):
        raise InputError(f"{quoted(name, 200)} is not a world, and no file has that name.", _WORLDS)
    is_maze = parts[1] == "maze"
    tile = (
        np.array([[symbol == "." for symbol in row] for row in MOTIF]).T if is_maze else np.ones([1] * len(sizes), bool)
    )
    if (count := np.prod(sizes, dtype=float) * tile.size) > limits.WORLD_CELLS:
        cause = f"{name} has {count:,.0f} cells; the limit is {limits.WORLD_CELLS:,}."
        raise InputError(cause, "Choose smaller sizes.")
    open_cells = np.tile(tile, sizes)
    shifts = Offsets(np.indices(sizes).reshape(len(sizes), -1).T * tile.shape, period=open_cells.shape)
    goal = np.array((6, 8)) % open_cells.shape if is_maze else np.array(sizes) // 2
    return parts[0], FloorPlan(open_cells, tuple(goal.tolist())), shifts


def _walk(atlas: Atlas, plan: FloorPlan, goal: Any, start: Any, slip: float, ends: bool) -> tuple[int, Dynamics]:
    """The goal's state, and the dynamics of walking to it."""

    def state(given: Any, own: tuple[int, ...] | None, what: str) -> int | None:
        if given is not None:
            return atlas.state_at(given, what)
        return None if own is None else int(atlas.cells.states_of(own))

    moves, coordinates = grid_moves(atlas.cells), atlas.cells.coordinates
    region = np.zeros(len(moves), int) if atlas.cells.wraps else components(moves)
    target, first = state(goal, plan.goal, "The goal"), state(start, plan.start, "The start")
    if target is None:
        inside = np.flatnonzero(region == (np.bincount(region).argmax() if first is None else region[first]))
        target = int(inside[np.square(coordinates[inside] - coordinates[inside].mean(axis=0)).sum(axis=1).argmin()])
    if first is not None and region[first] != region[target]:
        raise InputError("No path leads from the start to the goal.", "Move one of them.")
    starts = (
        (region == region[target]) / np.sum(region == region[target]) if first is None else _point_mass(atlas, first)
    )
    return target, grid_dynamics(
        moves, target, real_number(slip, "--slip", least=0, below=1), starts, end_at_goal=bool(ends)
    )


def _point_mass(atlas: Atlas, state: int) -> Floats:
    return np.eye(1, len(atlas), state)[0]  # type: ignore[no-any-return]


def _offsets(cells: Cells, most: int) -> Offsets:
    """All whole offsets of up to `most` cells on each axis. The smallest come first, so that `lowest` starts from 0."""
    most, period = whole_number(most, "--max-shift", 0), np.array(cells.shape, dtype=np.float64)
    check_count(np.prod([min(2 * most + 1, size if cells.wraps else np.inf) for size in cells.shape], dtype=float))
    ranges = [np.arange(-min(most, (size - 1) // 2), min(most, size // 2) + 1) for size in cells.shape]
    ranges = ranges if cells.wraps else [np.arange(-most, most + 1)] * len(ranges)
    offsets: Ints = np.stack(np.meshgrid(*ranges, indexing="ij"), axis=-1).reshape(-1, len(ranges))
    ordered = offsets[np.argsort(np.square(offsets).sum(axis=1), kind="stable")].astype(np.float64)
    return Offsets(in_period(ordered, period), period=period) if cells.wraps else Offsets(ordered)


def _symmetry_shifts(atlas: Atlas, dynamics: Dynamics) -> Maps:
    """Every renumbering of the states that leaves the dynamics as they are."""
    found, numbers = find_symmetries(dynamics), atlas.cells.coordinates[:, 0]
    if found.count > min(limits.SYMMETRIES, limits.STATE_SHIFT_PAIRS // atlas.cells.shape[0]):
        cause = f"{atlas.name} has at least {found.count:,} symmetries, which is too many to list as shifts."
        raise InputError(
            cause, "Make the world with --max-shift, for offsets of the states' numbers, or merge equivalent states."
        )
    members = found.members()
    table = np.tile(np.arange(atlas.cells.shape[0]), (len(members), 1))
    table[:, numbers] = numbers[members]
    return Maps.permutations(table)
