"""This module reads KITTI's poses, a 3 × 4 matrix on each line, and the file that holds their times."""

import os
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl

from leadline.core.arrays import first_true
from leadline.core.errors import InputError
from leadline.core.folders import from_home
from leadline.replay.names import AXES, QUATERNION
from leadline.tables.casts.numbers import numbers
from leadline.tables.formats.reader import WHOLE, TableInput, no_rows
from leadline.tables.options import ReadOptions
from leadline.tables.sources import read_table
from leadline.tables.table import Source, Table

KITTI_COLUMNS = ("r11", "r12", "r13", "x", "r21", "r22", "r23", "y", "r31", "r32", "r33", "z")
_ORTHOGONAL_WITHIN = 0.05


def with_quaternions(table: Table) -> Table:
    """The positions and quaternions of a table of `KITTI_COLUMNS`."""
    from scipy.spatial.transform import Rotation

    matrices = np.column_stack([numbers(table, name, "Correct it.") for name in KITTI_COLUMNS]).reshape(-1, 3, 4)
    turns = np.nan_to_num(matrices[:, :, :3]).clip(-2, 2)
    wrong = np.abs(turns @ turns.mT - np.eye(3)).max(axis=(1, 2)) > _ORTHOGONAL_WITHIN
    if (row := first_true(wrong | (np.linalg.det(turns) < 0))) is not None:
        raise InputError(
            f"{table.where(row)}: the 12 numbers are not a KITTI pose, which is a rotation beside a position.",
            "Write the 3 × 4 matrix row by row. If the file is not KITTI's, add a first line that names the columns.",
        )
    values = np.full((table.sources[0].rows, 7), np.nan)
    values[table.source_rows()] = np.hstack([matrices[:, :, 3], Rotation.from_matrix(turns).as_quat()])
    return replace(table, names=(*AXES, *QUATERNION), load=lambda at: pl.Series(values[:, at]))


def read_times(source: object, options: ReadOptions) -> Table:
    """A table of one column, from an array, or from a file with a time on each line and perhaps a header."""
    if not isinstance(source, str | os.PathLike):
        return replace(table := read_table({"time": source}), sources=(replace(table.sources[0], name="times"),))
    with closing(TableInput(from_home(source), options, WHOLE)) as data:
        lines = pl.Series(b"".join(data.text).decode().split("\n")).str.replace("#.*", "").str.strip_chars(' \t",;')
    rows, name = np.flatnonzero(lines != ""), "time"
    if len(rows) and lines[int(rows[0])][0].isalpha():
        rows, name = rows[1:], lines[int(rows[0])]
    if not len(rows):
        raise no_rows(data.name)
    cells = lines.str.replace(r"^(-?\d+),(\d)", "$1.$2")
    return Table((name,), lambda _: cells, (Source(data.name, len(lines), 1),), rows, dates=options.dates)
