"""Rows of characters as a grid of open cells: what text grids and MovingAI maps share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leadline.core.arrays import Bools
from leadline.core.errors import InputError
from leadline.core.words import counted, quoted
from leadline.worlds.files.sizes import check_grid, check_states

SHRINK = "Cut out the part that matters, or draw it with larger cells."


@dataclass(frozen=True)
class Legend:
    """The characters of a format, and the sentence that tells a user of them."""

    free: str
    blocked: str
    text: str


def open_cells(rows: Sequence[str], width: int, legend: Legend, path: Path, first_line: int) -> Bools:
    """Whether each cell is open, as [x, y]. `first_line` is the line of the file that holds the first row."""
    check_grid((width, len(rows)), path, SHRINK)
    unknown = re.compile(f"[^{re.escape(legend.free + legend.blocked)}]")
    for line, row in enumerate(rows, first_line):
        if found := unknown.search(row):
            cause = f"{path}, line {line}, column {found.start() + 1}: {quoted(found[0])} is not a kind of cell."
            raise InputError(cause, legend.text)
        if len(row) != width:
            raise InputError(
                f"{path}, line {line}, column {min(len(row), width) + 1}: "
                f"the row has {counted(len(row), 'cell')}, where the grid is {width:,} wide.",
                "Make all rows equally long." + " Spaces count, also at the end of a line." * (" " in legend.free),
            )
    marks = "".join(rows)
    count = sum(marks.count(mark) for mark in legend.free)
    if not count:
        raise InputError(f"{path} has no open cell.", legend.text)
    check_states(count, "open cells", path, SHRINK)
    is_free = np.isin(np.arange(128), list(legend.free.encode()))
    return np.ascontiguousarray(is_free[np.frombuffer(marks.encode(), np.uint8)].reshape(len(rows), width).T)
