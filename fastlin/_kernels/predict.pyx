"""Scores of a fitted model, straight from its `coef_` and `intercept_`."""
from libc.math cimport isfinite

import numpy as np

from fastlin._kernels.rows cimport Rows
from fastlin._kernels.tiles cimport add_dots, fetch_row, fill, sum_of, tile_rows
from fastlin._kernels.wide cimport add_product

from fastlin._kernels.rows import by_storage

cdef object empty = np.empty


@by_storage
def scores(Rows X, const double[::1, :] coef, const double[::1] intercept):
    """(X @ coef.T + intercept, whether all of it is finite). One weight vector gives a vector."""
    cdef Py_ssize_t i = 0, tile = tile_rows(X), width = coef.shape[0]
    cdef double check
    result = empty(X.n_rows * width)
    cdef double[::1] out = result
    if X.n_rows == 0:
        return (result if width == 1 else result.reshape(0, width)), True
    with nogil:
        if width == 1:
            fill(&out[0], X.n_rows, intercept[0], NULL)
            while i < X.n_rows:
                add_dots(X, i, min(tile, X.n_rows - i), &coef[0, 0], &out[i])
                i += tile
        else:
            for i in range(X.n_rows):
                fill(&out[i * width], width, 0, &intercept[0])
                add_product(X, fetch_row(X, i), &coef[0, 0], width, &out[i * width])
        check = sum_of(&out[0], out.shape[0])
    return (result if width == 1 else result.reshape(-1, width)), isfinite(check)
