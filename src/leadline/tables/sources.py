"""This module reads a table from any source that a user may give, joins the tables of several files, and writes one."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from leadline.core.errors import InputError, with_flags
from leadline.core.files import atomic_write
from leadline.core.findings import Finding
from leadline.core.inputs import added
from leadline.tables import formats
from leadline.tables.casts.times import serial_note
from leadline.tables.dtypes import common_type, widened
from leadline.tables.formats.reader import Format, NoRows, no_rows
from leadline.tables.listing import Listing, listing_of, with_folder_columns
from leadline.tables.options import DETECT, ReadOptions, merged_notes, without_flags
from leadline.tables.table import Table

_FORMULA = r"^([=+@\t\r]|-[\s\S])"
_NUMBER = r"^[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_WRITTEN_ROWS = 2_000_000  # At a time, since Ctrl-C cannot end one call of Polars.
EVERY_FILE = "Every file of a log needs the columns in use."


def read_table(source: object, options: ReadOptions = DETECT, *, extra: Sequence[Format] = ()) -> Table:
    """Read a path, pattern or folder, a list of those (joined in order), a DataFrame, a dict or a Minari dataset.

    The `extra` formats are asked as well as those of `formats.FORMATS`.
    """
    if (listing := listing_of(source, extra)) is None:
        return _joined(list(formats.read_blocks(source, options, extra=extra)))
    return read_files(listing, options, extra)


def read_files(listing: Listing, options: ReadOptions, extra: Sequence[Format] = ()) -> Table:
    """The rows of all these files. Those without rows are skipped, with a note."""
    tables, empty = [], []
    for path, folder_values in listing.files:
        own: list[Table] = []
        with suppress(NoRows):
            own = [with_folder_columns(one, folder_values) for one in formats.read_blocks(path, options, extra=extra)]
        tables += [replace(table, findings=(*table.findings, *serial_note(table))) for table in own]
        empty += [] if own else [str(path)]
    if not tables:
        raise no_rows_in(empty)
    table = _joined(tables)
    findings = (*table.findings, *listing.findings(empty))
    return replace(table, findings=findings, passed_over=(*listing.passed_over, *empty))


def no_rows_in(files: Sequence[str]) -> InputError:
    """The error for files that are all empty."""
    return no_rows(files[0] + f", like the {len(files) - 1:,} more," * (len(files) > 1))


def read_side_table(source: object) -> Table:
    """Read a table that the options do not reach, such as a policy's. No message about it names one of their flags.

    Its findings are only those about files and rows that were left out or filled in.
    """
    try:
        table = read_table(source)
    except InputError as error:
        cause, remedy = with_flags(error)
        raise InputError(cause, without_flags(remedy)) from error
    losses: tuple[Finding, ...] = tuple(one for one in table.findings if one.code not in ("file-form", "serial-dates"))
    return replace(table, findings=losses, has_flags=False)


def read_and_warn(source: object) -> Table:
    """As `read_side_table`, for a caller without a result to hold the findings. They become Python warnings."""
    table = read_side_table(source)
    for finding in table.findings:
        warnings.warn(f"{finding.message} {finding.remedy}", stacklevel=2)
    return table


def joined_names(tables: Sequence[Table]) -> list[str]:
    """The first table's columns, then those that later ones add."""
    names = list(tables[0].names)
    for table in tables[1:]:
        known = replace(tables[0], names=tuple(names))
        names += [name for name in table.names if name and name not in names and known.find(name) is None]
    return names


def _joined(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    names = joined_names(tables)

    def load(position: int) -> pl.Series:
        pieces = [table.load(table.names.index(table.require(names[position], EVERY_FILE))) for table in tables]
        common = common_type([piece.dtype for piece in pieces])
        return pl.concat([_as_type(piece, common) for piece in pieces], rechunk=True)

    sources = tuple(table.sources[0] for table in tables)
    origin = None
    if any(table.origin is not None for table in tables):
        offsets = np.cumsum([0, *(source.rows for source in sources)])
        origin = np.concatenate([offset + table.source_rows() for offset, table in zip(offsets, tables, strict=False)])
    marks = tuple(table.decimal for table in tables)
    findings = merged_notes([finding for table in tables for finding in table.findings])
    decimals = marks if len(set(marks)) > 1 else ()
    table = Table(names, load, sources, origin, marks[0], findings, tables[0].dates, decimals)
    # A column keeps its labels' codes if every file has labels for it, and they agree.
    codes = {
        name: merged
        for name in tables[0].value_labels
        for merged in [{text: code for one in tables for text, code in one.value_labels.get(name, {}).items()}]
        if all(name in one.value_labels and one.value_labels[name].items() <= merged.items() for one in tables)
    }
    return replace(table, value_labels=codes, left_out=added(*(one.left_out for one in tables)))


def _as_type(piece: pl.Series, common: pl.DataType) -> pl.Series:
    if piece.dtype == common:
        return piece
    return piece.to_frame().select(widened(pl.first(), piece.dtype, common)).to_series()


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, as the name's ending says."""
    check_table_name(path)
    with atomic_write(path) as stream:
        try:
            if path.suffix.lower() == ".parquet":
                frame.write_parquet(stream)
            else:
                for start in range(0, max(frame.height, 1), _WRITTEN_ROWS):
                    _escape_formulas(frame.slice(start, _WRITTEN_ROWS)).write_csv(stream, include_header=not start)
        except pl.exceptions.ComputeError as error:
            if "os error" not in str(error):
                raise
            raise OSError(str(error).rpartition(": ")[2]) from error  # This is how Polars reports a full disk.


def _escape_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula. Reading the file removes it again."""
    text = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
    names = pl.DataFrame({"name": frame.columns}, schema={"name": pl.String})
    guard = pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'$1"))
    return frame.with_columns(guard).rename(dict(zip(frame.columns, names.select(guard).to_series(), strict=True)))


def check_table_name(path: Path) -> None:
    """Refuse an output name whose format is unknown."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell which format to write to {path}.", "End the name with .csv or .parquet.")
