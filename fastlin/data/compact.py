"""Sparse rows without the columns that none of them uses, so that a solver's memory follows the data."""

from __future__ import annotations

import contextlib
import math
import mmap

import numpy as np

from fastlin._kernels import column_sets, rows
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset

MANY_WEIGHTS = 2**14
TABLE_COLUMNS = 512  # for each stored value: up to here, a table with a bit for every column beats sorting


def without_empty_columns(
    data: Dataset, known: np.ndarray | None = None, *, on_dask: bool = False
) -> tuple[Dataset, np.ndarray | None]:
    """The narrower data set and its columns' old numbers, if weights would outweigh a copy of the indices.

    Given the `known` columns of earlier rows, it always narrows, and keeps those too.
    Otherwise rows on Dask, where narrowing costs rounds of its own, are narrowed only with `on_dask`.
    """
    if known is None and not (_is_wide(data) and (on_dask or data.whole is not None)):
        return data, None
    if not data.sparse:
        return data, np.arange(data.n_columns)
    found = data.blocks.collect(_used) if data.whole is None else [_used(data.whole)]
    if known is not None:
        found.append(known)
    used = found[0] if len(found) == 1 else _distinct(np.concatenate(found), data.n_columns)
    if known is None and 2 * len(used) > data.n_columns:
        return data, None
    if not len(used):
        used = np.zeros(1, np.intp)  # a matrix needs a column
    data.check_finite()  # while the columns still have the user's numbers
    return data.derive(_renumbered, used)._replace(n_columns=len(used)), used


def with_empty_columns(weights: np.ndarray, used: np.ndarray | None, n_columns: int) -> np.ndarray:
    """Weights for all columns, in memory that costs nothing where they are 0."""
    if used is None:
        return weights
    shape = (n_columns + 1, *weights.shape[1:])
    untouched = 8 * len(used) * mmap.PAGESIZE < 8 * math.prod(shape)  # else NumPy's huge pages are quicker
    full = _small_pages(shape) if untouched else np.zeros(shape)
    full[np.append(used, n_columns)] = weights
    return full


def _small_pages(shape: tuple[int, ...]) -> np.ndarray:
    options = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    pages = mmap.mmap(-1, 8 * math.prod(shape), **options)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages).reshape(shape)


def _is_wide(data: Dataset) -> bool:
    if not data.sparse:
        return False
    stored = data.n_values if data.whole is None else len(_stored_columns(data.whole))
    return data.n_columns * (1 if data.n_classes == 2 else data.n_classes) >= max(2 * stored, MANY_WEIGHTS)


def _stored_columns(block: Block) -> np.ndarray:
    """Those of the whole matrix, where the block picks only some of its rows."""
    return block.X.columns[block.X.starts[0] : block.X.starts[-1]]


def _used(block: Block) -> np.ndarray:
    return _distinct(_stored_columns(block), block.X.n_columns)


def _distinct(columns: np.ndarray, n_columns: int) -> np.ndarray:
    if n_columns > TABLE_COLUMNS * len(columns):
        return np.unique(columns).astype(np.intp)
    return column_sets.distinct(columns, n_columns)


def _renumbered(block: Block, used: np.ndarray) -> Block:
    X, columns = block.X, _stored_columns(block)
    if X.n_columns > TABLE_COLUMNS * len(columns):
        places = np.searchsorted(used, columns).astype(columns.dtype)
    else:
        places = np.empty_like(columns)
        column_sets.places(columns, np.ascontiguousarray(used, np.int64), X.n_columns, places)
    values = X.values if X.unit else X.values[X.starts[0] : X.starts[-1]]
    narrow = rows.csr(values, places, X.starts - X.starts[0], len(used), X.unit)
    return block._replace(X=narrow if X.picks is None else narrow.pick(X.picks))
