"""This module opens files that are too large to read at once as one dataset, of which any range of rows can be read.

Parquet files are read where they lie. Any other file is first copied into Parquet, block by block and still as text.
"""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from leadline.core.arrays import Ints
from leadline.core.errors import InputError
from leadline.core.files import Scratch, atomic_write, check_visible
from leadline.core.findings import Finding
from leadline.core.folders import PACKED_SUFFIXES
from leadline.core.inputs import InputSummary, added, summary_of
from leadline.core.workers import Workers
from leadline.tables.casts.times import serial_note
from leadline.tables.dtypes import any_zone, common_type, plain_columns, widened
from leadline.tables.formats import read_blocks
from leadline.tables.formats.parquet import is_parquet, needs_any_zone
from leadline.tables.formats.reader import NoRows, damaged
from leadline.tables.listing import FolderValues, Listing, compare_with_folders, extremes, with_folder_columns
from leadline.tables.options import ReadOptions, merged_notes
from leadline.tables.sources import EVERY_FILE, joined_names, no_rows_in
from leadline.tables.table import Source, Table

MAX_ROWS, MAX_BYTES = 5_000_000, 100 << 20  # Past either, files are not read at once.
_BLOCK_BYTES = 32 << 20
_PACKED_RATIO = 8
_HEAD_ROWS = 10_000  # These show how the times are written.
_ORIGIN = "origin"


@dataclass(frozen=True)
class _ParquetFile:
    """A Parquet file of the user's, or the copy of one block of another file.

    In a copy the columns are named by position, and the column `origin` has each row's index in `source`. `stamp` is
    the size and the time of the last change. `cache_key` is new each time that the file is opened. The columns of
    `folder_values` are the last of `names`, and are not in the file.
    """

    path: Path
    stamp: tuple[int, int]
    rows: int
    names: tuple[str, ...]
    types: tuple[pl.DataType, ...]
    source: Source
    is_copy: bool = False
    decimal: str | None = "."
    findings: tuple[Finding, ...] = ()
    cache_key: str = field(default_factory=secrets.token_hex)
    folder_values: FolderValues = field(default_factory=dict)
    left_out: Mapping[str, int] = field(default_factory=dict)
    needs_any_zone: bool = False

    @property
    def header(self) -> Table:
        return Table(self.names, lambda position: pl.Series(dtype=self.types[position]), (self.source,))

    def read(self, columns: Sequence[pl.Expr], start: int, rows: int) -> pl.DataFrame:
        with _read_errors(self.source.name), any_zone(self.needs_any_zone):
            if _stamp(self.path) != self.stamp:
                raise InputError(f"{self.source.name} has changed since it was opened.", "Read the log again.")
            return _scan(self.path, self.cache_key).slice(start, rows).select(columns).collect()

    def has(self, name: str) -> bool:
        """Whether exactly one column has this name. A repeated name is refused only once the column is used."""
        try:
            return self.header.find(name) is not None
        except InputError:
            return False

    def column(self, name: str, dtype: pl.DataType) -> pl.Expr:
        position = self.names.index(own := self.header.require(name, EVERY_FILE))
        if own in self.folder_values:
            return pl.repeat(self.folder_values[own], pl.len(), dtype=pl.String)
        return widened(pl.nth(position), self.types[position], dtype)

    def has_values_beyond(self, name: str, dtype: pl.DataType, low: int, high: int) -> bool:
        """Polars skips the rows whose statistics lie between the two, so this seldom reads any."""
        column = self.column(name, dtype)
        with _read_errors(self.source.name), any_zone(self.needs_any_zone):
            beyond = _scan(self.path, self.cache_key).filter((column < low) | (column > high))
            return bool(beyond.select(pl.len()).collect().item())

    def where(self, row: int) -> str:
        index = self.read([pl.col(_ORIGIN)], row, 1).item() if self.is_copy else row
        return f"{self.source.name}, {self.source.describe(index)}"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows `start` to `stop` of the `files`, one after another. It pickles small, so that it can go to a worker."""

    files: Sequence[_ParquetFile]
    start: int
    stop: int
    name: str
    names: Sequence[str]
    types: Sequence[pl.DataType]
    decimal: str | None
    dates: str | None

    def __len__(self) -> int:
        return self.stop - self.start

    @cached_property
    def _edges(self) -> Ints:
        return np.cumsum([-self.start, *(file.rows for file in self.files)])

    def type_of(self, name: str) -> pl.DataType:
        return self.types[self.names.index(name)]

    def slice(self, start: int, stop: int) -> Dataset:
        """These rows, with only the files that hold them."""
        first, last = np.searchsorted(self._edges, [start, stop - 1], side="right") - 1
        before = int(self._edges[first])
        return replace(self, files=self.files[first : last + 1], start=start - before, stop=stop - before)

    def read(self, names: Sequence[str]) -> dict[str, pl.Series]:
        """These columns, each in the type that all files share, and in the chunks in which it was read."""
        pieces = []
        for file, edge in zip(self.files, self._edges.tolist(), strict=False):
            start, stop = max(-edge, 0), min(len(self) - edge, file.rows)
            typed = (file.column(name, self.type_of(name)) for name in names)
            pieces.append(file.read([one.alias(str(at)) for at, one in enumerate(typed)], start, stop - start))
        return dict(zip(names, pl.concat(pieces), strict=True))

    def where(self, row: int) -> str:
        """The file and the place in it of one row."""
        index = int(np.searchsorted(self._edges, row, side="right")) - 1
        return self.files[index].where(row - int(self._edges[index]))

    def table(self, preload: Sequence[str] = ()) -> Table:
        """All the rows as a table. The columns in `preload` are read in one go, and any other when it is asked for."""
        return self.table_of(self.read(preload) if preload else {}, len(self), self.read, self.where)

    def table_of(
        self,
        loaded: dict[str, pl.Series],
        rows: int,
        read: Callable[[Sequence[str]], dict[str, pl.Series]],
        where: Callable[[int], str],
    ) -> Table:
        """A table with this dataset's columns, for some of its rows."""

        def load(position: int) -> pl.Series:
            if (name := self.names[position]) not in loaded:
                loaded.update(read([name]))
            return loaded[name]

        source = Source(self.name, rows)
        return Table(self.names, load, (source,), decimal=self.decimal, dates=self.dates, conventions={}, place=where)


def is_large(paths: Sequence[Path]) -> bool:
    """Whether the files should stay on disk."""
    files = [path for path in paths if path.is_file()]
    if (
        sum(path.stat().st_size * (_PACKED_RATIO if path.suffix.lower() in PACKED_SUFFIXES else 1) for path in files)
        > MAX_BYTES
    ):
        return True
    return sum(_open_parquet(path, str(path)).rows for path in files if is_parquet(path)) > MAX_ROWS


def open_dataset(
    listing: Listing, options: ReadOptions, workers: Workers, scratch: Scratch
) -> tuple[Dataset, InputSummary, tuple[Finding, ...]]:
    """Open a log's files as one dataset. The workers copy those that are not Parquet into the scratch folder."""
    folder = None if all(map(is_parquet, listing.paths)) else scratch.folder
    tasks = [(number, path.absolute(), str(path), values) for number, (path, values) in enumerate(listing.files)]
    with workers.map("Opening the files", partial(_as_parquet, options, folder), tasks) as stored:
        nonempty = [file for some in stored for file in some if file.rows]
    paths = dict.fromkeys(file.source.name for file in nonempty)
    empty = [name for name in map(str, listing.paths) if name not in paths]
    if not nonempty:
        raise no_rows_in(empty)
    schemas = list({(file.names, file.types): file for file in nonempty}.values())
    names = joined_names([file.header for file in schemas])
    types = [common_type([file.header.column(name).dtype for file in schemas if file.has(name)]) for name in names]
    marks, name = (
        {file.decimal for file in nonempty},
        next(iter(paths)) + f" and {len(paths) - 1} more" * (len(paths) > 1),
    )
    decimal = options.decimal or (marks.pop() if len(marks) == 1 else None)
    rows, left_out = sum(file.rows for file in nonempty), added(*(file.left_out for file in nonempty))
    dataset, first = Dataset(nonempty, 0, rows, name, names, types, decimal, options.dates), nonempty[0]
    head = replace(
        dataset.slice(0, min(first.rows, _HEAD_ROWS)), name=first.source.name, names=first.names, types=first.types
    )
    notes = [*(finding for file in nonempty for finding in file.findings), *serial_note(head.table())]
    return (
        dataset,
        summary_of("log", list(paths), (*listing.passed_over, *empty), rows, left_out),
        (*merged_notes(notes), *listing.findings(empty)),
    )


def _as_parquet(
    options: ReadOptions, folder: Path | None, task: tuple[int, Path, str, FolderValues]
) -> list[_ParquetFile]:
    number, path, name, folder_values = task
    if is_parquet(path):
        return [_with_folder_columns(_open_parquet(path, name), folder_values)]
    if folder is None:
        raise InputError(f"A worker cannot read {path}.", "Put the files where every worker has them, by that path.")
    check_visible(folder)
    files = []
    for block, table in enumerate(_blocks(path, options, folder_values)):
        columns = {str(position): table.column_at(position) for position in range(len(table.names))}
        copy = folder / f"text-{number}-{block}.parquet"
        with atomic_write(copy, durable=False) as stream:
            pl.DataFrame(columns | {_ORIGIN: table.source_rows()}).write_parquet(
                stream, compression="lz4", statistics=False
            )
        types, source = tuple(column.dtype for column in columns.values()), replace(table.sources[0], name=name)
        files.append(
            _ParquetFile(
                copy,
                _stamp(copy),
                len(table),
                tuple(table.names),
                types,
                source,
                is_copy=True,
                decimal=table.decimal,
                findings=table.findings,
                left_out=table.left_out,
            )
        )
    return files


def _blocks(path: Path, options: ReadOptions, folder_values: FolderValues) -> Iterator[Table]:
    with suppress(NoRows):
        yield from (with_folder_columns(table, folder_values) for table in read_blocks(path, options, _BLOCK_BYTES))


def _with_folder_columns(file: _ParquetFile, values: FolderValues) -> _ParquetFile:
    if not (values and file.rows):
        return file
    with _read_errors(file.source.name), any_zone(file.needs_any_zone):
        scan = _scan(file.path, file.cache_key)
        new, findings = compare_with_folders(
            file.header, values, lambda name: extremes(scan.select(pl.nth(file.names.index(name))))
        )
    types = (*file.types, *[pl.String()] * len(new))
    return replace(file, names=(*file.names, *new), types=types, findings=findings, folder_values=new)


def _open_parquet(path: Path, name: str) -> _ParquetFile:
    with _read_errors(name), any_zone(is_needed := needs_any_zone(path)):
        scan = _scan(path, cache_key := secrets.token_hex())
        schema, rows = scan.collect_schema(), scan.select(pl.len()).collect().item()
        layout = rows, tuple(schema), tuple(schema.values()), Source(name, rows)
        return _ParquetFile(path, _stamp(path), *layout, cache_key=cache_key, needs_any_zone=is_needed)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, int(status.st_mtime)


@lru_cache(maxsize=4)
def _scan(path: Path, cache_key: str) -> pl.LazyFrame:
    """A scan keeps the file's footer, which grows with the file, so the cache saves reading it again for each part."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    return plain_columns(scan)


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{name} is gone.", "Leave a log's files in place while it is in use.") from error
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise damaged(name, error) from error
