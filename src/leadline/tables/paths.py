"""The files of a source."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from leadline.core.errors import InputError
from leadline.core.patterns import expanded


def paths_of(source: object) -> list[Path] | None:
    """The distinct files of a path, a pattern, a folder or a list of those. None for a table in memory."""
    parts: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    if not parts or not all(isinstance(part, str | os.PathLike) for part in parts):
        return None
    paths = [path for part in parts for path in expanded(Path(part))]
    seen = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise InputError(f"{path} is named twice.", "Name each file once.")
        seen.add(real)
    return paths
