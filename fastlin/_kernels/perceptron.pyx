"""The perceptron's updates, and the count of mistakes that the pocket needs. The last weight is the intercept."""
from libc.stdint cimport int32_t

from fastlin._kernels.rows cimport Rows, add_scaled, dot, pointer
from fastlin._kernels.tiles cimport MAX_TILE, add_dots, fill, tile_rows
from fastlin._kernels.visits cimport Visit, Walk, visit


def run(
    Rows X,
    const int32_t[::1] labels,
    const double[::1] weights,
    const Py_ssize_t[::1] order,
    int positive,
    bint fit_intercept,
    Py_ssize_t max_updates,
    double[::1] w,
):
    """Correct each mistake in `order`, up to `max_updates`.

    Returns (rows visited, updates, the weight of the rows corrected); the last is NaN if a score is not finite.
    """
    cdef Walk walk = Walk(&order[0], order.shape[0], &labels[0], pointer(weights), positive)
    cdef Py_ssize_t turn = 0, updates = 0, d = X.n_columns
    cdef double margin, mistaken = 0
    cdef Visit at
    with nogil:
        while turn < walk.length and updates < max_updates:
            at = visit(X, &walk, turn)
            margin = at.sign * (dot(X, at.row, &w[0]) + w[d])
            mistaken += 0 * margin
            if margin <= 0:
                add_scaled(X, at.row, at.sign * at.weight, &w[0])
                w[d] += at.sign * at.weight * fit_intercept
                mistaken += at.weight
                updates += 1
            turn += 1
    return turn, updates, mistaken


def mistakes(
    Rows X, const int32_t[::1] labels, const double[::1] weights, int positive, const double[::1] w, double enough
):
    """The weight of the rows whose margin is not above 0. The count ends early once it reaches `enough`."""
    cdef Py_ssize_t start = 0, tile = tile_rows(X), count, r
    cdef double scores[MAX_TILE]
    cdef const double* shares = pointer(weights)
    cdef double sign, result = 0
    cdef Py_ssize_t wrong
    with nogil:
        while start < X.n_rows and result < enough:
            count, wrong = min(tile, X.n_rows - start), 0
            fill(scores, count, w[X.n_columns], NULL)
            add_dots(X, start, count, &w[0], scores)
            for r in range(count):
                sign = 2 * (labels[start + r] == positive) - 1
                if shares == NULL:
                    wrong += not sign * scores[r] > 0
                else:
                    result += shares[start + r] * (not sign * scores[r] > 0)
            result += wrong
            start += tile
    return result
