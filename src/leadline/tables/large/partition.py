"""This module hash-partitions a dataset's rows on disk, so that rows with one key come together and keep their order.

The dataset is cut into slices, and each slice writes one file: the offset of each partition, and then each partition's
rows as an Arrow stream. A partition is read by taking its piece from every file. Only the columns in use are written.
A row's partition depends on its key alone, so a column that is needed later is written as a further layer of files.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from leadline.core.arrays import Hashes, Ints
from leadline.core.errors import InputError
from leadline.core.files import atomic_write, check_visible
from leadline.core.workers import Workers
from leadline.tables.large.dataset import Dataset
from leadline.tables.table import Table

_Hasher = Callable[[Table], Hashes]
_ROW = "\0row"  # Each row's index in the dataset. It is written only once a message needs it.
_PARTITIONS_PER_SLICE = 2  # Slices are the longer, since the number of small reads is slices × partitions.


class NotPartitioned(BaseException):
    """A column is not on disk yet. It is no `Exception`, so that a user's policy function cannot swallow it."""

    def __init__(self, column: str) -> None:
        self.column = column


class Partitions:
    """The partitions of a dataset by the `hashes` of its rows, of about `partition_rows` rows each, in `folder`."""

    def __init__(self, dataset: Dataset, hashes: _Hasher, partition_rows: int, folder: Path, workers: Workers) -> None:
        self._dataset, self._hashes, self._folder, self._workers = dataset, hashes, folder, workers
        self._count = -(-len(dataset) // partition_rows)
        self._edges = [*range(0, len(dataset), _PARTITIONS_PER_SLICE * partition_rows), len(dataset)]
        self._layers: list[tuple[str, ...]] = []
        self._sizes: list[int] = []

    def parts(self, columns: Sequence[str]) -> list[Partition]:
        """The partitions, after writing those of the columns that are not on disk yet."""
        if new := tuple(name for name in dict.fromkeys(columns) if not any(name in layer for layer in self._layers)):
            write = partial(_write_slice, self._hashes, new, self._count)
            tasks = [
                (self._dataset.slice(start, stop), start, _path(self._folder, len(self._layers), index))
                for index, (start, stop) in enumerate(pairwise(self._edges))
            ]
            with self._workers.map("Gathering each unit's rows", write, tasks) as done:
                self._sizes = sum(done, np.zeros(self._count, np.int64)).tolist()
            self._layers.append(new)
        has_rows = any(_ROW in layer for layer in self._layers)
        dataset = self._dataset if has_rows else replace(self._dataset, files=())
        return [
            Partition(number, rows, dataset, self._folder, tuple(self._layers), len(self._edges) - 1)
            for number, rows in enumerate(self._sizes)
        ]


@dataclass(frozen=True, eq=False)
class Partition:
    """One partition. It pickles small, so that it can go to a worker."""

    number: int
    rows: int
    dataset: Dataset
    folder: Path
    layers: tuple[tuple[str, ...], ...]
    slices: int

    def __len__(self) -> int:
        return self.rows

    def table(self, preload: Sequence[str]) -> Table:
        """Its rows as a table. Asking for a column that is not on disk raises `NotPartitioned`."""
        return self.dataset.table_of(self._read(preload), self.rows, self._read, self._where)

    def _read(self, names: Sequence[str]) -> dict[str, pl.Series]:
        loaded: dict[str, pl.Series] = {}
        for layer, columns in enumerate(self.layers):
            if set(columns) & set(names):
                pieces = [self._piece(_path(self.folder, layer, index)) for index in range(self.slices)]
                loaded |= dict(zip(columns, pl.concat(pieces).rechunk(), strict=True))
        if missing := [name for name in names if name not in loaded]:
            raise NotPartitioned(missing[0])
        return loaded

    def _piece(self, path: Path) -> pl.DataFrame:
        try:
            with path.open("rb") as stream:
                stream.seek(8 * self.number)
                start, stop = np.frombuffer(stream.read(16), "<i8").tolist()
                stream.seek(start)
                return pl.read_ipc_stream(io.BytesIO(stream.read(stop - start)))
        except OSError as error:
            remedy = "Leave the scratch folder alone while the log is in use, and let every worker share it."
            raise InputError(f"Cannot read {path}: {error.strerror}.", remedy) from error

    def _where(self, row: int) -> str:
        return self.dataset.where(self._read([_ROW])[_ROW][row])


def _path(folder: Path, layer: int, index: int) -> Path:
    return folder / f"layer-{layer}-{index}"


def _write_slice(hashes: _Hasher, columns: Sequence[str], count: int, task: tuple[Dataset, int, Path]) -> Ints:
    """Write one slice's file, and return the number of its rows in each partition."""
    dataset, first, path = task
    check_visible(path.parent)
    table = dataset.table([name for name in columns if name != _ROW])
    partition = (hashes(table) % np.uint64(count)).astype(np.uint16 if count < 2**16 else np.uint32)
    order = pl.Series(np.argsort(partition, kind="stable").astype(np.uint32))
    numbers = pl.int_range(first, first + len(dataset), eager=True) if _ROW in columns else None
    values = {str(at): numbers if name == _ROW else table.column(name) for at, name in enumerate(columns)}
    frame = pl.DataFrame(values).rechunk()[order]  # A gather for each partition would cost more than its rows.
    sizes = np.bincount(partition, minlength=count)
    edges, offsets = np.append(0, np.cumsum(sizes)), [8 * (count + 1)]
    with atomic_write(path, durable=False) as stream:
        stream.seek(offsets[0])
        for start, stop in pairwise(edges.tolist()):
            stream.write(frame[start:stop].write_ipc_stream(None, compression="lz4").getbuffer())
            offsets.append(stream.tell())
        stream.seek(0)
        stream.write(np.array(offsets, "<i8").tobytes())
    return sizes
