"""The order in which single-row methods visit the rows."""

from __future__ import annotations

from collections.abc import Generator, Iterator

import numpy as np

from fastlin._kernels import order
from fastlin.data.block import Block
from fastlin.data.dataset import ROW_WORK, Dataset
from fastlin.data.team import checkpoint

PIECE_ROWS = 2**14
PIECE_WORK = 2**21  # values in one kernel call, which Ctrl-C has to wait for
CACHED_ROWS = 2**16
RUN = 16  # neighbouring rows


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
    if seed is None:
        stretches = (np.arange(start, min(start + PIECE_ROWS, n_rows)) for start in range(0, n_rows, PIECE_ROWS))
    else:
        stretches = _shuffled(n_rows, (number * 2**32 + seed) % 2**64)
    for stretch in stretches:
        for start in range(0, len(stretch), size):
            checkpoint()
            yield stretch[start : start + size]


def _shuffled(n_rows: int, seed: int) -> Generator[np.ndarray]:
    """A jump to a new page of memory costs more than a step. So large data are shuffled in runs of neighbours,
    and many runs take turns, which keeps neighbours far apart in time.
    """
    run = 1 if n_rows <= CACHED_ROWS else RUN
    bits = max(((n_rows - 1) // run).bit_length(), 8)  # fewer bits mix badly
    count = min(PIECE_ROWS // run, 2**bits)
    for start in range(0, 2**bits, count):
        yield order.permuted(n_rows, run, bits, seed, start, start + count)
