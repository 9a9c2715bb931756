"""This module reads the goals of which each episode draws one, or draws them from the map."""

import re
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from leadline.core import limits
from leadline.core.arrays import Floats, Ints, first_true
from leadline.core.checks import finite_array, whole_number
from leadline.core.errors import InputError
from leadline.core.words import counted, listed
from leadline.rollouts.parsing import read_states
from leadline.tables.casts.numbers import numbers
from leadline.tables.sources import read_and_warn
from leadline.tables.table import Table
from leadline.worlds.world import World

_LOOK_ALIKE = r"weig|prob|freq|share|count|start|from|origin|source"  # Such a column is meant as a weight or a start.


class Goal(NamedTuple):
    """A goal's `state`, that of its `start` if it has one of its own, and the probability of drawing it."""

    state: int
    start: int | None
    weight: float


GoalList = list[Goal]


def are_drawn(goals: object) -> bool:
    """Whether `goals=` is a number of goals, which are then drawn at random."""
    return isinstance(goals, Integral) and not isinstance(goals, bool)


def open_states(world: World) -> Ints:
    """The states that can be reached from a start, if no episode ends on the way."""
    region = world.dynamics.regions
    return np.flatnonzero(np.isin(region, region[world.dynamics.start > 0]))


def read_goals(world: World, goals: Any, rng: np.random.Generator) -> GoalList | None:
    """The goals that `goals=` stands for: none, so many spread at random, a table, or rows of coordinates."""
    if goals is None:
        return None
    if world.goal is None:
        raise InputError(f"{world.name} has rewards of its own.", "Leave out --goals, which is for maps.")
    if world.goal_source == "given":
        raise InputError("There is both one goal and --goals.", "Leave one of the two out.")
    reachable, most = open_states(world), most_goals(world)
    if are_drawn(goals):
        name = f"--goals, with {counted(len(reachable), 'open cell')},"
        count = whole_number(goals, name, 1, min(len(reachable), most))
        own = np.random.default_rng([count, *rng.spawn(1)[0].integers(2**32, size=2)])  # Other counts draw others.
        return [Goal(int(own.choice(part)), None, 1 / count) for part in _strata(world, reachable, count)]
    table = read_and_warn(_as_table(world, goals) if isinstance(goals, list | tuple | np.ndarray) else goals)
    axes = world.atlas.axes
    form = f"A table of goals has the columns {', '.join(axes)}, and perhaps weight and start_{', start_'.join(axes)}."
    states, starts = read_states(table, world.atlas, form)[0], None
    if len(states) > most:
        raise InputError(f"{table.name} has {len(states):,} goals; the limit for this map is {most:,}.", "Give fewer.")
    known = {table.find(name) for name in ("weight", *(f"start_{axis}" for axis in axes))}
    if alike := [name for name in table.names if name not in known and re.search(_LOOK_ALIKE, name, re.IGNORECASE)]:
        raise InputError(
            f"{table.name} has {listed(alike)}, which would not be used.", f"{form} Rename or remove them."
        )
    if any(table.find(f"start_{axis}") for axis in axes):
        if world.has_given_start:
            raise InputError(f"There is one start, and {table.name} has one for each goal.", "Leave --start out.")
        starts = read_states(table, world.atlas, form, "start_")[0]
    region = world.dynamics.regions
    is_cut_off = ~np.isin(states, reachable) if starts is None else region[states] != region[starts]
    if (row := first_true(is_cut_off)) is not None:
        cause = f"{table.where(row)}: no path leads from the start to the goal {world.atlas.place_of(states[row])}."
        raise InputError(cause, "Move the goal, or give each goal a start from which it can be reached.")
    weights = _weights(table, len(states))
    return [
        Goal(int(states[row]), None if starts is None else int(starts[row]), float(weights[row]))
        for row in np.flatnonzero(weights)
    ]


def _strata(world: World, states: Ints, count: int) -> list[Ints]:
    """So many compact parts of equal size, by cutting across the longest axis. A goal in each leaves no area out."""
    if count == 1:
        return [states]
    cells = world.cells[states]
    ordered = states[np.argsort(cells[:, np.ptp(cells, axis=0).argmax()], kind="stable")]
    cut = len(states) * (count // 2) // count
    return _strata(world, ordered[:cut], count // 2) + _strata(world, ordered[cut:], count - count // 2)


def most_goals(world: World) -> int:
    return min(limits.GOALS, max(limits.GOAL_OUTCOMES // world.dynamics.successors.size, 1))


def _as_table(world: World, goals: Any) -> dict[str, Floats]:
    form = f"a number, a table, or one row of {', '.join(world.atlas.axes)} for each goal"
    if (places := finite_array(goals, "goals", form, 2)).shape[1] != len(world.shape):
        raise InputError(f"goals has shape {places.shape}.", f"Give {form}.")
    return dict(zip(world.atlas.axes, places.T, strict=True))


def _weights(table: Table, count: int) -> Floats:
    if (name := table.find("weight")) is None:
        return np.full(count, 1 / count)
    weights = numbers(table, name)
    if (row := first_true(~(np.isfinite(weights) & (weights >= 0)))) is not None:
        raise table.error(row, name, "the weight is not a number of at least 0.", "Give how often the goal is used.")
    if not weights.any():
        raise InputError(f"In {table.name}, every weight is 0.", "Give how often each goal is used.")
    weights = weights / weights.max()
    return np.asarray(weights / weights.sum())
