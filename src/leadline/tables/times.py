"""Time columns: a step index, a number, or a timestamp."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import first_true
from leadline.tables.numbers import cleaned, numbers, require_plain
from leadline.tables.table import Table

_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_ZONED = (" %H:%M:%S%.f%#z", " %H:%M%#z")
_LOOKS_LIKE_DATE = r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T,]|$)|\d{1,2}[- ][A-Za-z]{3}|[A-Za-z]{3,9} \d)"
_USE_ISO = "Write times as step numbers, or as 2026-01-31 14:30:00."


@dataclass(frozen=True, eq=False)
class Times:
    """Values that order the rows. Stamps are in microseconds."""

    values: NDArray[Any]
    kind: Literal["index", "number", "stamp"]


def times(table: Table, name: str) -> Times:
    """The column as times, with no cell missing."""
    column = table.column(name)
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds().cast(pl.Datetime("us"))
    else:
        require_plain(table, name)
    if not (column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime)):
        whole = column.cast(pl.String).cast(pl.Int64, strict=False)
        column = cleaned(column) if whole.has_nulls() else whole
    if column.has_nulls():
        raise table.error(column.is_null().arg_true()[0], name, "the time is missing.", "Fill it in, or drop the row.")
    if column.dtype.is_integer():
        return Times(column.to_numpy().astype(np.int64, copy=False), "index")
    if column.dtype in (pl.Date, pl.Datetime):
        return Times(column.dt.epoch("us").to_numpy(), "stamp")
    if column.dtype == pl.String and column.str.contains(_LOOKS_LIKE_DATE)[0]:
        return Times(_stamps(table, name, column), "stamp")
    values = numbers(table, name, _USE_ISO)
    if (row := first_true(~np.isfinite(values))) is not None:
        raise table.error(row, name, "{value} is not a time.", _USE_ISO)
    if (values == np.rint(values)).all() and np.abs(values).max() < 2**62:
        return Times(values.astype(np.int64), "index")
    return Times(values, "number")


def _stamps(table: Table, name: str, text: pl.Series) -> NDArray[np.int64]:
    text = text.str.replace(r"(\d)(T|, )(\d)", "$1 $3").str.replace(r" ?(Z|UTC)$", "+00:00")
    text = text.str.replace(r"^(\d+)[/.](\d+)[/.]", "$1-$2-").str.replace(r"^(\d+) ([A-Za-z]+) ", "$1-$2-")
    year = "%Y" if text.str.contains(r"\d{4}")[0] else "%y"
    dates = [f"%d-%m-{year}", f"%m-%d-{year}", f"%d-%B-{year}", "%B %d %Y"]
    dates = ["%Y-%m-%d"] if text.str.contains(r"^\d{4}")[0] else dates
    clocks = _ZONED if text.str.contains(r":\d\d(\.\d+)? ?[-+]\d\d")[0] else _CLOCKS
    readings = [_parse(text, [date + clock for clock in clocks]) for date in dates]
    fitting = [reading.to_numpy() for reading in readings if not reading.has_nulls()]
    if not fitting:
        row = min(readings, key=pl.Series.null_count).is_null().arg_true()[0]
        raise table.error(row, name, "{value} is not a time, or not in the form of the other rows.", _USE_ISO)
    if len(fitting) > 1:
        order = np.argsort(fitting[0], kind="stable")
        if (at := first_true(np.diff(fitting[1][order]) < 0)) is not None:
            cause = "{value} may have the day first or the month first, and the order of the rows depends on which."
            raise table.error(int(order[at]), name, cause, _USE_ISO)
    # Where both readings give one order, the one that spans less time is the one with days in sequence.
    return min(fitting, key=np.ptp)


def _parse(text: pl.Series, formats: list[str]) -> pl.Series:
    stamps = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(text))
    for form in formats:
        stamps = stamps.fill_null(text.str.to_datetime(form, strict=False, time_unit="us").dt.epoch("us"))
        if not stamps.has_nulls():
            break
    return stamps
