"""Reading and writing whole files, with errors a user can act on."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from leadline.core import limits
from leadline.core.errors import InputError
from leadline.core.patterns import expanded


def read_bytes(path: Path) -> bytes:
    """The file's content."""
    try:
        if (size := path.stat().st_size) > limits.WHOLE_FILE_BYTES:
            cause = f"{path} has {size:,} bytes; the limit is {limits.WHOLE_FILE_BYTES:,}."
            raise InputError(cause, "Check that it is the file that you meant.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path, and name a file.") from error


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    """Stop before an output replaces one of the files it is made from. An input may be a pattern or a folder."""
    if os.path.exists(output) and any(_holds(source, output) for source in inputs):  # noqa: PTH110 - It never raises.
        raise InputError(f"The output {output} is also an input.", "Choose another name for the output.")


def _holds(source: Path, file: Path) -> bool:
    with suppress(InputError, OSError):  # An input that is not there is reported where it is read.
        return any(map(file.samefile, expanded(source)))
    return False


@contextmanager
def atomic_write(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A stream whose content appears at `path` only once it is complete. Scratch files need not be `durable`."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.", "Give the name of a file.")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        try:
            with draft.open("xb") as stream:
                with suppress(OSError):  # A file that was private stays private.
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                if durable:
                    os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        remedy = "Check that the folder exists, may be written to and has room."
        raise InputError(f"Cannot write {path}: {error.strerror or error}.", remedy) from error
