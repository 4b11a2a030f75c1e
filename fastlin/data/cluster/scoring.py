"""A fitted model applied to a Dask collection: a lazy array with the same partitions."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from fastlin.data import targets
from fastlin.data.cluster import partitions
from fastlin.data.matrix import is_dask
from fastlin.data.row_numbers import rows_counted_from


def apply_lazily(X: Any, offset: Any, apply: Callable[[Any, Any], np.ndarray], nothing: np.ndarray) -> Any:
    """`apply(rows, offsets)` for each partition. `nothing` is the result for no rows."""
    chunk_rows = partitions.chunk_rows(X)
    lengths: list[Any] = [np.nan] * len(chunk_rows) if partitions.is_frame(X) else list(X.chunks[0])
    if offset is not None and np.isnan(sum(lengths)):
        lengths = _lengths(chunk_rows)
    firsts = np.cumsum([0, *lengths]).tolist()
    offsets = None if offset is None else _offsets(offset, firsts[-1])
    model = dask.delayed((apply, nothing), traverse=False)  # one node, so each worker gets the weights once
    results = []
    for number, (chunks, length) in enumerate(zip(chunk_rows, lengths, strict=True)):
        first = firsts[number]
        own = offsets[first : first + length] if offsets is not None and length else None
        place = (0, f" of partition {number}") if np.isnan(first) else (int(first), "")
        results.append(dask.delayed(_apply)(model, chunks, own, place))
    name, rest = f"predict-{uuid.uuid4().hex}", nothing.shape[1:]
    layer: Any = {(name, number, *[0] * len(rest)): result.key for number, result in enumerate(results)}
    shape = (tuple(lengths), *((size,) for size in rest))
    return da.Array(HighLevelGraph.from_collections(name, layer, results), name, shape, meta=nothing)


def _lengths(chunk_rows: list[list[Any]]) -> list[int]:
    return list(dask.compute(*(chunks[0].shape[0] for chunks in chunk_rows)))


def _offsets(offset: Any, n_rows: int) -> Any:
    if not is_dask(offset):
        return targets.as_row_values(offset, n_rows, "offset")
    chunk_rows = partitions.chunk_rows(offset)
    pieces = [dask.delayed(partitions.as_vector)(chunks, "offset") for chunks in chunk_rows]
    known = not partitions.is_frame(offset) and not np.isnan(offset.shape[0])
    column = partitions.Column(pieces, offset.chunks[0] if known else _lengths(chunk_rows))
    if len(column) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but offset has {len(column)}")
    return column


def _apply(model: tuple[Any, np.ndarray], chunks: list[Any], offsets: Any, place: tuple[int, str]) -> np.ndarray:
    apply, nothing = model
    with rows_counted_from(*place):
        X = partitions.joined(chunks)
        return nothing if X is None else apply(X, offsets)
