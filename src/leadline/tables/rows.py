"""Rows that are not data, in text and in workbooks alike: blank ones, and a last one of totals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from leadline.core import limits
from leadline.core.errors import InputError
from leadline.core.findings import Finding
from leadline.tables.table import Table

_WORDS = (  # As people and their spreadsheets label such a row, in several languages.
    *("total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtsumme", "gesamtergebnis", "ergebnis"),
    *("insgesamt", "somme", "total général", "totaal", "eindtotaal", "totale", "totale complessivo", "somma", "suma"),
    *("total general", "soma", "total geral", "summa", "totalt", "i alt", "yhteensä", "razem", "celkem", "összesen"),
    *("итого", "合计", "总计", "合計", "합계"),
)
_TOTALS = {word + end for word in _WORDS for end in ("", ":")}
_SPELLINGS = sorted({case(word) for word in _TOTALS for case in (str.lower, str.upper, str.title, str.capitalize)})


def check_width(columns: int, name: str) -> None:
    """Refuse a table that is wider than any log."""
    if columns > limits.COLUMNS:
        cause = f"{name} has {columns:,} columns; at most {limits.COLUMNS:,} can be read."
        raise InputError(cause, "Give one row for each step, and keep only the columns in use.")


def check_spread(block: bytes, lines: int, columns: int, name: str) -> None:
    """Refuse text that would fill memory with cells that it does not even hold."""
    if lines * columns > len(block) + limits.CELLS:
        cause = f"{name} has {lines:,} lines under {columns:,} columns, but most of them are empty or short."
        raise InputError(cause, "Remove the empty lines, and keep only the columns in use.")


def without_blanks(table: Table) -> Table:
    """Leave out the rows in which every cell is empty."""
    blank = None
    for position in reversed(range(len(table.names))):
        cells = table.load(position) if blank is None else table.load(position).gather(blank)
        empty = (cells.str.strip_chars().fill_null("") == "").arg_true()
        blank = empty if blank is None else blank.gather(empty)
        if not len(blank):
            return table
    return table if blank is None else table.take(np.delete(np.arange(len(table)), blank.to_numpy()))


def finished(
    blocks: Iterable[Table], findings: Callable[[], Sequence[Finding]], *, totals: bool = True
) -> Iterator[Table]:
    """The blocks that have rows. The last loses a row of totals, and carries the findings about the whole file."""
    held: list[Table] = []
    worded: set[int] = set()  # Columns in which "total" is a value like any other.
    for block in filter(len, blocks):
        while len(held) > (len(block) == 1):  # A block of one row may yet vanish.
            worded |= _worded(held[0]) if totals else set()
            yield held.pop(0)
        held.append(block)
    if not held:
        return
    last, notes = held.pop(), tuple(findings())
    position = _totals_label(last) if totals and (held or len(last) > 1) else None
    if position is not None:
        rest = last.take(np.arange(len(last) - 1))
        if position not in worded.union(*map(_worded, [*held, rest])):
            message = f"{last.where(len(last) - 1)} looks like a row of totals, and was left out."
            notes += (Finding("totals-row", "note", message, "If it is data, change its first cell."),)
            last = rest if len(rest) else held.pop()
    yield from held
    yield replace(last, findings=notes)


def _totals_label(table: Table) -> int | None:
    """The column of the last row's first filled cell, if that cell says "total"."""
    row = len(table) - 1 if table.origin is None else int(table.origin[-1])
    cells = ((table.load(position)[row] or "").strip() for position in range(len(table.names)))
    return next((at if cell.casefold() in _TOTALS else None for at, cell in enumerate(cells) if cell), None)


def _worded(table: Table) -> set[int]:
    columns = (table.load(position) for position in range(len(table.names)))
    kept = (column if table.origin is None else column.gather(table.origin) for column in columns)
    return {position for position, column in enumerate(kept) if _says_total(column)}


def _says_total(column: pl.Series) -> bool:
    return str(column.max() or "") >= _SPELLINGS[0] and column.is_in(_SPELLINGS).any()  # Digits sort before letters.
