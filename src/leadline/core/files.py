"""This module reads and writes files, and turns the system's errors into ones that a user can act on.

`read_bytes` reads a small file whole. Every output goes through `atomic_write`, so that an interrupted command leaves
no half-written file. `Scratch` is a temporary folder for the working copies of a large log.
"""

import os
import secrets
import shutil
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import BinaryIO

from leadline.core import limits, temporary
from leadline.core.errors import InputError
from leadline.core.folders import expand_path, from_home


def read_bytes(path: Path) -> bytes:
    """The content of a file that is small enough to be read whole."""
    try:
        if (size := path.stat().st_size) > limits.WHOLE_FILE_BYTES:
            cause = f"{path} has {size:,} bytes; the limit is {limits.WHOLE_FILE_BYTES:,}."
            raise InputError(cause, "Check that it is the file that you meant.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path, and name a file.") from error


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Stop before an output replaces one of the files it is made from. An input may be a pattern or a folder."""
    file = from_home(output)
    if os.path.exists(file) and any(_includes(source, file) for source in inputs):  # noqa: PTH110 - It never raises.
        raise InputError(f"The output {output} is also an input.", "Choose another name for the output.")


def _includes(source: Path, file: Path) -> bool:
    with suppress(InputError, OSError):  # An input that is not there is reported where it is read.
        return any(map(file.samefile, expand_path(source).files))
    return False


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A stream whose content appears at `path` only once it is complete.

    It writes a temporary file beside the target, and renames that. A `durable` file is also flushed to the disk, which
    scratch files do not need.
    """
    target = from_home(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.", "Give the name of a file.")
    part = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        with temporary.removed_after(part):
            with part.open("xb") as stream:
                with suppress(OSError):  # A file that was private stays private.
                    shutil.copymode(target, part)
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            part.replace(target)
    except OSError as error:
        remedy = "Check that the folder exists, may be written to and has room."
        raise InputError(f"Cannot write {path}: {error.strerror or error}.", remedy) from error


class Scratch:
    """A temporary folder that is removed when this object is collected, or when the process ends.

    The folder is made on first use, inside `parent` or the system's temporary folder.
    """

    def __init__(self, parent: str | os.PathLike[str] | None) -> None:
        self._parent = from_home(gettempdir() if parent is None else parent).absolute()

    @cached_property
    def folder(self) -> Path:
        try:
            folder = mkdtemp(prefix="leadline-", dir=self._parent)
        except OSError as error:
            cause = f"Cannot make a scratch folder in {self._parent}: {error.strerror}."
            raise InputError(cause, "Give --scratch a folder that exists and may be written to.") from error
        temporary.register(Path(folder))
        weakref.finalize(self, _remove, folder, os.getpid())
        return Path(folder)

    @contextmanager
    def removed_on_failure(self) -> Iterator[None]:
        """Remove the folder if the block fails, since the traceback would keep this object alive."""
        try:
            yield
        except BaseException:
            if "folder" in vars(self):
                temporary.remove(self.folder)
            raise


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave it to its parent.
        temporary.remove(Path(folder))


def check_visible(folder: Path) -> None:
    """Raise on a cluster's worker that does not share the scratch folder."""
    if not folder.is_dir():
        remedy = "Give --scratch a folder that this machine and every worker share, under the same path."
        raise InputError(f"A worker cannot see the scratch folder {folder}.", remedy)
