"""A text file as whole lines of UTF-8, a little at a time, whatever its encoding and line ends."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from leadline.core import limits
from leadline.core.errors import InputError

CHUNK_BYTES = 1 << 20
CACHED_BYTES = 1 << 18  # NumPy is several times faster on slices that fit the cache.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WIDE_BYTES = re.compile(rb"[\x80-\xff]{1,64}")
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]")  # In cp1252 this is Ã and a sign, which no word holds.
_NAME_ENCODING = "Name its encoding with --encoding, or save it as UTF-8."


class Text:
    """Iterating gives the content once, in pieces that each end with a line feed.

    Attributes:
        sample: The start of the content, for working out its layout.
        encoding: As given or detected. None as long as only ASCII has been seen.
    """

    def __init__(self, chunks: Iterator[bytes], name: str, encoding: str | None = None, *, table: bool = True) -> None:
        self.name, self._table = name, table
        start = next(chunks, b"")
        self.encoding = encoding or _evident_encoding(start)
        self._given = encoding is not None
        self._line = 1
        chunks = chain([start], chunks)
        if self.encoding is not None and codecs.lookup(self.encoding).name != "utf-8":
            self._pieces = self._lines(self._decoded(chunks, self.encoding))
        else:
            self._pieces = map(self._checked, self._lines(chunks))
        self._start = next(self._pieces, b"").removeprefix(codecs.BOM_UTF8)
        self.sample = self._start.decode()

    def __iter__(self) -> Iterator[bytes]:
        return chain([self._start], self._pieces)

    def guesses(self) -> list[tuple[str, str]]:
        """What was detected, for `form_note`. It is complete only once all has been read."""
        plain = self._given or self.encoding in (None, "utf-8")
        return [] if plain else [(f"the encoding {self.encoding}", "--encoding")]

    def _decoded(self, chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            for chunk in chunks:
                yield decoder.decode(chunk).encode()
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            cause = f"{self.name} is not text in {encoding}, somewhere from line {self._line} on."
            raise InputError(cause, f"Check that the file is whole. {_NAME_ENCODING}") from error

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        rest, after_return = b"", False
        for chunk in filter(None, chunks):
            if b"\0" in chunk:
                line = self._line + chunk.count(b"\n", 0, chunk.index(b"\0"))
                cause = f"{self.name} is not text, Parquet or a workbook: line {line} holds a zero byte."
                raise InputError(cause, "Save the table as CSV in UTF-8, or as Parquet. Unpack any archive but gzip.")
            split_end, after_return = after_return and chunk.startswith(b"\n"), chunk.endswith(b"\r")
            chunk = chunk[split_end:]
            if b"\r" in chunk:
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = chunk.rfind(b"\n") + 1
            if self._table and len(rest) + (chunk.find(b"\n") if end else len(chunk)) > limits.LINE_BYTES:
                cause = f"{self.name}, line {self._line}: the line is longer than {limits.LINE_BYTES >> 20} MB."
                raise InputError(cause, "Check that the file is a table, with one row on each line.")
            if end:
                yield rest + memoryview(chunk)[:end]
                self._line += count(chunk, b"\n")
            rest = chunk[end:] if end else rest + chunk
        if rest:
            yield rest + b"\n"

    def _checked(self, piece: bytes) -> bytes:
        """The first letter beyond ASCII tells UTF-8 from cp1252, and the rest of the file must agree with it."""
        if piece.isascii():
            return piece
        if self.encoding is None and (first := _WIDE_BYTES.search(piece)):
            letter = piece[first.start() : first.start() + 4].decode(errors="replace")[0]
            self.encoding = "cp1252" if letter == "\ufffd" and not first[0].startswith(letter.encode()) else "utf-8"
        try:
            if self.encoding != "cp1252":
                piece.decode()
                return piece
            if (mixed := _UTF8_LETTER.search(piece)) is None:
                return piece.decode("cp1252").encode()
            at = mixed.start()
        except UnicodeDecodeError as error:
            at = error.start
        line = self._line + piece.count(b"\n", 0, at)
        raise InputError(f"{self.name}, line {line}: the text is not in {self.encoding} throughout.", _NAME_ENCODING)


def as_text(data: bytes, name: str) -> str:
    """The content of a file that is not a table, so that its lines may have any length."""
    return b"".join(Text(iter([data]), name, table=False)).decode()


def count(data: bytes, byte: bytes) -> int:
    """As `data.count(byte)`, several times faster."""
    array = np.frombuffer(data, np.uint8)
    slices = (array[at : at + CACHED_BYTES] for at in range(0, len(array), CACHED_BYTES))
    return sum(int(np.count_nonzero(part == byte[0])) for part in slices)


def _evident_encoding(start: bytes) -> str | None:
    """From a byte order mark, or from the zeros that UTF-16 puts beside ASCII."""
    if marked := next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None):
        return marked
    even, odd = start[:200:2].count(0), start[1:200:2].count(0)
    if max(even, odd) > len(start[:200]) / 3 > min(even, odd):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
