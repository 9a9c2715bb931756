"""This module declares the flags for reading files, which `align` and the commands in `logs.py` share.

Cyclopts flattens each dataclass into one flag for each field, and takes the help texts from its docstring.
"""

import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

import leadline as ll

POLICIES = Parameter(group=Group("Policies", sort_key=1))
CONSTANTS = Parameter(group=Group("Declared constants", sort_key=4))
_COLUMNS = Parameter(group=Group("Columns (those named like their flag need no flag)", sort_key=2))
_COVARIATES = Parameter(group=Group("Columns that reduce noise", sort_key=2.5), consume_multiple=True)
_LARGE = Parameter(group=Group("Large logs", sort_key=9))
_FORMAT = Parameter(group=Group("How the files are written (detected unless given)", sort_key=9))


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The keywords of `read_log` and `align` that override a guess about a file.

    Args:
        separator: The delimiter between cells, or the word tab or space.
        encoding: The text's encoding, such as cp1250.
        decimal: The decimal mark.
        header_line: The line, or the row of a sheet, that names the columns.
        sheet: A workbook's sheet, by name or counting from 1.
        dates: How dates are written. excel is for serial numbers such as 46023.5.
    """

    separator: Annotated[str | None, _FORMAT] = None
    encoding: Annotated[str | None, _FORMAT] = None
    decimal: Annotated[Literal[".", ","] | None, _FORMAT] = None
    header_line: Annotated[int | None, _FORMAT] = None
    sheet: Annotated[str | None, _FORMAT] = None
    dates: Annotated[Literal["day-first", "month-first", "excel", "yyyymmdd", "numbers"] | None, _FORMAT] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class LogFlags(ReadFlags):
    """The keywords of `read_log`, apart from the behavior policy.

    Args:
        treatment: The action that treat: and rule: refer to, if the two actions are not 0 and 1.
        unit: The person or session. Without it the log is one trajectory.
        time: A step number or timestamp. Without it, file order is time order.
        state: The observed state, in one or more columns.
        action: The action taken.
        reward: The outcome of that row's action. It may have empty cells.
        available: Yes where the action was randomized, no where every policy must do the same.
        max_gap: The largest step in time that a window may cross: a number, or 30min, 6h or 2d for timestamps.
        exogenous: Columns that no action can move, such as the weather. The rewards are adjusted for them.
        control: Columns known before their row's action. They reduce noise, and earlier actions may move them.
        randomized_by: The columns whose values share one draw, such as a block, the unit or a store. By default each
            row's action was drawn on its own.
        cluster: The address of a Dask scheduler, whose workers then read the files.
        scratch: The folder for working copies of a large log. A cluster's workers must share it.
    """

    treatment: Annotated[str | None, POLICIES] = None
    randomized_by: Annotated[list[str] | None, POLICIES, Parameter(consume_multiple=True)] = None
    unit: Annotated[str | None, _COLUMNS] = None
    time: Annotated[str | None, _COLUMNS] = None
    state: Annotated[list[str] | None, _COLUMNS, Parameter(consume_multiple=True)] = None
    action: Annotated[str | None, _COLUMNS] = None
    reward: Annotated[str | None, _COLUMNS] = None
    available: Annotated[str | None, _COLUMNS] = None
    max_gap: str | None = None
    exogenous: Annotated[list[str] | None, _COVARIATES] = None
    control: Annotated[list[str] | None, _COVARIATES] = None
    cluster: Annotated[str | None, _LARGE] = None
    scratch: Annotated[Path | None, _LARGE] = None

    def read(self, files: list[Path], behavior: str) -> "ll.Log":
        return ll.read_log(files, behavior=behavior, progress=sys.stderr.isatty(), **asdict(self))


DEFAULT_LOG_FLAGS = LogFlags()
DEFAULT_READ_FLAGS = ReadFlags()
