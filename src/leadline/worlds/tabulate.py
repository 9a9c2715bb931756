"""A deployment as the tables that the compiled rollouts read. States, observations and shifts are all row numbers."""

from typing import Any, NamedTuple

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats, Ints, frozen
from leadline.core.errors import InputError
from leadline.frames.anchors import Anchor, NumericAnchor
from leadline.frames.landmarks import Landmarks
from leadline.frames.noise import images
from leadline.frames.readings import Candidates
from leadline.frames.shifts import FiniteShifts, Shifts
from leadline.worlds.world import World


class WorldTables(NamedTuple):
    """`nearest` has the open cell nearest to each cell of the flattened grid, and `policy` is cumulative."""

    cells: Ints
    shape: Ints
    nearest: Ints
    successors: Ints
    chances: Floats
    rewards: Floats
    policy: Floats
    randomized: bool


class ShiftTables(NamedTuple):
    """`encode[g, s]`, `decode[o, g]`, `command[g, action]` and `executed[g, command]`.

    `orbit[s]` names the set of states that shifts can turn s into. `by_orbit` lists the states in the order of those
    names, and orbit k starts there at `orbit_edges[k]`.
    """

    encode: Ints
    decode: Ints
    command: Ints
    executed: Ints
    orbit: Ints
    by_orbit: Ints
    orbit_edges: Ints


class AnchorTables(NamedTuple):
    """`values[channel, entry, subject]` is the noise-free reading, where the subject is a shift or else a state.

    `schedule` is the channels' cumulative law, or empty if they take turns. A label is read through `confusion`, which
    is empty for exact labels and for numbers. A rate below 0 stands for no anchor at all.
    """

    rate: float
    reads_shift: bool
    values: Floats
    schedule: Floats
    deviations: Floats
    periods: Floats
    turns: Ints
    confusion: Floats


def world_tables(world: World, policy: Floats) -> WorldTables:
    everywhere = np.indices(world.shape).reshape(len(world.shape), -1).T
    nearest, reach = world.states_of(everywhere), world.states_of(everywhere).reshape(world.shape)
    while nearest.min() < 0:  # Walls take after a neighbour, one layer at a time.
        for neighbour in [np.roll(reach, step, axis) for axis in range(reach.ndim) for step in (1, -1)]:
            reach = np.where(reach < 0, neighbour, reach)
        nearest = reach.ravel()
    sums = np.cumsum(policy, axis=1)
    arrays = (
        world.cells,
        np.array(world.shape),
        nearest,
        world.successors,
        world.chances,
        world.rewards,
        sums / sums[:, -1:],
    )
    return WorldTables(*_frozen(*arrays), randomized=bool(((policy > 0).sum(axis=1) > 1).any()))  # type: ignore[misc]


def check_shifts(world: World, family: Shifts) -> FiniteShifts:
    """The family, if compiled rollouts can take it."""
    if not isinstance(family, FiniteShifts):
        raise InputError("rollout needs a finite set of shifts.", "For continuous offsets, use the Gymnasium wrappers.")
    if family.dimension != len(world.shape):
        cause = f"The shifts are in {family.dimension} dimensions, and {world.name} is in {len(world.shape)}."
        raise InputError(cause, "Use shifts of the world's own coordinates.")
    if (pairs := len(world.cells) * len(family)) > limits.STATE_SHIFT_PAIRS:
        cause = f"{world.name} has {pairs:,} pairs of cell and shift; the limit is {limits.STATE_SHIFT_PAIRS:,}."
        raise InputError(cause, "Choose a smaller world, or fewer shifts.")
    return family


def shift_tables(world: World, family: FiniteShifts) -> ShiftTables:
    states, members = len(world.cells), family.members
    if family.additive and family.integral and np.array_equal(family.period, world.shape):  # type: ignore[arg-type]
        offsets = members.astype(np.int64)
        encode, decode = _moved(world, offsets, world.cells), _moved(world, world.cells, -offsets)
    else:
        encode, decode = np.empty((len(members), states), np.int32), np.empty((states, len(members)), np.int32)
        for state, cell in enumerate(world.cells.astype(np.float64)):
            encode[:, state], decode[state] = (
                world.states_of(way(members, cell)) for way in (family.encode, family.decode)
            )
    if min(encode.min(), decode.min()) < 0:
        shift = members[((encode.min(axis=1) < 0) | (decode.min(axis=0) < 0)).argmax()].tolist()
        remedy = f"Each shift must turn open cells into open cells. To wrap around, give period={list(world.shape)}."
        raise InputError(f"The shift {shift} leads off the open cells of {world.name}.", remedy)
    command, executed = (
        np.column_stack([np.broadcast_to(way(members, action), len(members)) for action in range(world.actions)])
        for way in (family.command, family.executed)
    )
    if command.max() >= world.actions:
        raise InputError(
            f"The action maps go past action {world.actions - 1}.", "Give permutations of the world's actions."
        )
    lowest = np.minimum(decode.min(axis=1), np.arange(states))
    while lowest.any() and (lowest != (lower := np.minimum(lowest, lowest[decode].min(axis=1)))).any():
        lowest = lower
    _, orbit, sizes = np.unique(lowest, return_inverse=True, return_counts=True)
    return ShiftTables(
        *_frozen(encode, decode, command, executed, orbit, np.argsort(orbit), np.append(0, np.cumsum(sizes)))
    )


def _moved(world: World, first: Ints, second: Ints) -> Ints:
    """The state at `first[i] + second[j]`. Looking it up in a doubled grid spares a remainder for each pair."""
    grid = world.states_of(np.moveaxis(np.indices(world.shape), 0, -1)).astype(np.int32)
    doubled = np.tile(grid, (2,) * grid.ndim)
    rows, columns = (np.ravel_multi_index(tuple((points % world.shape).T), doubled.shape) for points in (first, second))
    table = np.empty((len(first), len(second)), np.int32)
    for row, start in zip(table, rows.tolist(), strict=True):
        doubled.ravel()[start:].take(columns, out=row, mode="wrap")
    return table


def anchor_tables(world: World, family: FiniteShifts, anchor: Anchor | None) -> AnchorTables:
    everything = Candidates(family, family.members, np.zeros(family.dimension))
    reads_shift = isinstance(anchor, NumericAnchor) and anchor.reads_shift
    if not reads_shift:
        everything.shifts, everything.states = np.zeros((len(world.cells), 0)), world.cells.astype(np.float64)
    values, schedule, confusion = np.zeros((1, 1, 1)), np.zeros(0), np.zeros((0, 0))
    deviations, periods = np.zeros(1), np.zeros((1, 1))
    if isinstance(anchor, NumericAnchor):
        chances, channels = anchor.schedule(family)
        values = np.array([anchor.predict(everything, channel).T for channel in range(channels)])
        schedule, deviations = schedule if chances is None else chances, anchor.deviations(values.shape[1])
        periods = np.zeros(values.shape[:2])
        for channel in range(channels):
            periods[channel] = 0 if (own := anchor.periods(family, channel)) is None else own
        if not np.isfinite(values).all():
            raise InputError("The anchor's value is not finite in some cell.", "Make its function finite everywhere.")
    elif isinstance(anchor, Landmarks):
        values = anchor.true_codes(everything).astype(np.float64)[None, None]
        confusion = confusion if anchor.confusion is None else anchor.confusion
    elif anchor is not None:
        raise InputError(f"rollout cannot compile a {type(anchor).__name__}.", "Run it through the Gymnasium wrappers.")
    turns = np.array([list(map(images, deviations, row)) for row in periods])
    rate = -1.0 if anchor is None else float(anchor.rate)
    return AnchorTables(rate, reads_shift, *_frozen(values, schedule, deviations, periods, turns, confusion))


def _frozen(*arrays: Any) -> list[Any]:
    """One type for each kind of array, so that the kernel compiles once."""
    return [frozen(np.asarray(array, np.float64 if array.dtype.kind == "f" else np.int32)) for array in arrays]
