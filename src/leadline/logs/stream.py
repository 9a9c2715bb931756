"""This module processes a log that stays on disk, in parts that each hold whole units.

A first pass reads only the unit, action and availability columns. It finds the action set, and whether each unit's rows
are contiguous. If they are, the parts are ranges of the files' rows. Otherwise the rows are first partitioned on disk
by a hash of the unit. `Stream.fold` is then a map-reduce: each part is read, checked, reduced to statistics and
dropped.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core import limits
from leadline.core.errors import InputError
from leadline.core.files import Scratch
from leadline.core.workers import Workers
from leadline.logs.arrays import (
    LogArrays,
    Roles,
    action_labels,
    action_set,
    arrays_from,
    availability,
    check_action_count,
)
from leadline.logs.checks import LogChecks, check_log
from leadline.logs.layout import all_distinct, unit_hashes, unit_names
from leadline.logs.policies.spec import with_absolute_path
from leadline.tables.casts.labels import count_codes, labels
from leadline.tables.large.dataset import Dataset
from leadline.tables.large.partition import NotPartitioned, Partition, Partitions
from leadline.tables.sources import read_table
from leadline.tables.table import Table

PART_ROWS = 1_000_000
_FEW_COLUMNS, _MANY_PARTS = 6, 16
_MAX_HASHES = 10_000_000
_ROWS_PER_HASH = 8  # If units have fewer rows than this, they are found to be contiguous only in a sorted log.
_Sum = TypeVar("_Sum")


class Stream:
    """A log on disk.

    Attributes:
        dataset: The files.
        roles: The columns' roles, with the action set of the whole log.
    """

    def __init__(self, dataset: Dataset, roles: Roles, workers: Workers, scratch: Scratch) -> None:
        self.dataset, self._workers, self._scratch = dataset, workers, scratch
        self.roles, self._edges = _index_log(
            dataset, replace(roles, behavior=with_absolute_path(roles.behavior)), workers
        )
        self._checks: LogChecks | None = None

    @property
    def checks(self) -> LogChecks:
        """The checks of the whole log. Every pass makes them, so this costs a pass only if there has been none."""
        if self._checks is None:
            self.fold(attrgetter("layout.rows"))
        assert self._checks is not None
        return self._checks

    def fold(self, work: Callable[[LogArrays], _Sum], mentions: Iterable[str] = (), *, light: bool = False) -> _Sum:
        """The sum of `work` over the parts, added in their order so that it does not depend on the workers.

        `mentions` are texts, such as policies, that may name further columns. Where the log must be partitioned, those
        columns are included from the start. Any other column costs one more pass when it is first asked for. Work
        that is `light` takes little memory, and gets longer parts, since each part has a fixed cost.
        """
        behavior = self.roles.behavior
        text = " ".join([*mentions, behavior if isinstance(behavior, str) else ""]).casefold()
        columns = [*self.roles.columns, *(name for name in self.dataset.names if self._is_named(name, text))]
        total: Any = None
        checks: Any = None
        done, process = 0, partial(_process_part, self.roles, work, None if self._checks else len(self.dataset))
        joined = _parts_at_once(self.dataset, self.roles.columns) if light else 1
        while parts := self._parts(columns, joined)[done:]:
            with self._workers.map("Reading the log", process, parts) as results:
                for result in results:
                    if isinstance(result, str):
                        columns.append(result)
                        break
                    if result is not None:
                        total, checks = result if checks is None else (total + result[0], checks + result[1])
                    done += 1
        if self._checks is None:
            checks.findings(self.dataset.name)  # It refuses what no one part could, such as a log without rewards.
            self._checks = checks
        return total  # type: ignore[no-any-return]

    def _is_named(self, name: str, text: str) -> bool:
        word = re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", text)
        return bool(name and word) and all(file.has(name) for file in self.dataset.files)

    def _parts(self, columns: list[str], joined: int) -> list[Dataset] | list[Partition]:
        if self._edges is None:
            return self._partitions.parts(columns)
        are_short = np.diff(self._edges).max() <= 2 * PART_ROWS  # Long units make long parts, which stay apart.
        edges = [*self._edges[: -1 : joined if are_short else 1], self._edges[-1]]
        return [self.dataset.slice(start, stop) for start, stop in pairwise(edges)]

    @cached_property
    def _partitions(self) -> Partitions:
        """The rows, partitioned by a hash of the unit.

        These parts are twice as large as others, because the number of reads that fill them grows as their count
        squared.
        """
        hashes = partial(_partition_keys, str(self.roles.unit))
        return Partitions(self.dataset, hashes, 2 * PART_ROWS, self._scratch.folder, self._workers)


def _parts_at_once(dataset: Dataset, columns: Sequence[str]) -> int:
    """Two if the log is long and has few columns, none of them text; else one."""
    types = [dataset.types[dataset.names.index(name)] for name in columns]
    is_compact = len(types) <= _FEW_COLUMNS and all(
        one.is_numeric() or one.is_temporal() or one == pl.Boolean for one in types
    )
    return 2 if is_compact and len(dataset) >= _MANY_PARTS * PART_ROWS else 1


def _process_part(
    roles: Roles, work: Callable[[LogArrays], _Sum], total: int | None, part: Dataset | Partition
) -> tuple[_Sum, LogChecks] | str | None:
    """The result of `work` on one part, and the part's checks.

    If the work needs a column that has not been partitioned, return its name instead. An empty part gives None.
    """
    if isinstance(part, Dataset) and len(part) > limits.ROWS_AT_ONCE:
        cause = f"{part.where(len(part) - 1)} ends a unit of about {len(part):,} rows, and a unit must fit in memory."
        raise InputError(cause, f"Give --unit a column that cuts it up: the limit is {limits.ROWS_AT_ONCE:,} rows.")
    try:
        if not len(table := part.table(roles.columns)):
            return None
        log = arrays_from(_contiguous(table, roles), roles)
        checks, result = check_log(log, total), work(log)
        return result, replace(checks, formats=dict(table.conventions or {}))
    except NotPartitioned as missing:
        return missing.column


def _contiguous(table: Table, roles: Roles) -> Table:
    """Join the chunks of the columns that become arrays. The others are seldom read whole, so they are not copied."""
    for name in filter(None, (roles.unit, roles.time, roles.reward)):
        table.load(table.names.index(name)).rechunk(in_place=True)
    return table


def _partition_keys(unit: str, table: Table) -> NDArray[np.uint64]:
    column = table.column(unit)
    return column.hash().to_numpy() if column.dtype.is_integer() else unit_hashes(table, unit)


@dataclass(frozen=True, eq=False)
class _ChunkIndex:
    """What the first pass learns from a range of rows. A stretch is a sequence of consecutive rows with one unit.

    Attributes:
        rows: The number of rows.
        actions: For each spelling of an action, whether it occurs in an available row.
        first: The unit of the first stretch.
        last: The unit of the last stretch.
        first_length: The number of rows in the first stretch.
        ascending: Whether the stretches' units are strictly increasing.
        hashes: A hash of each stretch's unit, or None if the stretches are too many.
        middle: Where the first stretch begins that lies a whole part into the range, if one does.
    """

    rows: int
    actions: dict[str, bool]
    first: Any = None
    last: Any = None
    first_length: int = 0
    ascending: bool = True
    hashes: NDArray[np.uint64] | None = None
    middle: int | None = None


def _index_log(dataset: Dataset, roles: Roles, workers: Workers) -> tuple[Roles, list[int] | None]:
    """The roles with the action set, and the edges of parts that hold whole units, or None if units are scattered."""
    edges = [*range(0, len(dataset), PART_ROWS * _parts_at_once(dataset, roles.columns)), len(dataset)]
    chunks = [dataset.slice(start, stop) for start, stop in pairwise(edges)]
    actions: dict[str, bool] = {}
    cuts, last, ascending = [0], None, True
    hashes: list[NDArray[np.uint64]] | None = []
    with workers.map("Indexing the log", partial(_index_chunk, roles), chunks) as indexes:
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
    # A collision of hashes is harmless: the log is then partitioned without need.
    contiguous = ascending or (hashes is not None and all_distinct(pl.Series(np.concatenate(hashes))))
    return _with_action_set(roles, actions, dataset.name), [*cuts, len(dataset)] if contiguous else None


def _index_chunk(roles: Roles, dataset: Dataset) -> _ChunkIndex:
    table = dataset.table(list(dict.fromkeys(filter(None, (roles.unit, roles.action, roles.available)))))
    coded, available = action_labels(table, roles, truth=False), availability(table, roles)
    counts = np.ones(len(coded.names)) if available is None else count_codes(coded.codes[available], len(coded.names))
    actions = dict(zip(coded.names, (counts > 0).tolist(), strict=True))
    if roles.unit is None:
        return _ChunkIndex(len(table), actions, first_length=len(table))
    names, lengths = unit_names(table, roles.unit)
    ascending = bool((names[1:] > names[:-1]).all())
    hashes = names.hash().to_numpy() if len(names) <= max(len(table) // _ROWS_PER_HASH, 1000) else None
    ends = np.cumsum(lengths.to_numpy(), dtype=np.int64)[:-1]
    middle = next(iter(ends[ends >= PART_ROWS][:1].tolist()), None)
    return _ChunkIndex(len(table), actions, names[0], names[-1], lengths[0], ascending, hashes, middle)


def _with_action_set(roles: Roles, spellings: dict[str, bool], source: str) -> Roles:
    """The roles with the action set. If no row has an action, the parts are left to report the first such row."""
    if not spellings:
        return roles
    coded = labels(read_table({"action": list(spellings)}), "action", truth=True)
    logged = [coded.names[code] for code in np.unique(coded.codes[list(spellings.values())])]
    return replace(roles, actions=action_set(logged, roles, source), boolean_actions=set(coded.names) <= {"0", "1"})
