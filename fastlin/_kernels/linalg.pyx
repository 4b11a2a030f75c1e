"""LAPACK's Cholesky routines without the GIL, so that classes and folds can factor side by side."""
from cython cimport floating
from scipy.linalg.cython_blas cimport dtrsv, strsv
from scipy.linalg.cython_lapack cimport dpotrf, spotrf


def factor(floating[:, ::1] matrix):
    """Overwrite the upper triangle with its Cholesky factor. False if the matrix is not positive definite."""
    cdef int size = matrix.shape[0], info = 0
    with nogil:
        if floating is double:
            dpotrf("L", &size, &matrix[0, 0], &size, &info)
        else:
            spotrf("L", &size, &matrix[0, 0], &size, &info)
    return info == 0


def solve(floating[:, ::1] factored, floating[::1] vector):
    """Overwrite `vector` with the solution."""
    cdef int size = factored.shape[0], one = 1
    with nogil:
        if floating is double:
            dtrsv("L", "N", "N", &size, &factored[0, 0], &size, &vector[0], &one)
            dtrsv("L", "T", "N", &size, &factored[0, 0], &size, &vector[0], &one)
        else:
            strsv("L", "N", "N", &size, &factored[0, 0], &size, &vector[0], &one)
            strsv("L", "T", "N", &size, &factored[0, 0], &size, &vector[0], &one)
