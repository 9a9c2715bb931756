"""This module defines `Table`: columns that remember where each row came from, so that an error can point at it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leadline.core.arrays import Bools, Ints
from leadline.core.errors import InputError
from leadline.core.findings import Finding, Subject
from leadline.core.inputs import InputSummary, added, summary_of
from leadline.core.words import listed, quoted, suggestion
from leadline.tables.options import without_flags


@dataclass(frozen=True)
class Source:
    """One file or DataFrame, or one block of a file.

    Attributes:
        name: What messages call it.
        rows: Its number of rows, blank ones included.
        first_line: The line of its first row in a text file, or that row's number in a sheet.
        in_memory: Whether it is a DataFrame or the like, whose rows also have an index from 0.
        first_row: The number of rows in earlier blocks of the file.
        breaks: The index of a row, once for each line end inside its cells.
        sheet: The name of the workbook's sheet.
    """

    name: str
    rows: int
    first_line: int | None = None
    in_memory: bool = False
    first_row: int = 0
    breaks: Ints | None = field(default=None, compare=False)
    sheet: str | None = None

    def describe(self, index: int) -> str:
        """A row's place, for a message. Rows count from 1, below the header."""
        row = self.first_row + index
        if self.first_line is not None and self.sheet is not None:
            return f"row {row + 1} (row {self.first_line + index} of sheet {quoted(self.sheet)})"
        if self.first_line is not None:
            inside = 0 if self.breaks is None else int(self.breaks.searchsorted(index))
            return f"row {row + 1} (line {self.first_line + index + inside})"
        return f"row {row + 1}" + (f" (index {row})" if self.in_memory else "")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, loaded when first used.

    Attributes:
        names: The columns' names, as the source spells them.
        load: It gives the column at a position, over all the rows of `sources`.
        sources: Where those rows came from, in order.
        origin: The indices of this table's rows among them, or None for all of them.
        decimal: The decimal mark of numbers that are held as text, or None if the file does not show it.
        findings: What was noticed while reading.
        dates: As in `ReadOptions`.
        decimals: The decimal mark of each source, if they differ.
        conventions: Only in one part of a large log: the decimal mark or the date order with which each column was
            read, so that all parts can be held to the same.
        value_labels: For each column whose text stands for numbers, as in a Stata file, the code of each label.
        place: Only in one part of a large log: it says where a row came from.
        left_out: How many rows were read and are not in the table, by the reason.
        passed_over: The files that gave no rows, although they were named or lie in a folder that was.
        has_flags: Whether the user can give `ReadOptions` for this table, so that a remedy may name them.
    """

    names: Sequence[str]
    load: Callable[[int], pl.Series]
    sources: tuple[Source, ...]
    origin: Ints | None = None
    decimal: str | None = "."
    findings: tuple[Finding, ...] = ()
    dates: str | None = None
    decimals: tuple[str | None, ...] = ()
    conventions: dict[tuple[str, str], str] | None = None
    place: Callable[[int], str] | None = None
    value_labels: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    passed_over: tuple[str, ...] = ()
    has_flags: bool = True
    _loaded: dict[str, pl.Series] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return sum(source.rows for source in self.sources) if self.origin is None else len(self.origin)

    @property
    def is_whole(self) -> bool:
        """False for one part of a large log."""
        return self.conventions is None

    @property
    def name(self) -> str:
        """What to call the table in a message."""
        return self.sources[0].name + (f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else "")

    def find(self, name: str) -> str | None:
        """The column's own spelling. Case and spacing matter only where they tell two columns apart."""
        matches = [own for own in self.names if own == name] or [
            own for own in self.names if _normalized(own) == _normalized(name)
        ]
        if len(matches) > 1:
            raise InputError(f"{self.name} has {len(matches)} columns called {quoted(name)}.", "Rename all but one.")
        return matches[0] if matches else None

    def require(self, name: str, remedy: str = "") -> str:
        """As `find`, for a column that must be there."""
        if (found := self.find(name)) is None:
            known = f"Its columns are {listed(filter(None, self.names), 30)}."
            if len(set(self.names)) < len(self.names):
                known += " Some are alike or empty: delete any lines above the header"
                known += ", or give --header-line." if self.has_flags else "."
            cause = f"{self.name} has no column {quoted(name)}."
            raise InputError(cause, f"{suggestion(name, self.names)}{known} {remedy}".strip())
        return found

    def column(self, name: str) -> pl.Series:
        """The column as it was stored, in this table's row order."""
        own = self.require(name)
        if own not in self._loaded:
            self._loaded[own] = self.column_at(self.names.index(own))
        return self._loaded[own]

    def column_at(self, position: int) -> pl.Series:
        """As `column`, by position."""
        return self.load(position) if self.origin is None else self.load(position).gather(self.origin)

    def source_rows(self) -> Ints:
        """The index of each row among all the rows of `sources`."""
        return np.arange(len(self)) if self.origin is None else self.origin

    def source_row(self, row: int) -> int:
        """As `source_rows`, for one row."""
        return row if self.origin is None else int(self.origin[row])

    def take(self, rows: Ints) -> Table:
        """These rows, in this order."""
        return replace(self, origin=rows if self.origin is None else self.origin[rows])

    def without(self, rows: Bools, reason: str) -> Table:
        """The table without the marked rows, which are counted as left out for this reason."""
        return replace(self.take(np.flatnonzero(~rows)), left_out=added(self.left_out, {reason: int(rows.sum())}))

    def summary(self, role: str) -> InputSummary:
        """The account of a whole table's files and rows."""
        files = [source.name for source in self.sources if not source.in_memory]
        return summary_of(role, files, self.passed_over, len(self), self.left_out)

    def where(self, row: int) -> str:
        """The file and the place in it of one of this table's rows."""
        if self.place is not None:
            return self.place(self.source_row(row))
        source, index = self._locate(row)
        return f"{source.name}, {source.describe(index)}"

    def subject(self, row: int) -> Subject:
        """The file and the number in it of one of this table's rows, for a finding."""
        source, index = self._locate(row)
        return Subject(file=source.name, rows=(source.first_row + index + 1,))

    def _locate(self, row: int) -> tuple[Source, int]:
        index = self.source_row(row)
        for source in self.sources:
            if index < source.rows:
                break
            index -= source.rows
        return source, index

    def error(self, row: int, column: str, cause: str, remedy: str) -> InputError:
        """An error about one cell. `{value}` in the cause stands for its content."""
        value = self.column(column)[row]
        if isinstance(value, str) and _normalized(value) == _normalized(column):
            cause, remedy = (
                "{value} repeats the header.",
                "Delete that line, or give the files before they were joined.",
            )
        cause = cause.replace("{value}", "an empty cell" if value is None else quoted(value))
        return InputError(
            f"{self.where(row)}, column {quoted(column)}: {cause}", remedy if self.has_flags else without_flags(remedy)
        )


def _normalized(name: str) -> str:
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFC", name).strip().removeprefix("'").casefold())
