"""This module lists the files of a table, with the columns that the names of their folders stand for.

In a partitioned folder, as Hive, Spark, Arrow and Polars write it, the rows of `unit=7/part.parquet` have the unit 7.
Only folders below what all the given paths share count, so `runs/seed=3/log.csv`, named alone, gains no column.
"""

import filecmp
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from leadline.core.errors import InputError
from leadline.core.findings import Finding, Severity, Subject
from leadline.core.folders import PARTITION, expand_path
from leadline.core.words import counted, listed, quoted
from leadline.tables import formats
from leadline.tables.formats.reader import Format, first_bytes
from leadline.tables.table import Table

FolderValues = dict[str, str | None]
_NULL = "__HIVE_DEFAULT_PARTITION__"
_COMPARED_BYTES = 1 << 16  # Only files that begin alike are compared whole.
_DOCUMENT = re.compile(r"(readme|licen[cs]e|changelog)(\.txt)?|.*\.(md|rst|pdf|html|png|svg|py|r|ipynb)", re.IGNORECASE)


class File(NamedTuple):
    """A file, with the value that its folders give to each of their columns."""

    path: Path
    folder_values: FolderValues


@dataclass(frozen=True)
class Listing:
    """The `files` of a table in their order, and the names of those in its folders that are `passed_over`."""

    files: list[File]
    passed_over: tuple[str, ...]

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self.files]

    def findings(self, empty: Sequence[str]) -> tuple[Finding, ...]:
        """What to say of the files that are passed over, and of those that turned out to be `empty`."""
        found, without_rows = [], set(empty)
        if others := self.passed_over:
            severity: Severity = "note" if all(_DOCUMENT.fullmatch(Path(one).name) for one in others) else "warning"
            message = f"Passed over {counted(len(others), 'file')}: {_named(others)}."
            remedy = (
                "A folder stands for the tables in it and in subfolders such as unit=7, by the endings of their names. "
                "If another file holds rows, name it too, or give a pattern."
            )
            found.append(Finding("files-passed-over", severity, message, remedy, Subject(file=others[0])))
        if empty:
            message = f"Skipped {counted(len(empty), 'file')} without rows: {_named(empty)}."
            found.append(
                Finding(
                    "empty-files", "note", message, "Nothing to do if nothing was logged then.", Subject(file=empty[0])
                )
            )
        if copy := _first_copy([file for file in self.files if str(file.path) not in without_rows]):
            message = f"{copy[1]} is a copy of {copy[0]}, and the rows of both were read."
            found.append(Finding("repeated-rows", "warning", message, "Remove one.", Subject(file=str(copy[1]))))
        return tuple(found)


def _first_copy(files: Sequence[File]) -> tuple[Path, Path] | None:
    """Two files with the same content, and the same values from their folders. Only files of one size are opened."""
    sizes = [file.path.stat().st_size if file.path.is_file() else 0 for file in files]
    counts, seen = Counter(sizes), dict[object, Path]()
    for (path, values), size in zip(files, sizes, strict=True):
        if size and counts[size] > 1:
            key = size, hash(first_bytes(path, _COMPARED_BYTES)), *values.items()
            if (earlier := seen.setdefault(key, path)) != path and filecmp.cmp(earlier, path, shallow=False):
                return earlier, path
    return None


def _named(files: Sequence[str]) -> str:
    return ", ".join(files[:10]) + f" and {len(files) - 10:,} more" * (len(files) > 10)


def listing_of(source: object, extra: Sequence[Format] = ()) -> Listing | None:
    """The distinct files of a path, a pattern, a folder or a list of those. None for a table in memory."""
    parts: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        return None
    suffixes = tuple(suffix for one in (*formats.FORMATS, *extra) for suffix in one.suffixes)
    found = [expand_path(Path(part), suffixes) for part in parts]
    paths, seen = [path for one in found for path in one.files], set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is named twice.", "Name each file once.")
        seen.add(real)
    others = (str(path) for one in found for path in one.passed_over if os.path.realpath(path) not in seen)
    levels = zip(*(_folders(one.root) for one in found), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    files = [File(path, _folder_values(path, _folders(path.parent)[shared:])) for path in paths]
    return Listing(files, tuple(dict.fromkeys(others)))


def _folders(path: Path) -> tuple[str, ...]:
    return Path(os.path.abspath(path)).parts  # noqa: PTH100 - A link keeps its own name.


def _folder_values(path: Path, folders: Sequence[str]) -> FolderValues:
    values: FolderValues = {}
    for match in filter(None, map(PARTITION.fullmatch, folders)):
        name, text = (unquote(os.fsencode(part)) for part in match.groups())
        value = None if text in (_NULL, "") else text
        if values.setdefault(name, value) != value:
            raise InputError(f"The folders of {path} give {quoted(name)} two values.", "Rename one of them.")
    return values


def with_folder_columns(table: Table, values: FolderValues) -> Table:
    """One file's table, with its folders' columns as text after its own."""
    if not values:
        return table
    new, findings = compare_with_folders(table, values, lambda name: extremes(table.column(name).to_frame().lazy()))
    cells, width, rows, load = list(new.values()), len(table.names), table.sources[0].rows, table.load
    return replace(
        table,
        names=[*table.names, *new],
        load=lambda at: load(at) if at < width else pl.repeat(cells[at - width], rows, dtype=pl.String, eager=True),
        findings=(*table.findings, *findings),
    )


def extremes(column: pl.LazyFrame) -> tuple[str | None, ...]:
    """The least and the greatest value of a frame's only column, as text."""
    if (dtype := column.collect_schema().dtypes()[0]).is_nested() or dtype == pl.Null:
        return (None,)
    return column.select(low=pl.first().min().cast(pl.String), high=pl.first().max().cast(pl.String)).collect().row(0)


def compare_with_folders(
    header: Table, values: FolderValues, extremes_of: Callable[[str], tuple[str | None, ...]]
) -> tuple[FolderValues, tuple[Finding, ...]]:
    """The folders' columns that a file lacks, and a warning if one that it holds says something else."""
    held = {name: own for name in values if (own := header.find(name)) is not None}
    findings = (
        Finding(
            "folder-differs",
            "warning",
            f"{header.name} has {listed([cell])} in column {quoted(own)}, but its folder says {quoted(values[name])}.",
            "The file's own column was used. If the folder's name is the right one, remove or rename that column.",
            Subject(file=header.name, column=own),
        )
        for name, own in held.items()
        for cell in [cell for cell in extremes_of(own) if not _agrees(cell or "", values[name] or "")][:1]
    )
    return {name: value for name, value in values.items() if name not in held}, tuple(findings)


def _agrees(cell: str, folder: str) -> bool:
    """A folder may spell a number in another way, and may give only the day or the month of a timestamp."""
    with suppress(ValueError):
        return cell == folder or float(cell.replace(",", ".")) == float(folder)
    cell, folder = (text.strip().casefold().replace("t", " ") for text in (cell, folder))
    return cell == folder or (re.match(r"\d{4}-\d\d", folder) is not None and cell.startswith(folder))
