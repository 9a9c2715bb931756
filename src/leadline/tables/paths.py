"""From paths, patterns and folders to the files that they name."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leadline.core.errors import InputError

_TABLE_NAME = re.compile(r".*\.(csv|tsv|parquet|pq|jsonl|ndjson|xlsx|xlsm|xlsb|xls|ods)(\.gz)?", re.IGNORECASE)


def paths_of(source: object) -> list[Path] | None:
    """The distinct files of a path, a pattern, a folder or a list of those. None for a table in memory."""
    parts: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        return None
    paths = [path for part in parts for path in _expanded(Path(os.path.expanduser(part)))]  # noqa: PTH111
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is named twice.", "Name each file once.")
        seen.add(real)
    return paths


def _expanded(path: Path) -> list[Path]:
    """What exists is never a pattern, whatever signs its name holds."""
    if "\0" in str(path):
        raise InputError(f"Cannot read {str(path)!r}: it is not a path.", "Name a file.")
    if os.path.isdir(path):  # noqa: PTH112 - Unlike `Path`, it never raises.
        found = [one for one in _matches(path, "*") if _TABLE_NAME.fullmatch(one.name) and one.name[0] != "_"]
        if not found:
            remedy = f"Name a file, or give a pattern such as '{path / '**' / '*.txt'}'."
            raise InputError(f"The folder {path} holds no CSV, Parquet, JSON Lines or Excel file.", remedy)
        return found
    if os.path.lexists(path) or not re.search(r"[*?[]", str(path)):
        return [path]
    folder = next((parent for parent in path.parents if os.path.isdir(parent)), Path())  # noqa: PTH112
    if found := _matches(folder, str(path.relative_to(folder))):
        return found
    raise InputError(f"Cannot read {path}: no file has or matches that name.", "Check the path, or the pattern.")


def _matches(folder: Path, pattern: str) -> list[Path]:
    paths = (folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True))  # noqa: PTH207
    return sorted((path for path in paths if path.is_file() and not path.name.startswith("~$")), key=_natural)


def _natural(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts day2 before day10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)], str(path)
