"""From a path, a pattern or a folder to the files that it names. `os.path` is used where `Path` may raise."""

import glob
import os
import re
from pathlib import Path

from leadline.core.errors import InputError

_TABLE_NAME = re.compile(r".*\.(csv|tsv|parquet|pq|jsonl|ndjson|xlsx|xlsm|xls|ods)(\.gz)?", re.IGNORECASE)


def expanded(path: Path) -> list[Path]:
    """The files, in natural order. What exists is never a pattern, whatever signs its name holds."""
    if "\0" in str(path):
        raise InputError(f"Cannot read {str(path)!r}: it is not a path.", "Name a file.")
    path = Path(os.path.expanduser(path))  # noqa: PTH111
    if os.path.isdir(path):  # noqa: PTH112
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
    return sorted((path for path in paths if os.path.isfile(path) and not path.name.startswith("~$")), key=_natural)  # noqa: PTH113


def _natural(path: Path) -> tuple[list[int | str], str]:
    """A sort key that puts day2 before day10."""
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if at % 2 else part.casefold() for at, part in enumerate(parts)], str(path)
