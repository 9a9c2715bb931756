"""Putting rows in order, and finding where units and runs begin.

A run is a stretch of one unit's rows with no gap in time. A window of past actions never leaves its run.
"""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leadline.core.arrays import Bools, Ints, first_true
from leadline.core.checks import real_number
from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.tables.numbers import require_plain
from leadline.tables.table import Table
from leadline.tables.times import times

Gap = float | str | timedelta
_SECONDS = {"ms": 1e-3, "s": 1, "min": 60, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True, eq=False)
class Layout:
    """Unit i holds rows `unit_edges[i]` to `unit_edges[i + 1]`, and likewise for runs.

    `entry_times` holds each unit's first time, if the log has times.
    """

    unit_edges: Ints
    run_edges: Ints
    entry_times: NDArray[Any] | None = None

    @property
    def rows(self) -> int:
        return int(self.unit_edges[-1])

    @property
    def units(self) -> int:
        return len(self.unit_edges) - 1

    @property
    def runs(self) -> int:
        return len(self.run_edges) - 1

    @cached_property
    def median_run(self) -> float:
        return float(np.median(np.diff(self.run_edges)))

    @cached_property
    def longest_run(self) -> int:
        return int(np.diff(self.run_edges).max())

    def rows_of(self, units: Ints) -> Ints:
        """The rows of some of the units, given in order."""
        return spans(self.unit_edges[units], self.unit_edges[units + 1])

    def of_rows(self, rows: Ints) -> "Layout":
        """The layout of some of the rows, given in order. A row that is left out ends a run."""
        unit, run = (np.searchsorted(edges, rows, side="right") - 1 for edges in (self.unit_edges, self.run_edges))
        unit_edges = _edges(np.diff(unit) > 0)
        entry_times = None if self.entry_times is None else self.entry_times[unit[unit_edges[:-1]]]
        return Layout(unit_edges, _edges((np.diff(run) > 0) | (np.diff(rows) > 1)), entry_times)


def spans(starts: Ints, stops: Ints) -> Ints:
    """The numbers from each start up to its stop, one stretch after another."""
    ends = np.cumsum(stops - starts)
    return np.arange(ends[-1]) + np.repeat(stops - ends, stops - starts)


def arrange(table: Table, unit: str | None, time: str | None, max_gap: Gap | None) -> tuple[Table, Layout]:
    """The table with each unit's rows together and in time order, and its layout."""
    if time is None and max_gap is not None:
        raise InputError("--max-gap needs a time column.", "Name it with --time.")
    clock = None if time is None else times(table, time)
    keys = None if unit is None else _unit_keys(table, unit)
    same_unit = np.ones(len(table) - 1, dtype=bool) if keys is None else _equal_neighbours(keys)
    unit_edges = _edges(~same_unit)
    values = None if clock is None else clock.values
    together = keys is None or _all_distinct(keys.gather(unit_edges[:-1]))
    if not together or (values is not None and (same_unit & (values[1:] <= values[:-1])).any()):
        order = _order(keys, values)
        table, values = table.take(order), None if values is None else values[order]
        if keys is not None:
            same_unit = _equal_neighbours(keys.gather(order))
            unit_edges = _edges(~same_unit)
        if time is not None and values is not None:
            _refuse_repeats(table, unit, time, same_unit & (values[1:] == values[:-1]))
    if clock is None or values is None:
        return table, Layout(unit_edges, unit_edges)
    largest = _largest_step(max_gap, clock.kind)
    entry_times = values[unit_edges[:-1]]
    steps_of_one = clock.kind == "index" and (values[unit_edges[1:] - 1] - entry_times < np.diff(unit_edges)).all()
    if largest is None or (steps_of_one and largest >= 1):
        return table, Layout(unit_edges, unit_edges, entry_times)
    return table, Layout(unit_edges, _edges(~same_unit | (np.diff(values) > largest)), entry_times)


def _unit_keys(table: Table, unit: str) -> pl.Series:
    """Units are names: `007` and `7` differ, and `NA` may be somebody's initials."""
    require_plain(table, unit)
    keys = table.column(unit)
    if keys.dtype.is_float():
        keys = keys.fill_nan(None)
    elif not keys.dtype.is_integer():
        keys = keys.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None)
        keys = keys.str.replace(r"^(\d+)\.0$", "$1")  # A spreadsheet or a join may have turned 3 into 3.0.
    if keys.has_nulls():
        raise table.error(keys.is_null().arg_true()[0], unit, "the unit is missing.", "Name the unit in every row.")
    return keys


def _equal_neighbours(keys: pl.Series) -> Bools:
    if keys.dtype.is_numeric():
        values = keys.to_numpy()
        return np.asarray(values[1:] == values[:-1])
    return (keys.slice(1) == keys.slice(0, len(keys) - 1)).to_numpy()


def _all_distinct(keys: pl.Series) -> bool:
    if keys.is_sorted():  # Neighbours differ already, so nothing repeats, and no hashing is needed.
        return True
    return keys.n_unique() == len(keys)


def _edges(breaks: Bools) -> Ints:
    return np.concatenate([[0], np.flatnonzero(breaks) + 1, [len(breaks) + 1]])


def _order(keys: pl.Series | None, values: NDArray[Any] | None) -> Ints:
    frame = pl.DataFrame({name: column for name, column in (("unit", keys), ("time", values)) if column is not None})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy().astype(np.int64)


def _refuse_repeats(table: Table, unit: str | None, time: str, repeats: Bools) -> None:
    if (row := first_true(repeats)) is None:
        return
    shared = f"time {quoted(table.column(time)[row])} in column {quoted(time)}"
    if unit is None:
        remedy = "If the log has several units, name their column with --unit. Otherwise drop one of the rows."
    else:
        shared = f"unit {quoted(table.column(unit)[row])} and {shared}"
        remedy = "Drop one of the rows, or use a time column that tells them apart."
    raise InputError(f"{table.where(row)} and {table.where(row + 1)} both have {shared}.", remedy)


def _largest_step(max_gap: Gap | None, kind: str) -> float | None:
    """The largest step between rows that does not end a run, in the time column's own measure."""
    if max_gap is None:
        return 1 if kind == "index" else None
    size: object = max_gap
    seconds = None
    if isinstance(max_gap, timedelta):
        size, seconds = max_gap.total_seconds(), 1.0
    elif isinstance(max_gap, str) and (parts := re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|min|m|h|d|w)?\s*", max_gap)):
        size, seconds = float(parts[1]), _SECONDS.get(parts[2])
    if kind == "stamp" and seconds is None:
        raise InputError(f"--max-gap {max_gap} is not a duration.", "The times are stamps: write 30min, 6h or 2d.")
    if kind != "stamp" and seconds is not None:
        raise InputError(f"--max-gap {max_gap} is a duration.", "The times are plain numbers: give a plain number.")
    return real_number(size, "--max-gap", above=0) * (1 if seconds is None else seconds * 1e6)
