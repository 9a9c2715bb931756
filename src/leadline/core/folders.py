"""This module turns a path, a pattern or a folder into input files, and says which files of a folder it passes over."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from leadline.core.errors import InputError
from leadline.core.words import listed

PACKED_SUFFIXES = (".gz", ".zst", ".zstd", ".zip", ".bz2", ".xz")
PARTITION = re.compile(r"([^=.][^=]*)=(.*)", re.DOTALL)  # A folder such as unit=7.
_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".xls", ".ods"),
    *(".arrow", ".arrows", ".feather", ".ipc"),
)
_MARKER = re.compile(
    r"_(success|(common_)?metadata|(started|committed)_\w+)|.*\.(crc|md5|sha\d+)(sum)?|(md5|sha\d+)sums?(\.txt)?"
    r"|~\$.*|\._.*|\.~lock\..*|\.ds_store|thumbs\.db|desktop\.ini|\.gitkeep|\.gitignore",
    re.IGNORECASE,
)


class Expansion(NamedTuple):
    """The `files` to read and those `passed_over`, in natural order, and the `root` below which they were sought."""

    files: list[Path]
    passed_over: list[Path]
    root: Path


def is_marker(name: str) -> bool:
    """Whether a file of this name is a checksum, a lock or another program's bookkeeping, and so holds no data."""
    return _MARKER.fullmatch(name) is not None


def from_home(path: str | os.PathLike[str]) -> Path:
    """The path with a leading `~` expanded. `Path.expanduser` would raise for a name such as `~old.csv`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def expand_path(path: Path, suffixes: tuple[str, ...] = ()) -> Expansion:
    """The files that a path, a glob pattern or a folder stands for.

    A path that exists is never taken for a pattern, whatever characters its name holds. A folder stands for the files
    in it, and in its partitions, that end as a common table format does or in one of `suffixes`.
    """
    if "\0" in str(path):
        raise InputError(f"Cannot read {str(path)!r}: it is not a path.", "Name a file.")
    path, suffixes = from_home(path), (*_TABLE_SUFFIXES, *suffixes)
    if os.path.isdir(path):  # noqa: PTH112
        if (found := _sorted(_walk(path, suffixes), path)).files:
            return found
        others = [one.relative_to(path) for one in found.passed_over]
        cause = f"The folder {path} holds no CSV, Parquet, Arrow, JSON Lines or Excel file."
        pattern = path / "**" / f"*{others[0].suffix if others else '.txt'}"
        remedy = f"Name a file, or give a pattern such as '{pattern}'."
        raise InputError(cause + f" It has {listed(others, 5)}." * bool(others), remedy)
    if os.path.lexists(path) or not re.search(r"[*?[]", str(path)):
        return Expansion([path], [], path.parent)
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    if (found := _sorted(_matches(folder, str(path.relative_to(folder)), suffixes), folder)).files:
        return found
    raise InputError(f"Cannot read {path}: no file has or matches that name.", "Check the path, or the pattern.")


def _matches(folder: Path, pattern: str, suffixes: tuple[str, ...]) -> Iterator[tuple[Path, bool]]:
    """As `_walk`, for a pattern. Of the folders that it matches, only partitions are read."""
    for path in (folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        if os.path.isdir(path):  # noqa: PTH112
            yield from _walk(path, suffixes if PARTITION.fullmatch(path.name) else ())
        elif not is_marker(path.name):
            yield path, True


def _walk(folder: Path, suffixes: tuple[str, ...]) -> Iterator[tuple[Path, bool]]:
    """Each file below the folder, and whether to read it. A hidden or linked folder stands for all that it holds."""
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        if suffixes:
            raise InputError(f"Cannot read {folder}: {error.strerror}.", "Check the folder's permissions.") from error
        yield folder, False
        return
    for path in entries:
        if not os.path.isdir(path):  # noqa: PTH112
            name = path.stem if path.suffix.lower() in PACKED_SUFFIXES else path.name
            if not is_marker(path.name):
                yield path, name[0] not in "._" and name.lower().endswith(suffixes)
        elif suffixes and PARTITION.fullmatch(path.name):
            yield from _walk(path, suffixes)
        elif path.name.startswith(".") or path.is_symlink():
            yield path, False
        else:
            yield from _walk(path, ())


def _sorted(found: Iterable[tuple[Path, bool]], root: Path) -> Expansion:
    pairs = list(found)
    files = {path for path, is_read in pairs if is_read}
    others = {path for path, _ in pairs} - files
    return Expansion(sorted(files, key=_natural_key), sorted(others, key=_natural_key), root)


def _natural_key(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts day2 before day10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)], str(path)
