"""Working out how a delimited text file is laid out, from its first lines."""

import codecs
import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from leadline.core.errors import InputError

SAMPLE_BYTES = 1 << 20
_SAMPLE_ROWS = 200
_SEPARATORS = "\t;|,"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@dataclass(frozen=True)
class Dialect:
    """The separator, the header's cells, the lines up to the header's end, and the decimal mark if it shows."""

    separator: str
    header: list[str]
    header_lines: int
    decimal: str | None


def as_utf8(data: bytes, name: str) -> bytes:
    """The text in UTF-8, without a mark, and with plain line feeds."""
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    start = data[:200]
    if encoding is None and start.count(0) > len(start) / 3:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        if encoding is not None:
            data = data.decode(encoding).encode()
        elif not data.isascii():
            try:
                data.decode()
            except UnicodeDecodeError:
                data = data.decode("cp1252").encode()
        readable = b"\0" not in data[:SAMPLE_BYTES]
    except UnicodeError:
        readable = False
    if not readable:
        raise InputError(f"{name} is neither text nor Parquet.", "Save the table as CSV in UTF-8, or as Parquet.")
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def sniff(sample: str, name: str) -> Dialect:
    """The separator under which most rows are as wide as the header wins."""
    declared = re.match(r'"?sep=(.)"?[,;\t|]*\n', sample, re.IGNORECASE)
    body = sample[declared.end() :] if declared else sample
    candidates = [found for mark in (declared[1] if declared else _SEPARATORS) if (found := _try(body, mark))]
    if not candidates:
        remedy = "Give it a header row and at least two columns, with commas, semicolons, tabs or pipes between them."
        raise InputError(f"{name} does not hold a table.", remedy)
    _, best = max(candidates, key=lambda candidate: candidate[0])
    return Dialect(best.separator, best.header, best.header_lines + bool(declared), best.decimal)


def _try(sample: str, separator: str) -> tuple[tuple[int, int], Dialect] | None:
    reader = csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    try:
        for cells in islice(reader, _SAMPLE_ROWS):
            if any(cell.strip() for cell in cells) and not (cells[0].startswith("# ") and not rows):
                rows.append((reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error:
        pass  # An unclosed quote: the rows before it still show the layout, and reading reports the line.
    filled = [sum(map(bool, cells)) for _, cells in rows]
    if max(filled, default=0) < 2:
        return None
    # Title rows fill few cells. A header fills about as many as a typical row: it may leave an index unnamed.
    typical = sorted(filled)[len(filled) // 2]
    at = next(index for index, count in enumerate(filled) if count >= max(2, typical - 1))
    if at + 1 < len(rows) and filled[at] < filled[at + 1] and not any(map(_is_number, rows[at + 1][1])):
        at += bool(rows[at][1][0])
    line, header = rows[at]
    body = [cells for _, cells in rows[at + 1 :]]
    score = (1 + sum(len(cells) >= len(header) for cells in body), len(header))
    return score, Dialect(separator, header, line, _decimal_mark(body, separator))


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+%?", cell) is not None


def _decimal_mark(rows: list[list[str]], separator: str) -> str | None:
    """The mark that some cell uses in a way that cannot be grouped thousands."""
    cells = [cell for row in rows for cell in row]
    marks = [
        mark
        for mark in ".,"
        if any(re.fullmatch(rf"[-+]?(0[{mark}]\d+|\d+[{mark}](\d{{1,2}}|\d{{4,}}))\s?%?", cell) for cell in cells)
    ]
    if len(marks) == 1:
        return marks[0]
    return "." if separator == "," else None
