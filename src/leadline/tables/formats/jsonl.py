"""This module reads JSON Lines. Every value is read as text, so that no row's types or keys depend on earlier rows."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

import polars as pl

from leadline.core.errors import InputError
from leadline.core.words import quoted
from leadline.tables.formats.reader import WHOLE, Format, TableInput
from leadline.tables.options import detection_note
from leadline.tables.rows import check_density, check_width, finish_blocks, without_blanks
from leadline.tables.table import Source, Table
from leadline.tables.text import blocks_of, count

_REMEDY = 'Write one object on each line, such as {"action": 1, "reward": 0.5}. In pandas, that is lines=True.'


def _knows(data: TableInput) -> bool:
    """Whether the text starts as an object or a list of objects does."""
    return re.match(r'\s*(\[\s*)?\{\s*["}]', data.text.sample) is not None


def _read(data: TableInput) -> Iterator[Table]:
    """A row for each object, with an empty cell for a key that it lacks."""
    keys = _file_keys(data) if data.block_bytes != WHOLE and data.source.is_file() else None  # A pipe gives one pass.
    blocks = _numbered_blocks(data, WHOLE if keys is None else data.block_bytes)
    tables = (_table(block, data.name, line, keys, data.options.decimal or ".") for line, block in blocks)
    return finish_blocks(
        tables, lambda: detection_note(data.name, [("JSON Lines", ""), *data.text.guesses()]), totals=False
    )


def _file_keys(data: TableInput) -> list[str]:
    """Every key of the file, from a pass of its own. An object's keys have no order, so they are sorted."""
    keys: set[str] = set()
    with closing(TableInput(data.source, data.options, data.block_bytes)) as again:
        for line, block in _numbered_blocks(again, data.block_bytes):
            keys.update(_block_keys(block, data.name, line))
            check_width(len(keys), data.name)
    return sorted(keys)


def _numbered_blocks(data: TableInput, block_bytes: int) -> Iterator[tuple[int, bytes]]:
    line = 1
    for block in blocks_of(data.text, block_bytes):
        yield line, block
        line += count(block, b"\n")


def _table(block: bytes, name: str, line: int, keys: Sequence[str] | None, decimal: str) -> Table:
    """The `decimal` mark is that of numbers in quotes. JSON's own numbers are rewritten to agree with it."""
    keys, lines = _block_keys(block, name, line) if keys is None else keys, count(block, b"\n")
    check_width(len(keys), name)
    check_density(block, lines, len(keys), name)
    schema, frame = dict.fromkeys(keys, pl.String), None
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_ndjson(block, schema=schema) if decimal == "." and _is_flat(block) else None
    if frame is None or frame.height != lines:
        records = list(_records(block, name, line, decimal))
        frame = pl.DataFrame({key: [record.get(key) for record in records] for key in keys}, schema=schema)
    source = Source(name, frame.height, line, first_row=line - 1)
    return without_blanks(Table(keys, frame.to_series, (source,), decimal=decimal))


def _block_keys(block: bytes, name: str, line: int) -> list[str]:
    if _is_flat(block):
        with suppress(pl.exceptions.PolarsError):
            return sorted(pl.scan_ndjson(block, infer_schema_length=None).collect_schema())
    return sorted({key for record in _records(block, name, line) for key in record})


def _is_flat(block: bytes) -> bool:
    """Polars is given only what it reads exactly: one object on each line, with nothing nested in it."""
    return b"[" not in block and b"\\ud" not in block and count(block, b"{") == count(block, b"\n")


def _records(block: bytes, name: str, first_line: int, decimal: str = ".") -> Iterator[dict[str, str | None]]:
    decoder = json.JSONDecoder(parse_float=lambda text: text.replace(".", decimal), parse_int=str, parse_constant=str)
    for line, text in enumerate(block.decode().split("\n")[:-1], first_line):
        try:
            record = decoder.decode(text) if text.strip() else {}
            cells = {
                key: one if one is None or isinstance(one, str) else json.dumps(one) for key, one in record.items()
            }
            "".join([*cells, *filter(None, cells.values())]).encode()  # JSON can hold a lone surrogate; UTF-8 cannot.
        except (ValueError, RecursionError, AttributeError) as error:
            raise InputError(f"{name}, line {line}: {quoted(text.strip())} is not a JSON object.", _REMEDY) from error
        yield cells


FORMAT = Format("text", _knows, _read)
