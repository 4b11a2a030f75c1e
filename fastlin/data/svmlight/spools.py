"""Arrays that grow at the end, in memory or on disk, and the four of them that make a labelled CSR matrix."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Protocol

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_matrix

_STEP = 1 << 21  # elements in one copy: bounds the heap, and the wait for Ctrl-C
_INT32_MAX = 2**31 - 1


class Spool(Protocol):
    length: int

    def reserve(self, count: int, share_read: float | None) -> np.ndarray:
        """Room for the next `count` elements. `share_read` hints at the final length."""

    def commit(self, count: int) -> None:
        """Keep the first `count` elements of that room."""

    def finish(self, dtype: DTypeLike | None = None, offset: int = 0) -> np.ndarray:
        """All the elements, converted to `dtype` and with `offset` added. Ends the spool's use."""


def _steps(length: int) -> Iterator[slice]:
    return (slice(start, min(start + _STEP, length)) for start in range(0, length, _STEP))


class MemorySpool:
    def __init__(self, dtype: DTypeLike) -> None:
        self.length = 0
        self._array = np.empty(0, dtype)

    def reserve(self, count: int, share_read: float | None) -> np.ndarray:
        needed = self.length + count
        if needed > len(self._array):
            # Pages that are never written cost nothing, so guess high and seldom move.
            self._move(np.empty(int(needed * (1.25 / share_read if share_read else 2)), self._array.dtype))
        return self._array[self.length : needed]

    def commit(self, count: int) -> None:
        self.length += count

    def finish(self, dtype: DTypeLike | None = None, offset: int = 0) -> np.ndarray:
        if dtype is not None and dtype != self._array.dtype:
            self._move(np.empty(self.length, dtype))
        self._array.resize(self.length, refcheck=False)  # the views from `reserve` are out of use by now
        if offset:
            for step in _steps(self.length):
                self._array[step] += offset
        return self._array

    def _move(self, target: np.ndarray) -> None:
        for step in _steps(self.length):
            target[step] = self._array[step]
        self._array = target


def default_cache_dir() -> str:
    """TMPDIR if set; otherwise /var/tmp, since /tmp is often held in memory."""
    if not os.environ.get("TMPDIR") and os.access("/var/tmp", os.W_OK | os.X_OK):
        return "/var/tmp"
    return tempfile.gettempdir()


class DiskSpool:
    """A file with no name, which `files` closes. It is mapped only for reading: a full disk under a map is SIGBUS."""

    def __init__(self, dtype: DTypeLike, folder: str, files: ExitStack) -> None:
        self.length = 0
        self._folder, self._files = folder, files
        self._room = np.empty(0, dtype)
        self._file = self._create()

    def reserve(self, count: int, share_read: float | None) -> np.ndarray:
        if count > len(self._room):
            self._room = np.empty(count + count // 4, self._room.dtype)
        return self._room[:count]

    def commit(self, count: int) -> None:
        self._write(self._room[:count])
        self.length += count

    def finish(self, dtype: DTypeLike | None = None, offset: int = 0) -> np.ndarray:
        stored, self._room = self._room.dtype, np.empty(0)
        dtype = stored if dtype is None else dtype
        if offset or dtype != stored:
            with self._file as original:
                self._file = self._create()
                original.seek(0)
                for step in _steps(self.length):
                    self._write(np.add(np.fromfile(original, stored, step.stop - step.start), offset, dtype=dtype))
        if self.length == 0:  # an empty file cannot be mapped
            return np.frombuffer(b"", dtype)
        return np.frombuffer(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ), dtype, self.length)

    def _create(self) -> IO[bytes]:
        with self._explained():
            return self._files.enter_context(tempfile.TemporaryFile(buffering=0, prefix="fastlin-", dir=self._folder))

    def _write(self, array: np.ndarray) -> None:
        unwritten = array.view(np.uint8).data
        with self._explained():
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = "set cache_dir or TMPDIR to a writable folder on a disk with room"
            message = f"cannot write the svmlight cache in {self._folder}: {error.strerror}; {advice}"
            raise OSError(error.errno, message) from None


class Rows:
    """A labelled CSR matrix under construction."""

    def __init__(self, dtype: DTypeLike, new_spool: Callable[[DTypeLike], Spool] = MemorySpool) -> None:
        self.labels, self.starts = new_spool(np.float64), new_spool(np.int64)
        self.columns, self.values = new_spool(np.int32), new_spool(dtype)
        self.starts.reserve(1, None)[0] = 0
        self.starts.commit(1)

    def finish(self, n_columns: int, column_offset: int = 0) -> tuple[csr_matrix, np.ndarray]:
        shape = self.labels.length, n_columns
        index_type = np.int64 if max(*shape, self.values.length) > _INT32_MAX else np.int32
        X = csr_matrix(shape)  # given the arrays, the constructor would scan them and might convert them
        X.data = self.values.finish()
        X.indices = self.columns.finish(index_type, column_offset)
        X.indptr = self.starts.finish(index_type)
        X.has_canonical_format = True
        return X, self.labels.finish()
