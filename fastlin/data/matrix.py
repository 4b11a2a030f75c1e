"""From what a user passes as X to a matrix that the kernels can read, with a copy only where there must be one."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastlin._kernels import rows, scan
from fastlin._kernels.rows import Matrix
from fastlin.data.blocks import THREADED_WORK
from fastlin.data.dataset import spans
from fastlin.data.row_numbers import rows_counted_from
from fastlin.data.team import Team

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
INDICES = (np.dtype(np.int32), np.dtype(np.int64))
CSR = (sp.csr_matrix, sp.csr_array)


def is_dask(value: Any) -> bool:
    """Whether it is a Dask collection, told without importing Dask."""
    return type(value).__module__.startswith("dask.")


def is_plain(X: Any) -> bool:
    """Whether X needs none of scikit-learn's validation, which would cost more than a small job itself."""
    if type(X) is np.ndarray:
        return X.ndim == 2 and X.dtype in FLOATS and X.size > 0
    return type(X) in CSR and len(shape := X.shape) == 2 and X.data.dtype in FLOATS and 0 not in shape


def as_array(X: Any, owner: Any = None) -> Any:
    """X as a two-dimensional array or CSR matrix of float32 or float64. Its values are not looked at."""
    if is_plain(X):
        return X
    from sklearn.utils import check_array

    given = X
    if sp.issparse(X):
        X = _as_csr(X)
    try:
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X", estimator=owner)
    except (TypeError, ValueError):
        _check_frame(X)
        raise
    if X.dtype.kind == "O" and not sp.issparse(X):
        _check_frame(given)
    dtype = np.result_type(X.dtype, np.float32) if X.dtype.itemsize <= 8 and X.dtype.kind in "biuf" else np.float64
    if X.dtype.kind not in "biufO":
        raise ValueError(f"X must hold numbers, but its type is {X.dtype}")
    if not sp.issparse(X):
        return X.astype(dtype, copy=False)
    converted = sp.csr_array(X.shape, dtype=dtype)  # SciPy's own conversion would walk the unchecked indices
    converted.data, converted.indices, converted.indptr = X.data.astype(dtype, copy=False), X.indices, X.indptr
    return converted


def _check_frame(X: Any) -> None:
    """Name a frame's columns of text, dates and the like."""
    wrong = [name for name in getattr(X, "columns", ()) if not _holds_numbers(np.asarray(X[name]))]
    if wrong:
        raise ValueError(
            f"X must hold numbers, but the columns {wrong} do not: drop them, or encode them with a tool such as "
            "pandas.get_dummies or scikit-learn's OneHotEncoder"
        ) from None


def _holds_numbers(values: np.ndarray) -> bool:
    try:
        return values.dtype.kind not in "mM" and values.astype(float) is not None
    except (TypeError, ValueError):
        return False


def _as_csr(X: Any) -> Any:
    """SciPy trusts the indices that it converts, so they are checked first."""
    if X.format == "csr" or X.ndim != 2:
        return X
    if X.format in ("csc", "bsr"):
        shape = X.shape[::-1] if X.format == "csc" else np.floor_divide(X.shape, X.blocksize)
        ones = np.ones(1, np.float32)
        check_indices(_wrap(ones, X.indices, X.indptr, shape, len(X.data), unit=True))
    elif X.format == "coo":
        for indices, size in zip(X.coords, X.shape, strict=True):
            if len(indices) != len(X.data) or (len(indices) and not 0 <= indices.min() <= indices.max() < size):
                raise ValueError("X is a corrupt sparse matrix: its indices are out of range")
    return X.tocsr()


def unchecked_matrix(X: Any) -> Matrix:
    """Wrap the result of `as_array`. No kernel may follow its sparse indices before `check_indices` has."""
    if isinstance(X, np.ndarray):
        return rows.dense(X if X.flags.aligned else X.copy())
    return _wrap(X.data, X.indices, X.indptr, X.shape, len(X.data))


def check_indices(X: Matrix) -> None:
    if X.sparse:
        _findings(X, False)


def training_matrix(X: Any, team: Team) -> Matrix:
    """Wrap the result of `as_array`, with sparse indices checked and no entry repeated."""
    matrix = unchecked_matrix(X)
    if not matrix.sparse:
        return matrix
    repeated, unit = _inspect(matrix, team)
    if repeated:
        X = X.copy()
        X.has_canonical_format = X.has_sorted_indices = False  # the flags are only what SciPy last saw
        X.sum_duplicates()
        return unchecked_matrix(X)
    if unit and matrix.n_values > 0 and matrix.starts[0] == 0:
        return rows.csr(matrix.values, matrix.columns, matrix.starts, matrix.n_columns, unit=True)
    return matrix


def _usable(array: np.ndarray, dtype: Any) -> np.ndarray:
    if array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    return np.array(array, dtype, order="C")


def _wrap(
    values: np.ndarray, columns: np.ndarray, starts: np.ndarray, shape: Any, n_values: int, unit: bool = False
) -> Matrix:
    if len(starts) != shape[0] + 1 or len(columns) != n_values:
        raise ValueError("X is a corrupt sparse matrix: the lengths of its data, indices and indptr do not agree")
    index = columns.dtype if columns.dtype in INDICES and n_values < 2**31 else INDICES[1]
    if starts.dtype != index and not 0 <= starts.min() <= starts.max() <= n_values:
        raise ValueError("X is a corrupt sparse matrix: its row pointers (indptr) are out of range")
    return rows.csr(_usable(values, values.dtype), _usable(columns, index), _usable(starts, index), shape[1], unit)


def _findings(X: Matrix, for_fit: bool) -> tuple[bool, bool]:
    """(whether an entry is repeated, whether all values are 1), or a ValueError if X is corrupt."""
    fault, row, unit = scan.inspect_csr(X, len(X.columns), for_fit)
    if fault == "pointers":
        raise ValueError(f"X is a corrupt sparse matrix: its indptr is out of range or order at row {row}")
    if fault == "columns":
        raise ValueError(f"X is a corrupt sparse matrix: row {row} has indices out of range")
    return fault is not None, unit


def _inspect(X: Matrix, team: Team) -> tuple[bool, bool]:
    if not THREADED_WORK < X.n_values <= len(X.columns):
        return _findings(X, True)
    cuts = spans(X, team.size)
    if cuts != sorted(cuts) or sum(stop - start for start, stop in cuts) != X.n_rows:
        raise ValueError("X is a corrupt sparse matrix: its row pointers (indptr) are out of order")

    def inspect(cut: tuple[int, int]) -> tuple[bool, bool]:
        with rows_counted_from(cut[0]):
            return _findings(X.between(*cut), True)

    repeated, unit = zip(*team.map(inspect, cuts), strict=True)
    return any(repeated), all(unit)
