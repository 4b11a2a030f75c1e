"""Products of a block of rows with matrices, and the copies that let BLAS do them."""
from cython cimport floating

from fastlin._kernels.rows cimport Row, Rows, column, is_dense, is_packed, value
from fastlin._kernels.tiles cimport fetch_row
from fastlin._kernels.wide cimport add_outer, add_product

from fastlin._kernels.rows import by_storage


cdef enum:
    STRETCH = 128  # columns whose cache lines last from one row to the next, where a row's values lie apart


def densify(Rows X, Py_ssize_t start, const double[::1] centre, const double[::1] scales, floating[:, ::1] out):
    """out = scales[:, None] * (X - centre), from row `start` on. A column of `out` beyond X's holds the scales."""
    cdef Py_ssize_t r, k, d = X.n_columns, first, part
    cdef Py_ssize_t stretch = STRETCH if is_dense(X) and X.value_step != 1 else d
    cdef double scale = 1
    cdef const double* middle = &centre[0]
    cdef floating* target
    cdef Row row
    with nogil:
        for part in range((d - 1) // stretch + 1):
            first = part * stretch
            for r in range(out.shape[0]):
                row, target = fetch_row(X, start + r), &out[r, 0]
                if scales is not None:
                    scale = scales[start + r]
                if is_packed(X, row):
                    row.step = 1  # a constant, so that the loop vectorises
                    for k in range(d):
                        target[k] = <floating> (scale * (value(X, row, k) - middle[k]))
                else:
                    for k in range(0 if is_dense(X) else d):
                        target[k] = <floating> (-scale * middle[k])
                    for k in range(first, min(first + stretch, row.length) if is_dense(X) else row.length):
                        target[column(X, row, k)] = <floating> (scale * (value(X, row, k) - middle[column(X, row, k)]))
                if out.shape[1] > d:
                    target[d] = <floating> scale


@by_storage
def add_pairs(Rows X, const double[::1] scales, double[:, ::1] out):
    """out + out.T gains the Gram matrix of [X, 1] with these row weights. It suits short sparse rows."""
    cdef Py_ssize_t i, k, other, d = X.n_columns
    cdef double x
    cdef double* line
    cdef Row row
    with nogil:
        for i in range(X.n_rows):
            if scales[i] == 0:
                continue
            row = fetch_row(X, i)
            for k in range(row.length):
                x, line = scales[i] * value(X, row, k), &out[column(X, row, k), 0]
                for other in range(k):
                    line[column(X, row, other)] += x * value(X, row, other)
                line[column(X, row, k)] += x * value(X, row, k) / 2
                line[d] += x
            out[d, d] += scales[i] / 2


def fold_pairs(double[:, ::1] pairs, const double[::1] u, const double[::1] v):
    """pairs += pairs.T - outer(u, v) - outer(v, u), in place: fresh matrices would cost more than the pairs did."""
    cdef Py_ssize_t size = pairs.shape[0], band, i, j
    with nogil:
        for band in range((size + 7) // 8):
            for j in range(8 * band, size):
                for i in range(8 * band, min(8 * band + 8, j + 1)):
                    pairs[i, j] = pairs[j, i] = pairs[i, j] + pairs[j, i] - (u[i] * v[j] + u[j] * v[i])


@by_storage
def add_moments(Rows X, const double[::1] scales, double[::1] sums, double[::1] squares):
    """sums += scales @ X and squares += scales @ X^2"""
    cdef Py_ssize_t i, k
    cdef double x, scale
    cdef double* first = &sums[0]
    cdef double* second = &squares[0]
    cdef Row row
    with nogil:
        for i in range(X.n_rows):
            row, scale = fetch_row(X, i), scales[i]
            for k in range(row.length):
                x = value(X, row, k)
                first[column(X, row, k)] += scale * x
                second[column(X, row, k)] += scale * x * x


def multiply(Rows X, Py_ssize_t start, const double[:, ::1] W, double[:, ::1] out):
    """out += X @ W, from row `start` on"""
    cdef Py_ssize_t r
    with nogil:
        for r in range(out.shape[0]):
            add_product(X, fetch_row(X, start + r), &W[0, 0], W.shape[1], &out[r, 0])


def add_transposed(Rows X, Py_ssize_t start, const double[:, ::1] R, double[:, ::1] out, bint squared=False):
    """out += X.T @ R, from row `start` on; or the same with X's values squared"""
    cdef Py_ssize_t r
    with nogil:
        for r in range(R.shape[0]):
            add_outer(X, fetch_row(X, start + r), &R[r, 0], R.shape[1], &out[0, 0], squared)
