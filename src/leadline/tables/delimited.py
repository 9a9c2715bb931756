"""Reading delimited text, every cell as text."""

import csv
import io
from dataclasses import replace

import numpy as np
import polars as pl

from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.core.words import counted
from leadline.tables.sniff import SAMPLE_BYTES, Dialect, as_utf8, sniff
from leadline.tables.table import Source, Table

_TOTALS = ("total", "totals", "total:", "grand total", "sum")


def read_delimited(data: bytes, name: str) -> Table:
    """The rows under the header, without blank rows or a closing row of totals."""
    data = as_utf8(data, name)
    dialect = sniff(data[:SAMPLE_BYTES].decode(errors="ignore"), name)
    lines = data.split(b"\n", dialect.header_lines)
    body = lines[-1] if len(lines) > dialect.header_lines else b""
    frame, findings = _parse(body, dialect, name)
    in_step = frame.height == body.count(b"\n") + (not body.endswith(b"\n"))
    source = Source(name, frame.height, dialect.header_lines + 1 if in_step else None)
    table = Table(dialect.header, frame.to_series, (source,), decimal=dialect.decimal, findings=findings)
    empty = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
    if (blank := frame.select(empty).to_series()).any():
        table = table.take(np.flatnonzero(~blank.to_numpy()))
    return _without_totals(table, frame)


def _parse(body: bytes, dialect: Dialect, name: str) -> tuple[pl.DataFrame, tuple[Finding, ...]]:
    """Polars reads a regular file. It pads short rows in silence, so anything else goes row by row."""
    schema = {str(position): pl.String for position in range(len(dialect.header))}
    separator = dialect.separator.encode()
    if b'"' not in body or separator + b' "' not in body:
        try:
            frame = pl.read_csv(body, has_header=False, separator=dialect.separator, schema=schema)
        except (pl.exceptions.PolarsError, ValueError):
            pass
        else:
            full = b'"' not in body and body.count(separator) == frame.height * (frame.width - 1)
            if full or not frame.to_series(frame.width - 1).has_nulls():
                return frame, ()
    rows, findings = _parse_by_row(body, dialect, name)
    return pl.DataFrame(rows, schema=schema, orient="row"), findings


def _parse_by_row(body: bytes, dialect: Dialect, name: str) -> tuple[list[list[str | None]], tuple[Finding, ...]]:
    width = len(dialect.header)
    reader = csv.reader(io.StringIO(body.decode()), delimiter=dialect.separator, skipinitialspace=True, strict=True)
    rows: list[list[str | None]] = []
    short: list[int] = []
    line = dialect.header_lines + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[width:]):
                raise InputError(
                    f"{name}, line {line}: {len(cells)} cells under a header of {width}.",
                    f"Put quotes around any cell that holds {dialect.separator!r}, and give every column a name.",
                )
            if len(cells) < width and any(cell.strip() for cell in cells):
                short.append(line)
            rows.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
            line = dialect.header_lines + reader.line_num + 1
    except csv.Error as error:
        remedy = "Close the quote, and write a quote inside a cell twice."
        raise InputError(f"{name}, line {line}: a quoted cell is malformed ({error}).", remedy) from error
    if not short:
        return rows, ()
    message = f"{name} has {counted(len(short), 'row')} with fewer cells than the header, the first on line {short[0]}."
    remedy = "The last columns of those rows were read as empty. Check that the file was not cut short."
    return rows, (Finding("short-rows", "warning", message, remedy),)


def _without_totals(table: Table, frame: pl.DataFrame) -> Table:
    last = len(table) - 1
    if last < 1:
        return table
    cells = frame.row(last if table.origin is None else int(table.origin[last]))
    position, label = next((position, cell) for position, cell in enumerate(cells) if cell and cell.strip())
    if label.strip().casefold() not in _TOTALS or (frame.to_series(position) == label).sum() > 1:
        return table
    message = f"{table.where(last)} looks like a row of totals, and was left out."
    note = Finding("totals-row", "note", message, "If it is data, change its first cell.")
    return replace(table.take(np.arange(last)), findings=(*table.findings, note))
