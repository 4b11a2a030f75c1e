"""The three ways to read svmlight files: into memory, into a cache on disk, and block by block."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_matrix

from fastlin.data.svmlight.faults import MAX_INDEX, past_n_features
from fastlin.data.svmlight.parser import Parser
from fastlin.data.svmlight.spools import DiskSpool, MemorySpool, Rows, Spool, default_cache_dir
from fastlin.data.svmlight.text import Source, name_of
from fastlin.data.team import Team, thread_count

Base = bool | Literal["auto"]


@dataclass(eq=False)
class Parsed:
    """A file's rows and labels, and whether its indices were taken to start at 0."""

    X: csr_matrix
    y: np.ndarray
    zero_based: bool


def load_svmlight(
    *paths: Source,
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    zero_based: Base = "auto",
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """Read svmlight (LIBSVM) files into CSR matrices that share their columns.

    Parameters
    ----------
    *paths : path, "-" for standard input, or binary file object
        Plain text, or compressed with gzip, bzip2 or xz.
    n_features : int, optional
        The number of columns. By default, enough for the highest index in any of the files.
    dtype : np.float64 or np.float32
        The type of the values. Labels are always float64.
    zero_based : bool or "auto"
        Whether indices start at 0. "auto" says so if any of the files holds index 0.
    n_jobs : int, optional
        The number of threads. By default, the cores that the process may use.

    Returns
    -------
    X, y, ... : a `scipy.sparse.csr_matrix` and an array of labels, for each file in turn

    Raises
    ------
    ValueError
        For text that is not svmlight, with the file, the line and the cause.

    Examples
    --------
    >>> import io
    >>> X, y = load_svmlight(io.BytesIO(b"+1 1:0.5 3:2\\n-1 2:1\\n"))
    >>> X.toarray().tolist(), y.tolist()
    ([[0.5, 0.0, 2.0], [0.0, 1.0, 0.0]], [1.0, -1.0])
    """
    files = read_files(*paths, n_features=n_features, dtype=dtype, zero_based=zero_based, n_jobs=n_jobs)
    return tuple(part for parsed in files for part in (parsed.X, parsed.y))


@dataclass
class SvmlightFile:
    """An svmlight file to pass to `fit` in place of `X, y`, for the same fit in bounded memory.

    Each fit parses the text once, into a private cache in `cache_dir` that is gone when the fit ends.
    The default folder is TMPDIR if that is set, and otherwise /var/tmp. The other parameters are those
    of `load_svmlight`.
    """

    path: Source
    n_features: int | None = None
    dtype: DTypeLike = np.float64
    zero_based: Base = "auto"
    cache_dir: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        _check_options(self.n_features, self.dtype, self.zero_based)

    @contextmanager
    def mapped(self, n_jobs: int | None = None) -> Iterator[Parsed]:
        """Parse the file into the cache, and yield its rows over read-only memory maps.

        `X` and `y` are taken off the result on exit. Arrays kept from them stay valid, and hold their disk space.
        """
        folder = default_cache_dir() if self.cache_dir is None else os.fspath(self.cache_dir)
        with ExitStack() as files:  # the maps outlive the open files
            (parsed,) = read_files(
                self.path,
                n_features=self.n_features,
                dtype=self.dtype,
                zero_based=self.zero_based,
                n_jobs=n_jobs,
                new_spool=lambda dtype: DiskSpool(dtype, folder, files),
            )
        try:
            if len(parsed.y) == 0:
                raise ValueError(f"{name_of(self.path)} holds no rows (a stream can be read only once)")
            yield parsed
        finally:
            del parsed.X, parsed.y


def read_files(
    *paths: Source,
    n_features: int | None = None,
    dtype: DTypeLike = np.float64,
    zero_based: Base = "auto",
    n_jobs: int | None = None,
    new_spool: Callable[[DTypeLike], Spool] = MemorySpool,
) -> list[Parsed]:
    """As `load_svmlight`, but each result also tells the base."""
    if not paths:
        raise TypeError("give at least one file to read")
    _check_options(n_features, dtype, zero_based)
    stated_base = None if zero_based == "auto" else bool(zero_based)
    parsers = [Parser(path, n_features, stated_base) for path in paths]
    results = [Rows(dtype, new_spool) for _ in paths]
    with Team(thread_count(n_jobs), blas=False) as team:
        for parser, rows in zip(parsers, results, strict=True):
            with closing(parser.blocks(team.size)) as blocks:
                for block in blocks:
                    parser.append(block, rows, team)
    from_zero = _infer_zero_based(parsers, n_features) if stated_base is None else stated_base
    base = 0 if from_zero else 1
    n_columns = n_features or max(1, *(parser.highest_index + 1 - base for parser in parsers))
    return [Parsed(*rows.finish(int(n_columns), parsers[0].base - base), from_zero) for rows in results]


def iter_blocks(
    path: Source, n_features: int, zero_based: bool, dtype: DTypeLike = np.float64, n_jobs: int | None = None
) -> Iterator[tuple[csr_matrix, np.ndarray]]:
    """Yield `X, y` for each few megabytes of text, with `n_features` columns; entries beyond them are dropped."""
    _check_options(n_features, dtype, zero_based)
    if zero_based == "auto":
        raise ValueError("reading block by block needs zero_based=True or False: the base shows only at the end")
    parser, n_threads = Parser(path, None, bool(zero_based)), thread_count(n_jobs)
    with closing(parser.blocks(n_threads)) as blocks:
        for block in blocks:
            rows, block.share_read = Rows(dtype), 1.0
            with Team(n_threads, blas=False) as team:  # one a block, so that an abandoned iterator holds no threads
                parser.append(block, rows, team)
            X, y = rows.finish(max(n_features, parser.highest_index + 1 - parser.base))
            if len(y):
                yield (X[:, :n_features] if X.shape[1] > n_features else X), y


def _check_options(n_features: int | None, dtype: DTypeLike, zero_based: Base) -> None:
    if n_features is not None and not (isinstance(n_features, Integral) and 1 <= n_features <= MAX_INDEX + 1):
        raise ValueError(f"n_features must be None or a whole number from 1 to {MAX_INDEX + 1}, not {n_features!r}")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}")
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', not {zero_based!r}")


def _infer_zero_based(parsers: Sequence[Parser], n_features: int | None) -> bool:
    with_zero = next((parser for parser in parsers if parser.has_index_zero), None)
    widest = max(parsers, key=lambda parser: parser.highest_index)
    if with_zero is not None:
        if widest.highest_index == n_features:
            cause = f"{past_n_features(n_features, n_features)}, because {with_zero.name} also holds index 0"
            raise widest.error(widest.highest_line, cause)
        return True
    if n_features is not None and len(parsers) == 1 and 0 < widest.highest_index < n_features:
        raise ValueError(
            f"{widest.name} holds neither index 0 nor index {n_features}, so its base is ambiguous: pass "
            "zero_based=True or zero_based=False, or load it together with the training file in one call"
        )
    return False
