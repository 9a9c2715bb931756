"""This module puts a log's units in the order of their names, which does not depend on the order of its rows.

Names that are numbers come first, by value, whether the file holds them as numbers or as text.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leadline.core.arrays import Hashes, Ints
from leadline.logs.arrays import LogArrays
from leadline.logs.layout import unit_hashes, unit_names
from leadline.logs.log import Log, sum_over

NAME_ORDER = ("number", "name")


def hashes_by_unit(log: LogArrays) -> Hashes:
    """The hash of each unit's name."""
    return unit_hashes(log.setting.table.take(log.layout.unit_edges[:-1]), log.roles.unit)


def units_of(log: LogArrays) -> pl.DataFrame:
    """A row for each unit, in the log's order: the columns of `NAME_ORDER`, its `hash`, and its number of `rows`."""
    edges, names = log.layout.unit_edges, pl.Series([""])
    if log.roles.unit is not None:
        own = unit_names(log.setting.table.take(edges[:-1]), log.roles.unit)[0]
        names = own.cast(pl.String).str.strip_suffix(".0") if own.dtype.is_float() else own.cast(pl.String)
    numbers = names.cast(pl.Float64, strict=False).fill_nan(None).fill_null(np.inf)
    return pl.DataFrame({"number": numbers, "name": names, "hash": hashes_by_unit(log), "rows": np.diff(edges)})


def in_name_order(units: pl.DataFrame) -> Ints:
    """The indices that sort a frame from `units_of`."""
    return units.select(pl.arg_sort_by(NAME_ORDER)).to_series().to_numpy().astype(np.int64)


def first_units(
    log: Log, *, units: int | None = None, rows: int | None = None, steps: int | None = None
) -> pl.DataFrame:
    """The first units by name, as from `units_of`: at most so many, and no more than it takes to hold so many rows.

    Only the first `steps` rows of each unit count.
    """
    return sum_over(log, partial(_first_in_part, units or log.rows, rows or log.rows, steps or log.rows)).frame


@dataclass(frozen=True, eq=False)
class _FirstUnits:
    frame: pl.DataFrame
    max_units: int
    max_rows: int

    def __add__(self, other: _FirstUnits) -> _FirstUnits:
        return _first_of(pl.concat([self.frame, other.frame]), self.max_units, self.max_rows)


def _first_of(units: pl.DataFrame, max_units: int, max_rows: int) -> _FirstUnits:
    earlier = pl.col("rows").cum_sum() - pl.col("rows")
    return _FirstUnits(units.sort(NAME_ORDER).head(max_units).filter(earlier < max_rows), max_units, max_rows)


def _first_in_part(max_units: int, max_rows: int, max_steps: int, log: LogArrays) -> _FirstUnits:
    return _first_of(units_of(log).with_columns(pl.col("rows").clip(upper_bound=max_steps)), max_units, max_rows)
