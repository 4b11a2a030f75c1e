"""A fitted model's view of an svmlight file: its rows a block at a time, in the model's columns."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_matrix

from fastlin.data.svmlight.reading import SvmlightFile, iter_blocks


def aligned(file: SvmlightFile, n_columns: int, zero_based: bool | None) -> SvmlightFile:
    """The file with a model's columns, and with its recorded base unless the file states one."""
    base = file.zero_based if zero_based is None or file.zero_based != "auto" else zero_based
    return replace(file, n_features=n_columns, zero_based=base)


def model_blocks(
    file: SvmlightFile, n_columns: int, zero_based: bool | None, n_jobs: int | None
) -> Generator[tuple[int, csr_matrix, np.ndarray], None, None]:
    """(the first row's number, X, y) for each block. Columns that the model never saw are dropped."""
    file, first = aligned(file, n_columns, zero_based), 0
    if file.zero_based == "auto":  # only the whole file can tell
        with file.mapped(n_jobs) as parsed:
            yield first, parsed.X, parsed.y
        return
    for X, y in iter_blocks(file.path, n_columns, file.zero_based, file.dtype, n_jobs):
        yield first, X, y
        first += len(y)
