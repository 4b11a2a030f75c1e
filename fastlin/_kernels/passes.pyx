"""Passes over a block of rows with one weight vector. Its last entry, and a gradient's, is the intercept's."""
from libc.math cimport fabs
from libc.stdint cimport int32_t

from fastlin._kernels.elementary cimport exp_negative, log1p_unit, log_normal
from fastlin._kernels.losses cimport HINGE, LOGISTIC, loss_curvature, loss_slope, loss_value
from fastlin._kernels.rows cimport Rows, pointer
from fastlin._kernels.tiles cimport MAX_TILE, add_dots, add_rows, add_spreads, fill, sum_of, tile_rows

from fastlin._kernels.rows import by_storage


cdef inline void score_tile(
    Rows X, Py_ssize_t start, Py_ssize_t count, const double* w, const double* offsets, double* out
) noexcept nogil:
    cdef Py_ssize_t r
    if offsets != NULL:
        offsets += start
    fill(out, count, 0, offsets)
    add_dots(X, start, count, w, out)
    for r in range(count):
        out[r] += w[X.n_columns]


cdef inline void add_tile(
    Rows X, Py_ssize_t start, Py_ssize_t count, const double* scales, double* out, double* constant
) noexcept nogil:
    add_rows(X, start, count, scales, out)
    constant[0] += sum_of(scales, count)


@by_storage
def scores(Rows X, const double[::1] w, double[::1] out):
    """out = X @ w"""
    cdef Py_ssize_t start = 0, tile = tile_rows(X)
    with nogil:
        while start < X.n_rows:
            score_tile(X, start, min(tile, X.n_rows - start), &w[0], NULL, &out[start])
            start += tile


@by_storage
def add_weighted(Rows X, const double[::1] scales, double[::1] out):
    """out += scales @ X"""
    cdef Py_ssize_t start = 0, tile = tile_rows(X)
    with nogil:
        while start < X.n_rows:
            add_tile(X, start, min(tile, X.n_rows - start), &scales[start], &out[0], &out[X.n_columns])
            start += tile


@by_storage
def add_gram_product(Rows X, const double[::1] scales, const double[::1] w, double[::1] out):
    """out += (scales * (X @ w)) @ X"""
    cdef Py_ssize_t start = 0, tile = tile_rows(X), count, r
    cdef double buffer[MAX_TILE]
    with nogil:
        while start < X.n_rows:
            count = min(tile, X.n_rows - start)
            score_tile(X, start, count, &w[0], NULL, buffer)
            for r in range(count):
                buffer[r] *= scales[start + r]
            add_tile(X, start, count, buffer, &out[0], &out[X.n_columns])
            start += tile


@by_storage
def spreads(Rows X, const double[::1] centre, const double[::1] metric, double[::1] out):
    """Each row's squared distance from `centre`, with a weight on each column and one on the constant."""
    cdef Py_ssize_t start = 0, tile = tile_rows(X), count
    with nogil:
        while start < X.n_rows:
            count = min(tile, X.n_rows - start)
            fill(&out[start], count, metric[X.n_columns], NULL)
            add_spreads(X, start, count, &centre[0], &metric[0], &out[start])
            start += tile


cdef inline double apply_loss(
    int loss, Py_ssize_t count, const int32_t* labels, const double* weights, double* work, double* slopes,
    double* pulls,
) noexcept nogil:
    """The weighted loss of the scores in `work`, which is overwritten; `pulls` are its derivatives."""
    cdef Py_ssize_t r
    cdef double sign, m, loss_here, slope
    for r in range(count):
        sign = 2 * labels[r] - 1
        m = sign * work[r]
        loss_here, slope = loss_value(loss, m), loss_slope(loss, m)
        work[r] = weights[r] * loss_here + 0 * m  # 0 * m keeps a score that is not finite from going unseen
        slopes[r], pulls[r] = slope, -sign * weights[r] * slope
    return sum_of(work, count)


cdef inline double unweighted_logistic(
    Py_ssize_t count, const int32_t* labels, double* work, double* slopes, double* pulls
) noexcept nogil:
    """`apply_loss` and its sum, with one logarithm for 8 rows: ln(1 + a) + ln(1 + b) = ln(1 + (a + b + a b))."""
    cdef double tails[MAX_TILE]
    cdef Py_ssize_t r, half, left = count
    cdef double sign, m
    for r in range(count):
        sign = 2 * labels[r] - 1
        m = sign * work[r]
        work[r], tails[r], slopes[r] = 0 * m - (m if m < 0 else 0.0), exp_negative(-fabs(m)), loss_slope(LOGISTIC, m)
        pulls[r] = -sign * slopes[r]
    while left > 4 and left > count // 8:
        half = left // 2
        left -= half
        for r in range(half):
            tails[r] += tails[left + r] + tails[r] * tails[left + r]
    for r in range(left):
        tails[r] = log1p_unit(tails[r]) if tails[r] <= 1 else log_normal(1 + tails[r])
    return sum_of(work, count) + sum_of(tails, left)


@by_storage
def evaluate(
    Rows X,
    const int32_t[::1] labels,
    const double[::1] weights,
    const double[::1] offsets,
    int loss,
    const double[::1] w,
    double[::1] gradient=None,
    double[::1] scores=None,
    const double[:, ::1] geometry=None,
    double[::1] leverage=None,
):
    """The weighted sum of losses, or NaN if a score is not finite. One pass also fills the outputs that are given.

    `gradient` is added to. `leverage` is each row's `spreads` in `geometry` (centre, metric) times its weighted
    curvature, and at most 1; for the hinge, which has none, it is the spread alone.
    """
    cdef Py_ssize_t start = 0, tile = tile_rows(X), count, r
    cdef double work[MAX_TILE]
    cdef double slopes[MAX_TILE]
    cdef double pulls[MAX_TILE]
    cdef double ones[MAX_TILE]
    cdef const double* shares = ones
    cdef const double* shifts = pointer(offsets) if X.n_rows else NULL
    cdef double result = 0, constant = 0
    with nogil:
        fill(ones, tile, 1, NULL)
        while start < X.n_rows:
            count = min(tile, X.n_rows - start)
            if weights is not None:
                shares = &weights[start]
            score_tile(X, start, count, &w[0], shifts, work)
            if scores is not None:
                fill(&scores[start], count, 0, work)
            if loss == LOGISTIC and weights is None:
                result += unweighted_logistic(count, &labels[start], work, slopes, pulls)
            elif loss == LOGISTIC:  # a constant lets the compiler vectorise each case
                result += apply_loss(LOGISTIC, count, &labels[start], shares, work, slopes, pulls)
            elif loss == HINGE:
                result += apply_loss(HINGE, count, &labels[start], shares, work, slopes, pulls)
            else:
                result += apply_loss(loss, count, &labels[start], shares, work, slopes, pulls)
            if gradient is not None:
                add_tile(X, start, count, pulls, &gradient[0], &constant)
            if leverage is not None:
                fill(work, count, geometry[1, X.n_columns], NULL)
                add_spreads(X, start, count, &geometry[0, 0], &geometry[1, 0], work)
                if loss != HINGE:
                    for r in range(count):
                        work[r] *= shares[r] * loss_curvature(loss, slopes[r])
                        work[r] = work[r] if work[r] < 1 else 1.0
                fill(&leverage[start], count, 0, work)
            start += tile
        if gradient is not None:
            gradient[X.n_columns] += constant
    return result
