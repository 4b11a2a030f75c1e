"""Sparse rows without the columns that none of them uses, so that a solver's memory follows the data."""

from __future__ import annotations

import contextlib
import mmap

import numpy as np

from fastlin._kernels import rows
from fastlin.data.dataset import Dataset, local_dataset


def without_empty_columns(data: Dataset) -> tuple[Dataset, np.ndarray | None]:
    """The narrower data set and its columns' old numbers, if weights would outweigh a copy of the indices."""
    whole, width = data.whole, 1 if data.n_classes == 2 else data.n_classes
    if whole is None or not data.sparse:
        return data, None
    X = whole.X
    first, stop = int(X.starts[0]), int(X.starts[-1])
    if data.n_columns * width < max(2 * (stop - first), 2**14) or first == stop:
        return data, None
    present = np.zeros(data.n_columns, bool)
    present[X.columns[first:stop]] = True
    used = present.nonzero()[0]
    if 2 * len(used) > data.n_columns:
        return data, None
    numbers = np.empty(data.n_columns, X.columns.dtype)
    numbers[used] = np.arange(len(used))
    narrow = rows.csr(X.values[first:stop], numbers[X.columns[first:stop]], X.starts - X.starts[0], len(used), X.unit)
    whole = whole._replace(X=narrow if X.picks is None else narrow.pick(X.picks))
    return local_dataset(whole, data.n_classes, data.team, data.class_weights), used


def with_empty_columns(weights: np.ndarray, used: np.ndarray | None, n_columns: int) -> np.ndarray:
    """Weights for all columns, in memory that costs nothing where they are 0. NumPy would ask for huge pages."""
    if used is None:
        return weights
    shape = (n_columns + 1, *weights.shape[1:])
    options = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    pages = mmap.mmap(-1, 8 * int(np.prod(shape)), **options)
    if hasattr(mmap, "MADV_NOHUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_NOHUGEPAGE)
    full = np.frombuffer(pages).reshape(shape)
    full[np.append(used, n_columns)] = weights
    return full
