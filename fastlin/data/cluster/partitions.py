"""Dask arrays and frames as lists of partitions: runs of whole rows, each one delayed value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
import scipy.sparse as sp

from fastlin.data.matrix import as_array


def is_frame(collection: Any) -> bool:
    """Whether it is a frame or a series, not an array."""
    return not hasattr(collection, "chunks")


def width_of(X: Any) -> int | None:
    """The number of columns, if Dask knows it."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, but this Dask collection has {X.ndim}")
    width = len(X.columns) if is_frame(X) else X.shape[1]
    return None if np.isnan(width) else width


def chunk_rows(collection: Any) -> list[list[Any]]:
    """For each partition, its delayed chunks from left to right."""
    chunks = collection.to_delayed()
    return [[chunk] for chunk in chunks] if is_frame(collection) else chunks.reshape(len(chunks), -1).tolist()


def joined(chunks: Sequence[Any]) -> Any:
    """One partition as `as_array` gives it, or None if it has no rows."""
    if chunks[0].shape[0] == 0:
        return None
    arrays = [
        as_array(chunk.to_scipy_sparse() if hasattr(chunk, "to_scipy_sparse") else chunk)
        for chunk in chunks
        if chunk.shape[1] or len(chunks) == 1
    ]
    if len(arrays) == 1:
        return arrays[0]
    return sp.hstack(arrays, "csr") if any(map(sp.issparse, arrays)) else np.hstack(arrays)


def as_vector(chunks: Sequence[Any], name: str) -> np.ndarray:
    values = np.asarray(chunks[0])
    if len(chunks) > 1 or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one value for each row, but it has several columns")
    return values.reshape(-1)


class Column:
    """One value for each row, on the workers, in pieces that need not match the partitions of X."""

    def __init__(self, pieces: Sequence[Any], lengths: Sequence[int]) -> None:
        self._pieces, self._ends = pieces, np.cumsum([0, *lengths])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, rows: slice) -> Any:
        """These rows, delayed. A piece is cut where it lies, so that no more than the cut travels."""
        first, last = np.searchsorted(self._ends, [rows.start + 1, rows.stop]).tolist()
        cuts = []
        for number in range(first - 1, last):
            start, stop = self._ends[number : number + 2].tolist()
            if rows.start <= start < stop <= rows.stop:
                cuts.append(self._pieces[number])
            elif start < stop:
                cuts.append(self._pieces[number][max(rows.start - start, 0) : rows.stop - start])
        return cuts[0] if len(cuts) == 1 else dask.delayed(np.concatenate)(cuts)
