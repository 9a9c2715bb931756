"""This module sorts a log's rows by unit and time, and finds where units and runs begin.

A run is a sequence of one unit's rows with no gap in time. A window of past actions never leaves its run.
"""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import Bools, Hashes, Ints, first_true
from leadline.core.checks import real_number
from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.tables.casts import clock_change
from leadline.tables.casts.labels import FLOAT_SPELLING, label
from leadline.tables.casts.numbers import require_plain
from leadline.tables.casts.times import GIVE_DAY_ORDER, Times, both_day_orders, times
from leadline.tables.table import Table

Gap = float | str | timedelta
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True, eq=False)
class Layout:
    """The boundaries of the units and runs in a sorted log.

    Attributes:
        unit_edges: Unit i holds the rows from `unit_edges[i]` up to, but without, `unit_edges[i + 1]`.
        run_edges: The same for runs. Every unit's edge is a run's edge too.
        times: Each row's time, if the log has times.
    """

    unit_edges: Ints
    run_edges: Ints
    times: Times | None = None

    @property
    def rows(self) -> int:
        return int(self.unit_edges[-1])

    @property
    def units(self) -> int:
        return len(self.unit_edges) - 1

    def of_rows(self, rows: Ints) -> "Layout":
        """The layout of a subset of the rows, given in increasing order. A row that is left out ends a run."""
        unit, run = (np.searchsorted(edges, rows, side="right") - 1 for edges in (self.unit_edges, self.run_edges))
        own = self.times and Times(self.times.values[rows], self.times.kind)
        return Layout(_edges(np.diff(unit) > 0), _edges((np.diff(run) > 0) | (np.diff(rows) > 1)), own)


def spans(starts: Ints, stops: Ints) -> Ints:
    """The concatenation of `arange(start, stop)` for each start and stop."""
    ends = np.cumsum(stops - starts)
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(stops - ends, stops - starts)


def cut_evenly(edges: Ints, pieces: Ints) -> Ints:
    """The edges that result from cutting the i-th interval between `edges` into `pieces[i]` equal parts."""
    interval = np.repeat(np.arange(len(pieces)), pieces)
    position = np.arange(len(interval)) - (np.cumsum(pieces) - pieces)[interval]
    return np.append(edges[interval] + position * np.diff(edges)[interval] // pieces[interval], edges[-1])


def arrange(
    table: Table, unit: str | None, time: str | None, max_gap: Gap | None, *, ties: bool = False
) -> tuple[Table, Layout]:
    """The table with each unit's rows together and in time order, and its layout.

    With `ties`, a unit's rows may share a timestamp, and then keep their order.
    """
    if time is None and max_gap is not None:
        raise InputError("--max-gap needs a time column.", "Name it with --time when you read the log.")
    parsed = None if time is None else times(table, time, steps=True)
    keys = None if unit is None else _unit_keys(table, unit)
    same_unit = np.ones(len(table) - 1, dtype=bool) if keys is None else keys[1:] == keys[:-1]
    unit_edges = _edges(~same_unit)
    values = None if parsed is None else parsed.values
    together = keys is None or _all_distinct(pl.Series(keys[unit_edges[:-1]]))
    if not together or (values is not None and (same_unit & (values[1:] <= values[:-1])).any()):
        if time is not None and parsed is not None and parsed.is_local:
            _check_clock_change(table, time, parsed.values, keys, together)
        order = _sort_order(keys, values)
        table, values = table.take(order), None if values is None else values[order]
        if keys is not None:
            keys = keys[order]
            same_unit = keys[1:] == keys[:-1]
            unit_edges = _edges(~same_unit)
        if time is not None and values is not None and not (ties and parsed and parsed.kind == "stamp"):
            local = values if parsed and parsed.is_local else None
            _refuse_repeats(table, unit, time, same_unit & (values[1:] == values[:-1]), local)
    if time is None or parsed is None or values is None:
        return table, Layout(unit_edges, unit_edges)
    largest = _largest_step(max_gap, parsed.kind, parsed.tick)
    entry_times, parsed = values[unit_edges[:-1]], Times(values, parsed.kind)
    steps_of_one = parsed.kind == "index" and (values[unit_edges[1:] - 1] - entry_times < np.diff(unit_edges)).all()
    if largest is None or (steps_of_one and largest >= 1):
        return table, Layout(unit_edges, unit_edges, parsed)
    if parsed.kind == "stamp":
        _check_day_order(table, time, same_unit, largest)
    return table, Layout(unit_edges, _edges(~same_unit | (np.diff(values) > largest)), parsed)


def _check_clock_change(table: Table, time: str, stamps: Ints, keys: NDArray[Any] | None, together: bool) -> None:
    if keys is not None and not together:
        order = _sort_order(keys, None)
        table, stamps, keys = table.take(order), stamps[order], keys[order]
    clock_change.refuse_repeated_hour(table, time, stamps, True if keys is None else keys[1:] == keys[:-1])


def _check_day_order(table: Table, time: str, same_unit: Bools, largest: float) -> None:
    """01/02 and 01/03 are a day or a month apart. Either orders the rows, but only one may end a run."""
    gaps = [np.diff(stamps) > largest for stamps in both_day_orders(table, time)]
    if gaps and (row := first_true(same_unit & (gaps[0] != gaps[1]))) is not None:
        cause = (
            "{value} may have the day first or the month first, and whether the step to it is a gap depends on which."
        )
        raise table.error(row + 1, time, cause, GIVE_DAY_ORDER)


def unit_names(table: Table, unit: str, role: str = "unit") -> tuple[pl.Series, pl.Series]:
    """The unit column in run-length encoding: the unit of each stretch of equal cells, and their lengths.

    Units are names: `007` and `7` differ, and `NA` may be somebody's initials.
    """
    require_plain(table, unit)
    column = table.column(unit)
    encoded = (column if column.dtype.is_numeric() else column.cast(pl.String)).rle().struct
    names, lengths = encoded.field("value"), encoded.field("len")
    if names.dtype.is_float():
        names = names.fill_nan(None)
    elif not names.dtype.is_integer():
        written = names.unique()
        normalized = written.str.strip_chars().str.normalize("NFC").replace("", None)
        normalized = normalized.str.replace(r"^(\d+)\.0$", "$1")  # A spreadsheet or a join may have turned 3 into 3.0.
        if len(floats := normalized.filter(normalized.str.contains(FLOAT_SPELLING))):
            normalized = normalized.replace({text: label(text) for text in floats})
        names = names if normalized.equals(written) else names.replace_strict(written, normalized)
    if names.has_nulls():
        row = int(lengths[: names.is_null().arg_true()[0]].sum())
        raise table.error(row, unit, f"the {role} is missing.", f"Name the {role} in every row.")
    return names, lengths


def unit_hashes(table: Table, unit: str | None, role: str = "unit") -> Hashes:
    """A hash of each row's unit, which does not depend on whether the file holds it as a number or as text."""
    if unit is None:
        return np.zeros(len(table), np.uint64)
    names, lengths = unit_names(table, unit, role)
    text = names.cast(pl.String)
    return np.repeat((text.str.strip_suffix(".0") if names.dtype.is_float() else text).hash().to_numpy(), lengths)


def without_leading_zeros(names: pl.Series) -> pl.Series:
    """Names such as `007` as a spreadsheet would save them. All others stay as they are."""
    return names.str.replace(r"^0+(\d+)$", "$1") if names.dtype == pl.String else names


def _unit_keys(table: Table, unit: str) -> NDArray[Any]:
    """A numeric key for each row, which compares and sorts as the row's unit does."""
    column = table.column(unit)
    if column.dtype.is_integer() and not column.has_nulls():
        return column.to_numpy()
    names, lengths = unit_names(table, unit)
    if not names.dtype.is_numeric():
        distinct = names.unique().sort()
        names = names.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return np.repeat(names.to_numpy(), lengths)


def _all_distinct(keys: pl.Series) -> bool:
    """Whether no key repeats. Neighbours must differ already, so sorted keys cannot repeat, and need no hashing."""
    return keys.is_sorted() or keys.n_unique() == len(keys)


def _edges(breaks: Bools) -> Ints:
    return np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(breaks) + 1]])


def _sort_order(keys: NDArray[Any] | None, values: NDArray[Any] | None) -> Ints:
    """A stable order by unit and time.

    Logs are often in time order already, and then the units alone need sorting. Packed above the row's number, they
    sort as plain integers, which is several times quicker than an indirect sort.
    """
    if keys is not None and keys.dtype.kind in "iu":
        bits, least = len(keys).bit_length(), keys.min()
        if int(keys.max()) - int(least) < 1 << (63 - bits):
            packed = np.sort((keys.astype(np.int64) - least.astype(np.int64)) << bits | np.arange(len(keys)))
            order: Ints = packed & ((1 << bits) - 1)
            if values is None or ((np.diff(values[order]) >= 0) | (np.diff(packed >> bits) > 0)).all():
                return order
    frame = pl.DataFrame({name: column for name, column in (("unit", keys), ("time", values)) if column is not None})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy().astype(np.int64)


def _refuse_repeats(table: Table, unit: str | None, time: str, repeats: Bools, local: Ints | None) -> None:
    if (row := first_true(repeats)) is None:
        return
    shared = f"time {quoted(table.column(time)[row])} in column {quoted(time)}"
    if unit is None:
        remedy = "If the log has several units, name their column with --unit. Otherwise drop one of the rows."
    else:
        shared = f"unit {quoted(table.column(unit)[row])} and {shared}"
        remedy = "Drop one of the rows, or use a time column that tells them apart."
    if local is not None and clock_change.in_repeated_hour(local[1:][repeats]).all() and len(table) > 2 * repeats.sum():
        shared += ", which may be in the repeated hour of a clock change"
        remedy = f"{clock_change.REMEDY} If the clock did not change: {remedy[0].lower()}{remedy[1:]}"
    if (count := int(repeats.sum())) > 1:
        remedy += f" At least {count:,} rows repeat so: look for a copy of a file, or exports that overlap."
    raise InputError(f"{table.where(row)} and {table.where(row + 1)} both have {shared}.", remedy)


def _largest_step(max_gap: Gap | None, kind: str, tick: int | None) -> float | None:
    """The largest step between rows that does not end a run, in the time column's own measure."""
    if max_gap is None:
        return 1 if kind == "index" else None
    size: object = max_gap
    seconds = None
    if isinstance(max_gap, timedelta):
        size, seconds = max_gap.total_seconds(), 1.0
    elif isinstance(max_gap, str) and (parts := re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|min|m|h|d|w)?\s*", max_gap)):
        size, seconds = float(parts[1]), _SECONDS.get(parts[2])
    if tick and seconds is None:  # Beside dates such as 20260131, a plain number counts days.
        seconds = tick / 1e6
    if kind == "stamp" and seconds is None:
        raise InputError(
            f"--max-gap is not a duration: {quoted(max_gap)}.",
            "For timestamps, give 30min, 6h or 2d when you read the log.",
        )
    if kind != "stamp" and seconds is not None:
        in_seconds = f"{real_number(size, '--max-gap', above=0) * seconds:.15g}"
        raise InputError(
            f"--max-gap is a duration: {quoted(max_gap)}.",
            f"The times are plain numbers, so give one when you read the log. In seconds it is {in_seconds}.",
        )
    return real_number(size, "--max-gap", above=0) * (1 if seconds is None else seconds * 1e6)
