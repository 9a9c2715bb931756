"""A folder for work that does not fit in memory. It goes when its owner does, or when the program ends."""

import os
import shutil
import weakref
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir, mkdtemp

from leadline.core.errors import InputError


class Scratch:
    """The folder is made on first use, inside `parent` or the system's temporary folder."""

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        self._parent = Path(gettempdir() if parent is None else parent).expanduser().absolute()

    @cached_property
    def folder(self) -> Path:
        try:
            folder = mkdtemp(prefix="leadline-", dir=self._parent)
        except OSError as error:
            cause = f"Cannot make a scratch folder in {self._parent}: {error.strerror}."
            raise InputError(cause, "Give --scratch a folder that exists and may be written to.") from error
        weakref.finalize(self, _remove, folder, os.getpid())
        return Path(folder)


def check_visible(folder: Path) -> None:
    if not folder.is_dir():
        remedy = "Give --scratch a folder that this machine and every worker share, under the same path."
        raise InputError(f"A worker cannot see the scratch folder {folder}.", remedy)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave it to its parent.
        shutil.rmtree(folder, ignore_errors=True)
