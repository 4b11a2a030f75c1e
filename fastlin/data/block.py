"""A block of labelled rows, and the matrix products that solvers build on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastlin._kernels import passes, products, rows
from fastlin._kernels.rows import Matrix
from fastlin.data.team import checkpoint

COPY_LIMIT = 40_000_000  # bytes: a larger subset stays a view, so the heap never follows the size of a mapped file
SMALL_COPY = 2**23  # bytes; beyond it, a copy is at most a seventh of the rows that it comes from
TILE_VALUES = 2**17  # in a tile that BLAS works on


class Block(NamedTuple):
    """Rows that one thread or worker handles. Nothing in a block is ever changed."""

    X: Matrix
    labels: np.ndarray  # int32 class numbers; of two classes, 1 is the positive one
    weights: np.ndarray | None = None  # None: all 1
    offsets: np.ndarray | None = None  # added to the scores
    first: int = 0  # where the block starts in the user's data
    positions: np.ndarray | None = None  # of a subset's rows, counted from `first`

    @property
    def n_rows(self) -> int:
        return self.X.n_rows

    def row_weights(self) -> np.ndarray:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """A value for each row, times its weight. It may be the same array."""
        return values if self.weights is None else values * self.weights

    def signs(self) -> np.ndarray:
        return 2.0 * self.labels - 1.0

    def row_numbers(self) -> np.ndarray:
        """Each row's index in the user's data."""
        return self.first + (np.arange(self.n_rows) if self.positions is None else self.positions)

    def between(self, start: int, stop: int) -> Block:
        labels, weights, offsets, positions = self._per_row(slice(start, stop))
        first = self.first + (start if positions is None else 0)
        return Block(self.X.between(start, stop), labels, weights, offsets, first, positions)

    def take(self, picks: np.ndarray) -> Block:
        """The rows with these indices: a view, except that scattered values are gathered where that is small."""
        labels, weights, offsets, positions = self._per_row(picks)
        subset = Block(
            self.X.pick(picks), labels, weights, offsets, self.first, picks if positions is None else positions
        )
        return subset.packed() if subset.X.strided else subset

    def packed(self) -> Block:
        """The same rows next to each other in memory, if they are dense and few."""
        X = self.X
        if X.sparse or X.n_values > copy_limit(X):
            return self
        return self._replace(X=rows.dense(densified(X, X.values.dtype)))

    def _per_row(self, index: Any) -> list[Any]:
        return [None if v is None else v[index] for v in (self.labels, self.weights, self.offsets, self.positions)]

    def products(self, w: np.ndarray) -> np.ndarray:
        """[X, 1] @ w"""
        out = np.empty(self.n_rows)
        passes.scores(self.X, w, out)
        return out

    def margins(self, w: np.ndarray) -> np.ndarray:
        scores = self.products(w)
        if self.offsets is not None:
            scores += self.offsets
        scores *= self.signs()
        return scores

    def weighted_sum(self, scales: np.ndarray) -> np.ndarray:
        """scales @ [X, 1]"""
        out = np.zeros(self.X.n_columns + 1)
        passes.add_weighted(self.X, scales, out)
        return out

    def moments(self, scales: np.ndarray) -> np.ndarray:
        """Two rows: scales @ [X, 1] and scales @ [X, 1]^2"""
        out = np.zeros((2, self.X.n_columns + 1))
        products.add_moments(self.X, scales, out[0], out[1])
        out[:, -1] = scales.sum()
        return out

    def tiles(self, width: int, centre: np.ndarray | None = None, dtype: type = np.float64) -> Iterator[Tile]:
        return tiles(self.X, width, centre, dtype)


def copy_limit(X: Matrix) -> int:
    """The most values that a lasting copy of some of these dense rows may hold."""
    return min(max(X.values.nbytes // 7, SMALL_COPY), COPY_LIMIT) // X.values.itemsize


def densified(X: Matrix, dtype: Any = np.float64) -> np.ndarray:
    out = np.empty((X.n_rows, X.n_columns), dtype)
    products.densify(X, 0, np.zeros(X.n_columns), None, out)
    return out


def as_scipy(X: Matrix) -> Any:
    """The rows as an array or a CSR matrix; picked rows are copied."""
    if not X.sparse:
        return X.values if X.picks is None else X.values[X.picks]
    picks = np.arange(X.n_rows) if X.picks is None else X.picks
    lengths = X.starts[picks + 1] - X.starts[picks]
    ends = np.append(0, lengths.cumsum())
    entries = np.arange(ends[-1]) + np.repeat(X.starts[picks] - ends[:-1], lengths)
    values = np.ones(len(entries), X.values.dtype) if X.unit else X.values[entries]
    return sp.csr_matrix((values, X.columns[entries], ends), (X.n_rows, X.n_columns))


class Tile(NamedTuple):
    """A few rows of [X - centre, 1], to multiply with matrices that have a column for each class."""

    X: Matrix
    rows: slice
    values: np.ndarray | None  # the dense rows, ready for BLAS

    def products(self, W: np.ndarray) -> np.ndarray:
        """`times`, without W's last row."""
        if self.values is not None:
            return self.values @ W[:-1]
        out = np.zeros((self.rows.stop - self.rows.start, W.shape[1]))
        products.multiply(self.X, self.rows.start, W, out)
        return out

    def times(self, W: np.ndarray) -> np.ndarray:
        out = self.products(W)
        out += W[-1]
        return out

    def add_transposed(self, R: np.ndarray, out: np.ndarray, squared: bool = False) -> None:
        """out += tile.T @ R, or the same with the tile's values squared"""
        if self.values is not None:
            out[:-1] += (np.square(self.values) if squared else self.values).T @ R
        else:
            products.add_transposed(self.X, self.rows.start, R, out, squared)
        out[-1] += np.ones(len(R), R.dtype) @ R


def tiles(X: Matrix, width: int, centre: np.ndarray | None = None, dtype: type = np.float64) -> Iterator[Tile]:
    """Walk X for products with `width` classes. Only dense rows can be centred or given another type."""
    in_place = centre is None and X.picks is None and X.values.dtype == dtype
    per_row = width + (0 if X.sparse else X.n_columns)
    height = max(TILE_VALUES // per_row, min(256 if width < 32 else 1024, 2**22 // per_row), 1)
    if not (X.sparse or in_place):
        buffer: np.ndarray = np.empty((min(height, X.n_rows), X.n_columns), dtype)
        middle = np.zeros(X.n_columns) if centre is None else centre
    for start in range(0, X.n_rows, height):
        checkpoint()
        span = slice(start, min(start + height, X.n_rows))
        if X.sparse:
            yield Tile(X, span, None)
        elif in_place:
            yield Tile(X, span, X.values[span])
        else:
            products.densify(X, start, middle, None, buffer[: span.stop - start])
            yield Tile(X, span, buffer[: span.stop - start])
