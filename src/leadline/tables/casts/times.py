"""This module casts a column to times, which may be step indices, numbers or timestamps."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import Floats, Ints, first_true
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject
from leadline.core.words import quoted
from leadline.tables.casts import digit_dates
from leadline.tables.casts.date_spellings import is_respelled, respelled
from leadline.tables.casts.numbers import cleaned, numbers, require_plain
from leadline.tables.options import detection_note
from leadline.tables.table import Table

_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_ZONED_FORMATS = (" %H:%M:%S%.f%#z", " %H:%M%#z")
_LOOKS_LIKE_DATE = r"^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T,]|$)|\d{1,2}\.?[- ][A-Za-z]{3}|[A-Za-z]{3,9} \d)"
_USE_ISO = "Write times as step numbers, or as 2026-01-31 14:30:00."
_ONE_FORMAT = (
    "Write all times in one format, such as 2026-01-31 14:30:00, and all with a time zone or all without. To read such "
    "dates beside others, give --dates, once you have checked that no spreadsheet swapped their day and month."
)
SERIAL = r"^[2-7]\d{4}([.,]\d+)?$"  # Excel's count of days, from 1954 to 2119.
_SERIAL_1970 = 25_569
_LAST_SERIAL = 2_958_466
DAY = 86_400_000_000  # In the microseconds of timestamps.
_ZONED = r"(:\d\d|T\d+)([.,]\d+)? ?([-+]\d\d|Z|UTC)|\d [A-Z]{2,3}T$"
_DAY_ORDERS = ("day-first", "month-first")
GIVE_DAY_ORDER = "Give --dates day-first or --dates month-first."


@dataclass(frozen=True, eq=False)
class Times:
    """A time column.

    Attributes:
        values: Numbers that order the rows.
        kind: "index" for whole numbers, "number" for others, or "stamp" for microseconds since 1970.
        is_local: Whether they are stamps without a time zone, which a clock change may have put back.
        tick: For dates that were written as numbers, the microseconds that their last digit counts.
    """

    values: NDArray[Any]
    kind: Literal["index", "number", "stamp"]
    is_local: bool = False
    tick: int | None = None


def times(table: Table, name: str, *, steps: bool = False) -> Times:
    """The column as times, with no cell missing.

    With `steps`, whole numbers count decisions rather than a clock's ticks, and 202601 is the step after 202512.
    """
    column = pl.Series(numbers(table, name)).fill_nan(None) if name in table.value_labels else table.column(name)
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds().cast(pl.Datetime("us"))
    else:
        require_plain(table, name)
    if not (column.dtype.is_numeric() or column.dtype in (pl.Date, pl.Datetime)):
        whole = column.cast(pl.String).cast(pl.Int64, strict=False)
        column = cleaned(column) if whole.has_nulls() else whole
    if column.has_nulls():
        raise table.error(column.is_null().arg_true()[0], name, "the time is missing.", "Fill it in, or drop the row.")
    if column.dtype in (pl.Date, pl.Datetime):
        stored = table.column(name).dtype
        return Times(
            column.dt.epoch("us").to_numpy(), "stamp", isinstance(stored, pl.Datetime) and not stored.time_zone
        )
    if column.dtype == pl.String and _holds_dates(column):
        return Times(_timestamps(table, name, column), "stamp", not re.search(_ZONED, column[0]))
    serial = table.dates == "excel" or (
        table.dates != "numbers" and is_called_date(name) and column.cast(pl.String).str.contains(SERIAL).all()
    )
    if column.dtype.is_integer() and not serial:
        return _from_whole(table, name, column.to_numpy().astype(np.int64, copy=False), steps)
    values = numbers(table, name, _USE_ISO)
    serial = serial and values.min() < _LAST_SERIAL  # Else they count from 1970, beside a file that has serials.
    if (row := first_true(~(np.abs(values) < (_LAST_SERIAL if serial else np.inf)))) is not None:
        raise table.error(row, name, "{value} is not " + ("an Excel date." if serial else "a time."), _USE_ISO)
    if serial:
        return Times(_from_serial(values), "stamp", is_local=True)
    if (values == np.rint(values)).all() and np.abs(values).max() < 2**62:
        return _from_whole(table, name, values.astype(np.int64), steps)
    if 10 ** (digit_dates.SECOND_DIGITS - 1) < values[0] <= values.max() < 10**digit_dates.SECOND_DIGITS:
        seconds = _from_whole(table, name, values.astype(np.int64), steps=False)
        if seconds.kind == "stamp":  # The fraction is taken from the text, which has more digits than a float.
            digits = column.cast(pl.String).str.extract(r"[.,](\d{1,6})\d*$").fill_null("").str.pad_end(6, "0")
            return replace(seconds, values=seconds.values + digits.cast(pl.Int64).to_numpy())
    return Times(values, "number")


def _from_whole(table: Table, name: str, values: Ints, steps: bool) -> Times:
    """Whole numbers are steps, unless their digits spell dates."""
    if table.dates in ("numbers", "excel"):
        return Times(values, "index")
    found = digit_dates.digit_dates(table, name, values, months=steps)
    if table.conventions is not None:
        table.conventions[name, "dates"] = "numbers" if found is None else "yyyymmdd"
    if found is None:
        if steps:
            digit_dates.refuse_other_orders(table, name, values)
        return Times(values, "index")
    stamps, width = found
    if width == digit_dates.MONTH_DIGITS:
        return Times(values // 100 * 12 + values % 100, "index")
    return Times(
        stamps, "stamp", is_local=True, tick={8: DAY, 10: DAY // 24, 12: 60_000_000, 14: 1_000_000}.get(width, 1000)
    )


def both_day_orders(table: Table, name: str) -> list[Ints]:
    """The stamps with the day first and with the month first, if both fit and the order was left to a guess."""
    column = table.column(name)
    if table.dates in _DAY_ORDERS or not table.is_whole or column.dtype.is_temporal():
        return []
    if not column.cast(pl.String).str.contains(r"^[\s(]*\d\d?[-/.]\d\d?[-/.]").any():
        return []
    try:
        return [times(replace(table, dates=order), name).values for order in _DAY_ORDERS]
    except InputError:
        return []


def serial_note(table: Table) -> tuple[Finding, ...]:
    """Note a column `time` whose numbers are read as dates, or are not but could be Excel's from 2000 to 2050."""
    positions = [at for at, name in enumerate(table.names) if name.casefold() in ("time", "timestamp")]
    if table.dates or not positions:
        return ()
    column = table.load(positions[0])
    if _spells_dates(table, column):
        return detection_note(table.name, [("times that are dates written as numbers", "--dates numbers")])
    ends = (column[table.source_row(row)] for row in (0, -1))
    if not all(re.match(SERIAL, text) and "36526" <= text < "55000" for text in map(str, ends)):
        return ()
    message = f"The times of {table.name} were read as plain numbers, but could be Excel's serial numbers for dates."
    return (
        Finding("serial-dates", "note", message, "If they are dates, give --dates excel.", Subject(file=table.name)),
    )


def _spells_dates(table: Table, column: pl.Series) -> bool:
    """Whether a sample of the column reads as dates such as 20260131, or as months of several years."""
    if not len(table) or not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    rows = [table.source_row(row) for row in digit_dates.sample_rows(len(table)).tolist()]
    sample = column.gather(rows).cast(pl.Float64, strict=False).cast(pl.Int64, strict=False).fill_null(0).to_numpy()
    width = digit_dates.width_of_all(sample)
    return width is not None and (width > digit_dates.MONTH_DIGITS or bool(np.ptp(sample // 100)))


def is_called_date(name: str) -> bool:
    """Whether a column's name has the word date."""
    return re.search(r"(?<![a-z])date", name.casefold()) is not None


def _holds_dates(text: pl.Series) -> bool:
    """A spreadsheet's cell that lost its format shows a date's serial number, perhaps in the first row."""
    if is_respelled(text[0]):
        return True
    return (text if re.match(SERIAL, text[0]) else text[:1]).str.contains(_LOOKS_LIKE_DATE).any()


def _from_serial(days: Floats) -> NDArray[np.int64]:
    return np.rint((days - _SERIAL_1970) * 86_400_000).astype(np.int64) * 1000  # Excel keeps milliseconds.


def _timestamps(table: Table, name: str, text: pl.Series) -> NDArray[np.int64]:
    """A spreadsheet that turns only some text into dates may swap their day and month, so a mixture needs --dates."""
    serial = text.str.contains(SERIAL).to_numpy()
    may_mix = table.dates in _DAY_ORDERS
    iso = text.str.contains(r"^\d{4}[-/.]").to_numpy() if may_mix else np.zeros(len(text), np.bool_)
    if not serial.any() and (iso.all() or not iso.any()):
        return _parse_dates(table, name, text)
    stamps = np.empty(len(text), np.int64)
    part = replace(table, conventions={}) if table.is_whole else table  # Its order among the other rows matters too.
    stamps[serial] = _from_serial(text.filter(serial).str.replace(",", ".").cast(pl.Float64).to_numpy())
    for rows in filter(np.any, (iso, ~serial & ~iso)):
        stamps[rows] = _parse_dates(part.take(np.flatnonzero(rows)), name, text.filter(rows))
    return stamps


def _parse_dates(table: Table, name: str, text: pl.Series) -> NDArray[np.int64]:
    text = respelled(text).str.replace(r"(\d)(T|, )(\d)", "$1 $3").str.replace(r" ?(Z|UTC)$", "+00:00")
    text = text.str.replace(r"(:\d\d),(\d)", "$1.$2")
    text = text.str.replace(r"^(\d+)[/.](\d+)[/.]", "$1-$2-").str.replace(r"^(\d+)\.? ([A-Za-z]+) ", "$1-$2-")
    clocks = _ZONED_FORMATS if re.search(r":\d\d(\.\d+)? ?[-+]\d\d", text[0]) else _TIME_FORMATS
    if re.match(r"\d{4}", text[0]):
        formats = {"iso": ["%Y-%m-%d"]}
    else:
        year = "%Y" if re.match(r"[^:]*\d{4}", text[0]) else "%y"
        formats = {"day-first": [f"%d-%m-{year}"], "month-first": [f"%m-%d-{year}"]}
        order = table.dates if table.dates in formats else (table.conventions or {}).get((name, "dates"))
        formats = {order: formats[order]} if order in formats else formats
        formats["words"] = [f"%d-%B-{year}", "%B %d %Y"]
    parsed = {key: _parse(text, [date + clock for date in dates for clock in clocks]) for key, dates in formats.items()}
    fitting = {key: stamps.to_numpy() for key, stamps in parsed.items() if not stamps.has_nulls()}
    if not fitting:
        row = min(parsed.values(), key=pl.Series.null_count).is_null().arg_true()[0]
        cause = "{value} is not a time" + f", with --dates {table.dates}" * (table.dates in formats)
        if row:
            first = f"{quoted(table.column(name)[0])} in {table.where(0)}"
            raise table.error(row, name, f"{cause}, or not in the format of {first}.", _ONE_FORMAT)
        raise table.error(row, name, f"{cause}.", _USE_ISO)
    if len(fitting) > 1:
        return _resolve_day_order(table, name, *fitting.values())
    ((key, stamps),) = fitting.items()
    if table.conventions is not None and key.endswith("-first"):
        table.conventions[name, "dates"] = key
    return stamps


def _resolve_day_order(table: Table, name: str, one: NDArray[np.int64], other: NDArray[np.int64]) -> NDArray[np.int64]:
    """Choose between day-first and month-first. If they order the rows alike, take the one with the shorter gaps."""
    cause = "{value} may have the day first or the month first, and the order of the rows {verb} on which."
    if (
        table.conventions is not None and (row := first_true(one != other)) is not None
    ):  # Other parts of the log may decide.
        raise table.error(row, name, cause.replace("{verb}", "may depend"), GIVE_DAY_ORDER)
    order = np.argsort(one, kind="stable")
    if (at := first_true(np.diff(other[order]) < 0)) is not None:
        raise table.error(int(order[at]), name, cause.replace("{verb}", "depends"), GIVE_DAY_ORDER)
    return min(one, other, key=lambda stamps: (np.diff(stamps[order]).max(initial=0), np.ptp(stamps)))


def _parse(text: pl.Series, formats: list[str]) -> pl.Series:
    stamps = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(text))
    for pattern in formats:
        stamps = stamps.fill_null(text.str.to_datetime(pattern, strict=False, time_unit="us").dt.epoch("us"))
        if not stamps.has_nulls():
            break
    return stamps
