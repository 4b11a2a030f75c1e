"""Very wide sparse data, narrowed to the columns that hold a value, so that a solver's memory follows those."""

from __future__ import annotations

import mmap

import numpy as np

from fastlin._kernels import rows
from fastlin.data.block import Block
from fastlin.data.dataset import Dataset

MANY_COLUMNS = 2**14


def used_columns(data: Dataset, known: np.ndarray | None = None) -> np.ndarray | None:
    """The sorted columns that hold a value or are `known`; None where narrowing would not pay."""
    if known is None and not (data.sparse and data.n_columns > max(data.n_values, MANY_COLUMNS)):
        return None
    if not data.sparse:
        return np.arange(data.n_columns)
    found = data.blocks.collect(_used)
    return np.unique(np.concatenate([*found, np.zeros(1, np.intp) if known is None else known]))


def narrowed(data: Dataset, columns: np.ndarray | None) -> Dataset:
    """The same rows with only these columns, which must include all that are used."""
    if columns is None or len(columns) == data.n_columns:
        return data
    return data.derive(_renumbered, columns)._replace(n_columns=len(columns))


def widened(weights: np.ndarray, columns: np.ndarray | None, n_columns: int) -> np.ndarray:
    """Weights of the narrowed data (a row for each column, then the intercepts), with zeros for the other columns."""
    if columns is None:
        return weights
    # Pages of a map take memory only once written; NumPy's own zeros would be touched two megabytes at a time.
    pages = mmap.mmap(-1, (n_columns + 1) * weights[0].nbytes, access=mmap.ACCESS_COPY)
    result = np.frombuffer(pages, np.float64).reshape(n_columns + 1, *weights.shape[1:])
    result[columns], result[-1] = weights[:-1], weights[-1]
    return result


def _used(block: Block) -> np.ndarray:
    X = block.X
    return np.unique(X.columns[X.starts[0] : X.starts[-1]])


def _renumbered(block: Block, columns: np.ndarray) -> Block:
    X = block.X
    stored = slice(X.starts[0], X.starts[-1])
    places = np.searchsorted(columns, X.columns[stored]).astype(X.columns.dtype)
    matrix = rows.csr(X.values if X.unit else X.values[stored], places, X.starts - X.starts[0], len(columns), X.unit)
    return block._replace(X=matrix if X.picks is None else matrix.pick(X.picks))
