"""A path or a stream, decompressed and cut into blocks of whole lines."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from fastlin._kernels.svmlight import PADDING

Source = str | bytes | os.PathLike | IO[bytes] | io.IOBase

MAX_LINE_BYTES = 64 << 20
PIECE_BYTES = 256 << 10  # one thread's task
_MAX_BLOCK_BYTES = 32 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_SIGNATURE_BYTES = max(map(len, _DECOMPRESSORS))


class UnreadableLine(Exception):
    """The line after those already handed out cannot be had; the message says why."""


@dataclass
class Block:
    """Lines that stay valid until the next block is read. Each span is a piece for one thread."""

    text: bytearray
    spans: list[tuple[int, int]]
    share_read: float | None  # of the whole source, this block included, where its size is known


class _Peeked(io.RawIOBase):
    """A stream whose first bytes are known and still to be read; a pipe cannot seek back to them."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.head = b""
        while len(self.head) < _SIGNATURE_BYTES and (more := stream.read(_SIGNATURE_BYTES - len(self.head))):
            self.head += more

    def readinto(self, target: Any) -> int:
        if self.head:
            count = min(len(target), len(self.head))
            target[:count], self.head = self.head[:count], self.head[count:]
            return count
        if (count := self._stream.readinto(target)) is None:  # it would pass for the end of the file
            raise BlockingIOError("cannot read svmlight text from a non-blocking stream")
        return count


def name_of(source: Source) -> str:
    if isinstance(source, str | bytes | os.PathLike):
        return "standard input" if source == "-" else os.fsdecode(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) and name else "<stream>"


@contextmanager
def open_blocks(source: Source, n_threads: int) -> Iterator[Iterator[Block]]:
    """The source's blocks, sized to keep `n_threads` busy. A stream that the caller opened stays open."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer if source == "-" else source
        size = None
        if isinstance(stream, str | bytes | os.PathLike):
            stream = stack.enter_context(open(stream, "rb", buffering=0))
            status = os.fstat(stream.fileno())
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
        elif not hasattr(stream, "readinto"):
            raise TypeError(f"expected a path, '-' or a file opened in binary mode, not {type(source).__name__}")
        peeked = _Peeked(stream)
        read_into = peeked.readinto
        for signature, decompressor in _DECOMPRESSORS.items():
            if peeked.head.startswith(signature):
                # One step at a time, so that the lines before any damage are counted.
                read_into, size = stack.enter_context(decompressor(peeked)).readinto1, None
        yield _blocks(read_into, size, min(8 * PIECE_BYTES * max(n_threads, 2), _MAX_BLOCK_BYTES))


def _blocks(read_into: Callable[[memoryview], int], size: int | None, block_bytes: int) -> Iterator[Block]:
    room = min(size + 1, block_bytes) if size else PIECE_BYTES
    text = bytearray(room + PADDING)
    filled = consumed = 0
    after_return = False
    while True:
        filled, damage = _fill(read_into, memoryview(text)[:room], filled)
        last = filled < room
        if last and not damage:
            text[filled] = ord("\n")
            filled += 1
        start = int(after_return and text.startswith(b"\n"))  # a CR LF that fell across two blocks
        spans = _spans(text, start, filled)
        stop = spans[-1][1] if spans else start
        consumed += stop
        if spans:
            yield Block(text, spans, 1.0 if last else consumed / size if size and consumed < size else None)
        if damage:
            raise UnreadableLine(f"the compressed data are cut off or damaged ({damage})")
        if last:
            return
        after_return = text.endswith(b"\r", 0, stop)
        rest = text[stop:filled]
        filled = len(rest)
        if filled > MAX_LINE_BYTES:
            raise UnreadableLine(f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        if filled == room or room < block_bytes:
            room = min(2 * room, MAX_LINE_BYTES + 1)
            text = bytearray(room + PADDING)
        text[:filled] = rest


def _fill(read_into: Callable[[memoryview], int], target: memoryview, filled: int) -> tuple[int, Exception | None]:
    """Read until the target is full or the source ends. Returns the bytes held and a decompressor's complaint."""
    try:
        while filled < len(target) and (count := read_into(target[filled : filled + PIECE_BYTES])):
            filled += count
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if isinstance(error, OSError) and (error.errno or type(error) not in (OSError, gzip.BadGzipFile)):
            raise  # the system's fault, not the data's
        return filled, error
    return filled, None


def _spans(text: bytearray, start: int, filled: int) -> list[tuple[int, int]]:
    """Cut at the last line end in each stretch of PIECE_BYTES."""
    spans = []
    for left in range(start, filled, PIECE_BYTES):
        right = min(left + PIECE_BYTES, filled)
        feed = text.rfind(b"\n", left, right)
        end = max(feed, text.rfind(b"\r", max(feed, left), right))
        if end >= start:
            stop = end + 1 + text.startswith(b"\r\n", end, filled)
            spans.append((start, stop))
            start = stop
    return spans
