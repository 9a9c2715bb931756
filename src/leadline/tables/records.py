"""Where the rows of delimited text end, when a quoted cell may hold line ends of its own."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from leadline.core import limits
from leadline.tables.text import CACHED_BYTES


def blocks_of(pieces: Iterable[bytes], size: int, separator: str | None = None) -> Iterator[bytes]:
    """Regroup whole lines into blocks of about `size` bytes. With a `separator`, no block ends inside quotes."""
    held: list[bytes] = []
    length = 0
    for piece in pieces:
        start = 0
        while length + len(piece) - start > size:
            stop = piece.index(b"\n", start + max(size - length, 0)) + 1
            block = b"".join([*held, piece[start:stop]])
            end = len(block) if separator is None else _last_end(block, separator)
            if len(block) - end > limits.LINE_BYTES:  # A quote that is never closed: the parser will say where.
                end = len(block)
            # The rest does not count, so that an open quote is not scanned again for every line.
            held, length, start = [block[end:]], min(0, size - 2 * (len(block) - end)), stop
            if end:
                yield block[:end]
        held.append(piece[start:])
        length += len(piece) - start
    block, held = b"".join(held), []
    if block:
        yield block


def paired_quotes(block: bytes, separator: str) -> int | None:
    """The number of quotes, if they open and close cells by turns. None if any stands elsewhere, as in `5" disk`."""
    if b'"' not in block:
        return 0
    data, total = np.frombuffer(block, np.uint8), 0
    edges = f'{separator}\n"'.encode()
    for start in range(0, len(data), CACHED_BYTES):
        outer = np.flatnonzero(data[start : start + CACHED_BYTES] == ord('"'))
        outer[total % 2 :: 2] += start - 1  # The block ends with a line feed, which so stands before its start too.
        outer[1 - total % 2 :: 2] += start + 1
        if data.take(outer).tobytes().translate(None, edges):
            return None
        total += len(outer)
    return total


def _last_end(block: bytes, separator: str) -> int:
    quotes = paired_quotes(block, separator)
    if quotes is None:
        mark = re.escape(separator.encode())
        cell = rb'(?>(?: *"[^"]*(?:""[^"]*)*"(?!")|(?! *"))[^%b\n]*)' % mark
        row, end = re.compile(rb"%b(?:%b%b)*\n" % (cell, mark, cell)), 0
        while found := row.match(block, end):
            end = found.end()
        return end
    end = len(block)
    while quotes % 2:
        start = block.rfind(b"\n", 0, block.rfind(b'"', 0, end)) + 1
        quotes, end = quotes - block.count(b'"', start, end), start
    return end
