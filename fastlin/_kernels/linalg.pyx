"""Linear algebra from LAPACK and BLAS without the GIL, so that classes and folds can factor side by side."""
from cython cimport floating
from libc.math cimport fabs, isfinite, sqrt
from libc.stdlib cimport free, malloc
from scipy.linalg.cython_blas cimport daxpy, ddot, dscal, dtrsv, strsv
from scipy.linalg.cython_lapack cimport dpotrf, spotrf

import numpy as np


def factor(const double[:, :] source, double jitter, floating[:, ::1] matrix, double[::1] scales):
    """Leave in `matrix` the Cholesky factor of `source`, scaled to a diagonal of 1 + jitter, and in `scales` how.

    Returns whether that was positive definite.
    """
    cdef int size = matrix.shape[0], info = 0, i, j
    with nogil:
        for i in range(size):
            if not isfinite(source[i, i]):
                with gil:
                    raise OverflowError
            scales[i] = 1 / sqrt(max(source[i, i], 1e-300))
        for i in range(size):
            matrix[i, i] = <floating> (1 + jitter)
            for j in range(i + 1, size):
                matrix[i, j] = <floating> (source[i, j] * scales[i] * scales[j])
        if floating is double:
            dpotrf("L", &size, &matrix[0, 0], &size, &info)
        else:
            spotrf("L", &size, &matrix[0, 0], &size, &info)
    return info == 0


def solve(floating[:, ::1] factored, const double[::1] scales, const double[:] target):
    cdef int size = factored.shape[0], one = 1, i
    cdef double largest = 1e-300  # dividing by it keeps float32 in range
    result = np.empty(size)
    cdef double[::1] out = result
    cdef floating* vector = <floating*> malloc(size * sizeof(floating))
    if vector == NULL:
        raise MemoryError
    with nogil:
        for i in range(size):
            largest = max(largest, fabs(target[i] * scales[i]))
        for i in range(size):
            vector[i] = <floating> (target[i] * scales[i] / largest)
        if floating is double:
            dtrsv("L", "N", "N", &size, &factored[0, 0], &size, &vector[0], &one)
            dtrsv("L", "T", "N", &size, &factored[0, 0], &size, &vector[0], &one)
        else:
            strsv("L", "N", "N", &size, &factored[0, 0], &size, &vector[0], &one)
            strsv("L", "T", "N", &size, &factored[0, 0], &size, &vector[0], &one)
        for i in range(size):
            out[i] = vector[i] * largest * scales[i]
        free(vector)
    return result


def two_loops(double[:, :, ::1] pairs, Py_ssize_t count, double scale, double[::1] target, double[::1] solved):
    """Turn `solved`, the preconditioned `target`, into L-BFGS's solution. `target` is overwritten.

    The last `count` pairs have been written round `pairs`: a move, a change and that preconditioned, each over the
    root of move . change.
    """
    cdef int size = target.shape[0], one = 1
    cdef Py_ssize_t room = pairs.shape[0], held = min(count, room), age, at
    cdef double[::1] shares = np.empty(room)
    cdef double share
    with nogil:
        for age in range(held):
            at = (count - 1 - age) % room
            shares[at] = ddot(&size, &pairs[at, 0, 0], &one, &target[0], &one)
            share = -shares[at]
            daxpy(&size, &share, &pairs[at, 1, 0], &one, &target[0], &one)
            daxpy(&size, &share, &pairs[at, 2, 0], &one, &solved[0], &one)
        dscal(&size, &scale, &solved[0], &one)
        for age in range(held - 1, -1, -1):
            at = (count - 1 - age) % room
            share = shares[at] - ddot(&size, &pairs[at, 1, 0], &one, &solved[0], &one)
            daxpy(&size, &share, &pairs[at, 0, 0], &one, &solved[0], &one)
