"""This module finds a large log's action set, and whether each unit's rows are contiguous.

It reads only the unit, action and availability columns, and of a sorted log only a few of their rows.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leadline.core.arrays import Hashes
from leadline.core.workers import Workers
from leadline.logs.arrays import (
    Roles,
    action_labels,
    action_set,
    availability,
    check_action_count,
)
from leadline.logs.layout import unit_names, without_leading_zeros
from leadline.tables.casts.labels import count_codes, labels
from leadline.tables.large.dataset import Dataset
from leadline.tables.sources import read_table

_MAX_HASHES = 10_000_000
_ROWS_PER_HASH = 8  # If units have fewer rows than this, they are found to be contiguous only in a sorted log.
_GLANCES_PER_PART = 64  # A guess reads one in so many of the rows.


class LogIndex(NamedTuple):
    """The `roles` with the action set, and the `edges` of parts with whole units, or None if units are scattered."""

    roles: Roles
    edges: list[int] | None
    is_guess: bool = False


@dataclass(frozen=True, eq=False)
class _ChunkIndex:
    """What a range of rows shows. A stretch is a sequence of consecutive rows with one unit.

    Attributes:
        rows: The number of rows.
        actions: For each spelling of an action, whether it occurs in an available row.
        first: The unit of the first stretch.
        last: The unit of the last stretch.
        first_length: The number of rows in the first stretch.
        ascending: Whether the stretches' units are strictly increasing.
        hashes: A hash of each stretch's unit, or None if the stretches are too many. `007` and `7` share theirs.
        middle: Where the first stretch begins that lies a whole part into the range, if one does.
    """

    rows: int
    actions: dict[str, bool]
    first: Any = None
    last: Any = None
    first_length: int = 0
    ascending: bool = True
    hashes: Hashes | None = None
    middle: int | None = None


def guess_index(dataset: Dataset, roles: Roles, workers: Workers, part_rows: int) -> LogIndex | None:
    """The index from the first rows of each part, if the units and the actions are integers and the log looks sorted.

    The action set is exact, since Parquet's statistics show without reading whether any other action occurs. That no
    unit lies in two parts is left to the first pass to check.
    """
    starts, size = range(0, len(dataset), part_rows), part_rows // _GLANCES_PER_PART
    if roles.unit is None or len(starts) < 2 or not size:
        return None
    if not all(dataset.type_of(name).is_integer() for name in (roles.unit, roles.action)):
        return None
    glances = [dataset.slice(start, min(start + size, len(dataset))) for start in starts]
    cuts, last, actions = [0], None, dict[str, bool]()
    with workers.map("Indexing the log", partial(_index_chunk, roles, part_rows), glances) as indexes:
        for start, index in zip(starts, indexes, strict=True):
            if not index.ascending or index.first_length == size or (start and index.first <= last):
                return None
            if start and index.first_length < index.rows:
                cuts.append(start + index.first_length)
            last, actions = index.last, actions | {name: True for name, logged in index.actions.items() if logged}
    codes = sorted(map(int, actions))
    if not codes or codes[-1] - codes[0] >= len(codes):
        return None
    beyond = methodcaller("has_values_beyond", roles.action, dataset.type_of(roles.action), codes[0], codes[-1])
    with workers.map("Checking the actions", beyond, dataset.files) as found:
        if any(found):
            return None
    return LogIndex(_with_action_set(roles, actions, dataset.name), [*cuts, len(dataset)], is_guess=True)


def index_log(dataset: Dataset, roles: Roles, workers: Workers, part_rows: int, at_once: int) -> LogIndex:
    """The index from all the rows, which are read `at_once` parts at a time."""
    edges = [*range(0, len(dataset), part_rows * at_once), len(dataset)]
    chunks = [dataset.slice(start, stop) for start, stop in pairwise(edges)]
    actions: dict[str, bool] = {}
    cuts, last, ascending = [0], None, True
    hashes: list[Hashes] | None = []
    with workers.map("Indexing the log", partial(_index_chunk, roles, part_rows), chunks) as indexes:
        for start, index in zip(edges, indexes, strict=False):
            actions |= {name: logged or actions.get(name, False) for name, logged in index.actions.items()}
            check_action_count(len(actions), roles)
            continues = bool(start) and index.first == last
            if start and (skip := index.first_length * continues) < index.rows:
                cuts.append(start + skip)
            if index.middle is not None and start + index.middle > cuts[-1]:
                cuts.append(start + index.middle)
            ascending = ascending and index.ascending and (not start or continues or index.first > last)
            if hashes is not None and index.hashes is not None and sum(map(len, hashes)) < _MAX_HASHES:
                hashes.append(index.hashes[int(continues) :])
            else:
                hashes = None
            last = index.last
    contiguous = ascending
    if hashes is not None and (not ascending or isinstance(last, str)):
        # A collision partitions the log. That is harmless, and brings `007` and `7` together to be reported.
        contiguous = pl.Series(np.concatenate(hashes)).n_unique() == sum(map(len, hashes))
    return LogIndex(_with_action_set(roles, actions, dataset.name), [*cuts, len(dataset)] if contiguous else None)


def _index_chunk(roles: Roles, part_rows: int, dataset: Dataset) -> _ChunkIndex:
    table = dataset.table(list(dict.fromkeys(filter(None, (roles.unit, roles.action, roles.available)))))
    coded, available = action_labels(table, roles, truth=False), availability(table, roles)
    counts = np.ones(len(coded.names)) if available is None else count_codes(coded.codes[available], len(coded.names))
    actions = dict(zip(coded.names, (counts > 0).tolist(), strict=True))
    if roles.unit is None:
        return _ChunkIndex(len(table), actions, first_length=len(table))
    names, lengths = unit_names(table, roles.unit)
    ascending = bool((names[1:] > names[:-1]).all())
    are_few = len(names) <= max(len(table) // _ROWS_PER_HASH, 1000)
    hashes = without_leading_zeros(names).hash().to_numpy() if are_few else None
    ends = np.cumsum(lengths.to_numpy(), dtype=np.int64)[:-1]
    middle = next(iter(ends[ends >= part_rows][:1].tolist()), None)
    return _ChunkIndex(len(table), actions, names[0], names[-1], lengths[0], ascending, hashes, middle)


def _with_action_set(roles: Roles, spellings: dict[str, bool], source: str) -> Roles:
    """The roles with the action set. If no row has an action, the parts are left to report the first such row."""
    if not spellings:
        return roles
    coded = labels(read_table({"action": list(spellings)}), "action", truth=True)
    logged = [coded.names[code] for code in np.unique(coded.codes[list(spellings.values())])]
    return replace(roles, actions=action_set(logged, roles, source), boolean_actions=set(coded.names) <= {"0", "1"})
