"""A look inside a zipped workbook before it is loaded.

The loader holds a sheet as a full rectangle, with a copy of each shared text, so a small file can ask for any amount of
memory. It also turns a failed formula into an empty cell, without a word. Both show only in the XML.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.parsers import expat

from leadline.core import limits
from leadline.core.errors import InputError

_CHUNK_BYTES = 1 << 20
_PLACE = re.compile(rb"""<(?:\w+:)?c\s(?:[^>]*?\s)??r=["']([A-Za-z]{1,9})(\d{1,18})["'][^>]*(?<!/)>""")
_SHARED = re.compile(rb"""t=["']s["'][^>]*>\s*<(?:\w+:)?v>(\d{1,18})<""")
_TEXT_START = re.compile(rb"<(?:\w+:)?si[\s/>]")
# An error other than #N/A, which means missing; or a formula that was never calculated.
_FAILED = re.compile(rb"<v>#(?!N/A)|</f>(?:<v ?/>|<v></v>)?</c>")
_ODS_TAG = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)((?:\s[^>]*)?)>")
_ODS_REPEAT = re.compile(rb"""-repeated=["'](\d{1,18})""")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    expat.ExpatError,
    ElementTree.ParseError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    ValueError,
)
_SAVE_AS = "Save the table as .xlsx, CSV or Parquet. Unpack any archive but gzip."


def inspect(data: bytes, name: str) -> list[str | None]:
    """Refuse a workbook that is too large. For each sheet, give its first cell whose formula has no value."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
            _check_bytes(sum(part.file_size for part in parts), name)
            for part in parts:  # The loader never returns from some XML that lacks a closing tag.
                if part.file_size and part.filename.startswith(("xl/", "content.xml")):
                    with archive.open(part) as stream:
                        expat.ParserCreate().ParseFile(stream)
            if "xl/workbook.xml" in archive.namelist():
                texts = _text_sizes(archive)
                return [_excel_sheet(archive, part, texts, name) for part in _sheet_parts(archive)]
            if "content.xml" in archive.namelist():
                return _open_document(archive, name)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}.", "Copy or export the file again.") from error
    raise InputError(f"{name} is an archive, but not an .xlsx or .ods workbook.", _SAVE_AS)


def _pieces(archive: zipfile.ZipFile, part: str, ending: bytes) -> Iterator[bytes]:
    """The part's XML, cut only after an `ending`."""
    rest = bytearray()
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            before, found, after = chunk.rpartition(ending)
            if found:
                yield bytes(rest) + before + found
                rest.clear()
            rest += after
    yield bytes(rest)


def _sheet_parts(archive: zipfile.ZipFile) -> list[str]:
    book, links = (
        ElementTree.fromstring(archive.read(part)) for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    ids = [value for sheet in book.findall(".//{*}sheet") for key, value in sheet.items() if key.endswith("}id")]
    return [posixpath.normpath(posixpath.join("/xl", targets[one])).lstrip("/") for one in ids]


def _text_sizes(archive: zipfile.ZipFile) -> list[int]:
    parts = [part for part in archive.namelist() if part.lower() == "xl/sharedstrings.xml"]
    pieces = (piece for part in parts for piece in _pieces(archive, part, b"si>"))
    sizes = [0]
    for piece in pieces:
        first, *others = map(len, _TEXT_START.split(piece))
        sizes[-1] += first
        sizes += others
    return sizes[1:]


def _excel_sheet(archive: zipfile.ZipFile, part: str, texts: list[int], name: str) -> str | None:
    rows = columns = 0
    size, failed = archive.getinfo(part).file_size, None
    for piece in _pieces(archive, part, b"c>"):
        _check_bytes(size := size + sum(texts[int(index)] for index in _SHARED.findall(piece)), name)
        if places := _PLACE.findall(piece):
            letters, digits = map(set, zip(*places, strict=True))
            rows, columns = max(rows, *map(int, digits)), max(columns, *map(_column_number, letters))
            _check_cells(rows, columns, name)
        for found in () if failed else _FAILED.finditer(piece):
            cell = piece[max(piece.rfind(b"<c ", 0, found.start()), 0) : found.end()]
            if b't="str"' not in cell and (place := _PLACE.match(cell)):  # A formula may give empty text.
                failed = f"cell {place[1].decode()}{place[2].decode()}"
                break
    return failed


def _open_document(archive: zipfile.ZipFile, name: str) -> list[str | None]:
    failed: list[str | None] = []
    row = column = columns = repeats = cells = size = 0
    for piece in _pieces(archive, "content.xml", b"table-cell>"):
        for tag in _ODS_TAG.finditer(piece):
            times = int(found[1]) if (found := _ODS_REPEAT.search(tag[2])) else 1
            if tag[1] == b"table":
                failed.append(None)
                row = columns = 0
            elif tag[1] == b"table-row":
                row, column, repeats = row + times, 0, times
            else:
                column += times
                if b"value" in tag[2]:
                    columns, cells = max(columns, column), cells + times * repeats
                    _check_cells(row, columns, name)
                    _check_cells(cells, 1, name)  # All sheets are loaded at once.
                if b"value" in tag[2] and times * repeats > 1 and not tag[2].endswith(b"/"):
                    size += times * repeats * (piece.find(b"table-cell>", tag.end()) - tag.end())
                    _check_bytes(size, name)
                if b'value-type="error"' in tag[2] and b"#N/A" not in piece[tag.end() : tag.end() + 20]:
                    failed[-1] = failed[-1] or f"row {row}, column {column}"
    return failed


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _check_bytes(size: int, name: str) -> None:
    if size > limits.WORKBOOK_BYTES:
        cause = f"{name} unpacks to more than {limits.WORKBOOK_BYTES >> 20:,} MB, too much for a workbook."
        raise InputError(cause, "Save the table as CSV or Parquet.")


def _check_cells(rows: int, columns: int, name: str) -> None:
    if rows * columns > limits.CELLS:
        cause = f"{name} spans {rows * columns:,} cells or more; at most {limits.CELLS:,} can be read."
        raise InputError(cause, "Delete any stray cell far from the table, or save the table as CSV or Parquet.")
