"""This module splits a log into the rows that choose a policy and the rows that evaluate it.

The split depends on the seed and on the units' names and lengths alone. So it is the same however the log is stored,
and no action or reward has a say in it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from leadline.core.arrays import Bools, Hashes, Ints, mixed
from leadline.core.errors import InputError
from leadline.logs.arrays import LogArrays
from leadline.logs.designs.kinds import MIN_UNITS
from leadline.logs.log import Log, part_of, sum_over
from leadline.logs.selection import Selection
from leadline.logs.units import first_units, hashes_by_unit

HELD_OUT = 1 / 3
_SHUFFLED_UNITS = 100_000  # Past this, each unit is held out by a draw of its own, so that no list of units is kept.
_Mask = Callable[[LogArrays], Bools]


class Split(NamedTuple):
    """The two sides of a log, and the number of `rewards` in both together."""

    choosing: Log
    held_out: Log
    rewards: int


def split(log: Log, rng: np.random.Generator) -> Split:
    """Hold out a third of the units, or of each unit's rows, from its end, if the units are few."""
    held = _held_out(log, rng)
    choosing_rows, choosing_units, rows, units, rewards = sum_over(log, partial(_counts, held)).tolist()
    if not rows:
        raise InputError("No policy can be learned: the log is too small to hold rows out.", "Collect more rows.")
    choosing = Selection(partial(_others, held), choosing_rows, choosing_units)
    return Split(part_of(log, choosing), part_of(log, Selection(held, rows, units)), rewards)


def _held_out(log: Log, rng: np.random.Generator) -> _Mask:
    hashes = first_units(log, units=_SHUFFLED_UNITS)["hash"].to_numpy()
    if log.units * HELD_OUT < MIN_UNITS:
        return _last_rows
    if log.units > _SHUFFLED_UNITS:
        return partial(_drawn_units, rng.integers(2**64, dtype=np.uint64))
    return partial(_listed_units, hashes[rng.permutation(log.units) < log.units * HELD_OUT])


def _last_rows(log: LogArrays) -> Bools:
    edges = log.layout.unit_edges
    lengths = np.diff(edges)
    return np.arange(edges[-1]) >= np.repeat(edges[1:] - (lengths * HELD_OUT).astype(int), lengths)


def _listed_units(hashes: Hashes, log: LogArrays) -> Bools:
    return np.repeat(np.isin(hashes_by_unit(log), hashes), np.diff(log.layout.unit_edges))


def _drawn_units(key: np.uint64, log: LogArrays) -> Bools:
    return np.repeat(mixed(hashes_by_unit(log) ^ key) < 2.0**64 * HELD_OUT, np.diff(log.layout.unit_edges))


def _others(held: _Mask, log: LogArrays) -> Bools:
    return ~held(log)


def _counts(held: _Mask, log: LogArrays) -> Ints:
    """The rows and the units that choose, those that are held out, and all the rewards."""
    mask, starts = held(log), log.layout.unit_edges[:-1]
    sides = [one for side in (~mask, mask) for one in (side, np.logical_or.reduceat(side, starts))]
    return np.array([np.count_nonzero(one) for one in (*sides, ~np.isnan(log.rewards))])
