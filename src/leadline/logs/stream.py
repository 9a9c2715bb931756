"""This module processes a log that stays on disk, in parts that each hold whole units.

If each unit's rows are contiguous, the parts are ranges of the files' rows. Otherwise the rows are first partitioned on
disk by a hash of the unit. `Stream.fold` is then a map-reduce: each part is read, checked, reduced to statistics and
dropped.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.arrays import Hashes
from leadline.core.errors import InputError
from leadline.core.files import Scratch
from leadline.core.workers import Workers
from leadline.logs.arrays import (
    LogArrays,
    Roles,
    arrays_from,
)
from leadline.logs.checks import LogChecks, check_log
from leadline.logs.indexing import LogIndex, guess_index, index_log
from leadline.logs.layout import unit_names, without_leading_zeros
from leadline.logs.policies.spec import with_absolute_path
from leadline.tables.large.dataset import Dataset
from leadline.tables.large.partition import NotPartitioned, Partition, Partitions
from leadline.tables.table import Table

PART_ROWS = 1_000_000
_FEW_COLUMNS, _MANY_PARTS = 6, 16
_Sum = TypeVar("_Sum")


class _DoubtfulGuess(Exception):
    """In a log that looked sorted, a unit may lie in two parts."""


class Stream:
    """A log on disk.

    Attributes:
        dataset: The files.
        roles: The columns' roles, with the action set of the whole log.
    """

    def __init__(self, dataset: Dataset, roles: Roles, workers: Workers, scratch: Scratch) -> None:
        self.dataset, self._workers, self._scratch = dataset, workers, scratch
        self.roles = replace(roles, behavior=with_absolute_path(roles.behavior))
        self._index = guess_index(dataset, self.roles, workers, PART_ROWS) or self._whole_index()
        self.roles = self._index.roles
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
        mentions = list(mentions)
        if self._index.is_guess:
            with suppress(_DoubtfulGuess):
                return self._fold(work, mentions, light=light)
            self._index = self._whole_index()
        return self._fold(work, mentions, light=light)

    def _whole_index(self) -> LogIndex:
        at_once = _parts_at_once(self.dataset, self.roles.columns)
        return index_log(self.dataset, self.roles, self._workers, PART_ROWS, at_once)

    def _fold(self, work: Callable[[LogArrays], _Sum], mentions: Sequence[str], *, light: bool) -> _Sum:
        behavior = self.roles.behavior
        text = " ".join([*mentions, behavior if isinstance(behavior, str) else ""]).casefold()
        columns = [*self.roles.columns, *(name for name in self.dataset.names if self._is_named(name, text))]
        total: Any = None
        checks: Any = None
        highest = -math.inf
        done, rows = 0, None if self._checks else len(self.dataset)
        process = partial(_process_part, self.roles, work, rows, self._index.is_guess)
        joined = _parts_at_once(self.dataset, self.roles.columns) if light else 1
        while parts := self._parts(columns, joined)[done:]:
            with self._workers.map("Reading the log", process, parts) as results:
                for result in results:
                    if isinstance(result, str):
                        columns.append(result)
                        break
                    if result is not None:
                        own, own_checks, units = result
                        if self._index.is_guess and units[0] <= highest:
                            raise _DoubtfulGuess
                        total, checks = (own, own_checks) if checks is None else (total + own, checks + own_checks)
                        highest = units[1]
                    done += 1
        self._index = self._index._replace(is_guess=False)
        if self._checks is None:
            checks.findings(self.dataset.name)  # It refuses what no one part could, such as a log without rewards.
            self._checks = checks
        return total  # type: ignore[no-any-return]

    def _is_named(self, name: str, text: str) -> bool:
        word = re.search(rf"(?<!\w){re.escape(name.casefold())}(?!\w)", text)
        return bool(name and word) and all(file.has(name) for file in self.dataset.files)

    def _parts(self, columns: list[str], joined: int) -> list[Dataset] | list[Partition]:
        if (edges := self._index.edges) is None:
            return self._partitions.parts(columns)
        are_short = np.diff(edges).max() <= 2 * PART_ROWS  # Long units make long parts, which stay apart.
        edges = [*edges[: -1 : joined if are_short else 1], edges[-1]]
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
    types = [dataset.type_of(name) for name in columns]
    is_compact = len(types) <= _FEW_COLUMNS and all(
        one.is_numeric() or one.is_temporal() or one == pl.Boolean for one in types
    )
    return 2 if is_compact and len(dataset) >= _MANY_PARTS * PART_ROWS else 1


def _process_part(
    roles: Roles, work: Callable[[LogArrays], _Sum], total: int | None, is_guess: bool, part: Dataset | Partition
) -> tuple[_Sum, LogChecks, tuple[Any, Any]] | str | None:
    """The result of `work` on one part, the part's checks, and for a guessed index its extreme units.

    If the work needs a column that has not been partitioned, return its name instead. An empty part gives None.
    """
    if len(part) > limits.ROWS_AT_ONCE:
        place = f"{part.where(len(part) - 1)} ends" if isinstance(part, Dataset) else f"{part.dataset.name} has"
        cause = f"{place} a unit of about {len(part):,} rows, and a unit must fit in memory."
        raise InputError(cause, f"Give --unit a column that cuts it up: the limit is {limits.ROWS_AT_ONCE:,} rows.")
    if not len(part):
        return None
    try:
        table = part.table(roles.columns)
        log = arrays_from(_contiguous(table, roles), roles)
        checks, result = check_log(log, total), work(log)
        units = (
            log.setting.table.take(log.layout.unit_edges[:-1]).column(roles.unit)
            if is_guess and roles.unit
            else pl.Series()
        )
        return result, replace(checks, formats=dict(table.conventions or {})), (units.min(), units.max())
    except NotPartitioned as missing:
        return missing.column
    except InputError as error:  # A unit that was cut can cause one. Any other comes again once the index is certain.
        if is_guess:
            raise _DoubtfulGuess from error
        raise


def _contiguous(table: Table, roles: Roles) -> Table:
    """Join the chunks of the columns that become arrays. The others are seldom read whole, so they are not copied."""
    for name in filter(None, (roles.unit, roles.time, roles.reward)):
        table.load(table.names.index(name)).rechunk(in_place=True)
    return table


def _partition_keys(unit: str, table: Table) -> Hashes:
    """A hash of each row's unit. `007` and `7` share theirs, since a part's checks see only that part."""
    if (column := table.column(unit)).dtype.is_integer():
        return column.hash().to_numpy()
    names, lengths = unit_names(table, unit)
    return np.repeat(without_leading_zeros(names).hash().to_numpy(), lengths)
