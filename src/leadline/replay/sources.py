"""This module opens the sources of `align`: tables, trajectories in text, topics of bags, and a file of times."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from leadline.core.errors import InputError
from leadline.core.folders import from_home
from leadline.core.words import counted
from leadline.replay.columns import find, read_input, seconds
from leadline.replay.formats.bags import split_topic
from leadline.replay.formats.kitti import read_times
from leadline.tables.options import DETECT, ReadOptions
from leadline.tables.table import Table


@dataclass
class SourceReader:
    """It reads each table of one alignment, and gives the `times` to those that have none, as KITTI's do not."""

    options: ReadOptions = DETECT
    times: object = None
    has_used_times: bool = False

    def read(self, source: object, role: str) -> Table:
        table = read_input(source, role, self.options)
        if self.times is None or role == "beacons" or find(table, "time"):
            return table
        clock, self.has_used_times = read_times(self.times, self.options), True
        seconds(clock)  # So that an error names the file of times.
        if len(clock) != len(table):
            cause = f"{table.name} has {counted(len(table), 'row')}, but {clock.name} {counted(len(clock), 'time')}."
            raise InputError(cause, "Give --times a time for each row, or give that table a column 'time'.")
        row_of = np.zeros(sum(one.rows for one in table.sources), np.int64)
        row_of[table.source_rows()] = np.arange(len(table))
        column, names = clock.column_at(0).gather(row_of), (*clock.names, *table.names)
        return replace(table, names=names, load=lambda at: table.load(at - 1) if at else column)

    def check_times_used(self) -> None:
        if self.times is not None and not self.has_used_times:
            raise InputError("--times is for KITTI's files, but every table has times of its own.", "Leave it out.")


def files_of(*sources: object) -> tuple[Path, ...]:
    """The paths among these sources. A topic stands for its bag's files."""
    files: list[Path] = []
    for path in _paths(*sources):
        bag = (split_topic(path) or (None,))[0]
        files += [path] if bag is None else [bag, *(bag.glob("*") if bag.is_dir() else ())]
    return tuple(files)


def is_same_source(one: object, other: object) -> bool:
    """Whether both are one object, or name the same files or topics."""
    these, those = ([path.resolve() for path in _paths(source)] for source in (one, other))
    return one is other or (bool(these) and these == those)


def _paths(*sources: object) -> list[Path]:
    parts = [part for source in sources for part in (source if isinstance(source, list | tuple) else [source])]
    return [from_home(part).absolute() for part in parts if isinstance(part, str | os.PathLike)]
