"""This module turns the types that Parquet and Arrow can hold into plain ones, and finds the type that files share."""

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

_ANY_ZONE, _ANY_ZONE_LOCK = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR", threading.RLock()
_OFFSET_ZONE = re.compile(rb"\x06\0\0\0[-+]\d\d:(?!00)\d\d")  # As a string of an Arrow schema, after its length.
_PERIOD_SECONDS = {"h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1}
_TAIL = "[89ab][0-9a-f]"
_HEX_OF_TEXT = (  # Printable UTF-8.
    f"^(?:[2-7][0-9a-f]|(?:c[2-9a-f]|d[0-9a-f]|e0[ab][0-9a-f]|ed[89][0-9a-f]|e[1-9a-cef]{_TAIL}"
    f"|f0[9ab][0-9a-f]{_TAIL}){_TAIL})*$"
)


def has_offset_zone(arrow_schema: bytes) -> bool:
    """Whether a column's time zone is an offset such as +05:30, which Polars reads only under `any_zone`."""
    return _OFFSET_ZONE.search(arrow_schema) is not None


@contextmanager
def any_zone(is_needed: bool) -> Iterator[None]:
    """Let Polars read such a zone. Its only option for that is an environment variable, which is removed again."""
    if not is_needed:
        yield
        return
    with _ANY_ZONE_LOCK:
        before, os.environ[_ANY_ZONE] = os.environ.get(_ANY_ZONE), "1"
        try:
            yield
        finally:
            if before is None:
                del os.environ[_ANY_ZONE]
            else:
                os.environ[_ANY_ZONE] = before


def plain(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """The column as numbers, text or times.

    Bytes become their text, or else a UUID or hexadecimal digits. Periods of pandas that last a day or less become
    their starts, and longer ones stay consecutive numbers. Times with an offset become the same instants in UTC.
    """
    if isinstance(dtype, pl.BaseExtension):
        stored = column.ext.storage()
        period = json.loads(dtype.ext_metadata() or "{}").get("freq") if dtype.ext_name() == "pandas.period" else None
        if period == "D":
            return stored.cast(pl.Date)
        if period in _PERIOD_SECONDS:
            return (stored * (_PERIOD_SECONDS[period] * 1_000_000)).cast(pl.Datetime("us"))
        return plain(stored, dtype.ext_storage())  # type: ignore[arg-type]
    if dtype == pl.Binary:
        digits = column.bin.encode("hex")
        text = pl.when(digits.str.contains(_HEX_OF_TEXT)).then(digits).str.decode("hex").cast(pl.String)
        return text.fill_null(digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5"))
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    return column


def plain_columns(frame: pl.LazyFrame) -> pl.LazyFrame:
    """The frame with `plain` applied to each column that it changes."""
    columns = ((pl.nth(at), name, dtype) for at, (name, dtype) in enumerate(frame.collect_schema().items()))
    changed = [new.alias(name) for old, name, dtype in columns if (new := plain(old, dtype)) is not old]
    return frame.with_columns(changed) if changed else frame


def plain_series(series: pl.Series) -> pl.Series:
    """As `plain`, for a column in memory."""
    column = plain(stored := pl.first(), series.dtype)
    return series if column is stored else series.to_frame().select(column).to_series()


def common_type(types: Sequence[pl.DataType]) -> pl.DataType:
    """A type that holds one column's values from every file."""
    types = [kind for kind in types if kind != pl.Null] or [pl.Null()]
    if all(kind == types[0] for kind in types):
        return types[0]
    if all(kind.is_integer() or kind == pl.Boolean for kind in types):
        return pl.String() if pl.UInt64 in types else pl.Int64()  # No plain integer holds both signed and 64-bit ids.
    if all(kind == pl.Duration for kind in types):
        return pl.Duration("us")
    return pl.Float64() if all(kind.is_numeric() or kind == pl.Boolean for kind in types) else pl.String()


def widened(column: pl.Expr, own: pl.DataType, common: pl.DataType) -> pl.Expr:
    """One file's column in the common type. A single-precision 0.3 becomes the 0.3 of the other files."""
    return (column.cast(pl.String) if own == pl.Float32 and common != own else column).cast(common)
