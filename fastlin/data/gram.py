"""Gram matrices: of weighted, centred columns, and of rows."""

from __future__ import annotations

from itertools import combinations_with_replacement, pairwise

import numpy as np

from fastlin._kernels import products
from fastlin._kernels.rows import Matrix
from fastlin.data.block import TILE_VALUES, Block
from fastlin.data.team import Team, checkpoint

PAIRS = 2**26  # of stored values, in one kernel call
FAR = 100  # a column's squared mean over its variance
SMALL_PRODUCT = 2**20  # multiplications; below it, skipping the rows of weight 0 costs more than it saves


def has_short_rows(n_values: int, n_rows: int, n_columns: int) -> bool:
    """Whether a Gram matrix is quicker from pairs of stored values than from BLAS on dense rows."""
    return 5 * n_values < n_rows * n_columns


def gram(block: Block, scales: np.ndarray, centre: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """A.T @ diag(scales) @ A for A = [X - centre, 1]. `dtype` is that of the products."""
    X = block.X
    if X.sparse and has_short_rows(X.n_values, X.n_rows, X.n_columns):
        return _from_pairs(block, scales, centre)
    least = scales.min(initial=1)
    if least > 0 or (least == 0 and X.n_rows * X.n_columns**2 < SMALL_PRODUCT):
        return _from_tiles(X, scales, centre, dtype)
    picks = (scales > 0).nonzero()[0]
    out = _from_tiles(block.take(picks).X, scales[picks], centre, dtype)
    if least < 0:
        picks = (scales < 0).nonzero()[0]
        out -= _from_tiles(block.take(picks).X, -scales[picks], centre, dtype)
    return out


def row_gram(X: Matrix, team: Team) -> np.ndarray:
    """X @ X.T in float32, for dense rows."""
    out, parts = np.zeros((X.n_rows, X.n_rows), np.float32), max(-(-X.n_rows // 1024), min(team.size, 3))
    spans = [slice(*cut) for cut in pairwise(X.n_rows * part // parts for part in range(parts + 1))]
    width = max(4 * TILE_VALUES * parts // X.n_rows, 1024)

    def tile(span: slice, first: int) -> np.ndarray:
        return X.values[span if X.picks is None else X.picks[span], first : first + width].astype(np.float32)

    def fill(pair: tuple[slice, slice]) -> None:
        for first in range(0, X.n_columns, width):
            checkpoint()
            with np.errstate(all="ignore"):  # the caller looks at the diagonal
                left = tile(pair[0], first)
                out[pair] += left @ (left if pair[0] == pair[1] else tile(pair[1], first)).T
        if pair[0] != pair[1]:
            out[pair[::-1]] = out[pair].T

    team.map(fill, sorted(combinations_with_replacement(spans, 2), key=lambda pair: pair[0] == pair[1]))
    return out


def _from_tiles(X: Matrix, scales: np.ndarray, centre: np.ndarray, dtype: type) -> np.ndarray:
    size = X.n_columns + 1
    out, roots, height = np.zeros((size, size)), np.sqrt(scales), max(TILE_VALUES // size, 1024)
    buffer: np.ndarray = np.empty((min(height, X.n_rows), size), dtype)
    for start in range(0, X.n_rows, height):
        checkpoint()
        tile = buffer[: X.n_rows - start]
        products.densify(X, start, centre, roots, tile)
        out += tile.T @ tile
    return out


def _from_pairs(block: Block, scales: np.ndarray, centre: np.ndarray) -> np.ndarray:
    X = block.X
    out = np.zeros((X.n_columns + 1,) * 2)
    height = max(int(PAIRS * (X.n_rows / (X.n_values + 1)) ** 2), 1)
    for start in range(0, X.n_rows, height):
        checkpoint()
        products.add_pairs(X if height >= X.n_rows else X.between(start, start + height), scales[start:], out)
    padded = np.append(centre, 0)
    products.fold_pairs(out, padded, out[-1] + out[:, -1] - out[-1, -1] * padded)
    far = np.flatnonzero(FAR * np.abs(out.diagonal()) < padded**2 * abs(out[-1, -1]))
    if len(far):
        out[:, far] = lines = _far_columns(block, scales, padded, far)
        out[far] = lines.T
    return out


def _far_columns(block: Block, scales: np.ndarray, centre: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Centring after the products loses a column that lies far from 0, so these are centred first."""
    probes = np.zeros((len(centre), len(far)))
    probes[far, np.arange(len(far))], probes[-1] = 1, -centre[far]
    lines, corner = np.zeros(probes.shape), np.zeros((len(far), len(far)))
    for tile in block.tiles(len(far)):
        centred = tile.times(probes)
        weighted = centred * scales[tile.rows, None]
        tile.add_transposed(weighted, lines)
        corner += centred.T @ weighted
    lines -= np.outer(centre, lines[-1])
    lines[far] = corner
    return lines
