"""The order in which single-row methods visit the rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastlin._kernels import order
from fastlin.data.block import Block
from fastlin.data.dataset import ROW_WORK, Dataset
from fastlin.data.team import checkpoint

PIECE_ROWS = 2**14
PIECE_WORK = 2**21  # values in one kernel call, which Ctrl-C has to wait for


def reachable_rows(data: Dataset, method: str) -> Block:
    if data.whole is None:
        raise ValueError(
            f"{method} visits one row at a time, so it needs the rows in memory or in a file, not on Dask. "
            "Compute X first, or use LogisticRegression or LinearSVC"
        )
    return data.whole


def epoch(block: Block, seed: int | None, number: int) -> Iterator[np.ndarray]:
    """Every row once, in pieces: shuffled by the seed and the epoch's number, or in order if the seed is None."""
    n_rows = block.n_rows
    size = min(PIECE_WORK * n_rows // (block.X.n_values + ROW_WORK * n_rows + 1) + 1, PIECE_ROWS)
    bits = max((n_rows - 1).bit_length(), 8)  # fewer bits mix badly
    end = n_rows if seed is None else 2**bits
    for start in range(0, end, size):
        checkpoint()
        stop = min(start + size, end)
        if seed is None:
            yield np.arange(start, stop)
        elif len(piece := order.permuted(n_rows, bits, (number * 2**32 + seed) % 2**64, start, stop)):
            yield piece
