"""Textbook stochastic gradient steps, with lazy penalties and a lazy average.

The weights are w = scale * shrink(sums, threshold): L2 decay changes only `scale`, and L1 only `threshold`.
Over the steps so far, scale * sums adds up to scale_sum * sums - lags, so a step touches only its row's columns.
The last entry of `sums` is the intercept, and that of `lags` is its sum over the steps.
"""
from libc.math cimport fabs, pow, sqrt
from libc.stdint cimport int32_t

import numpy as np

from fastlin._kernels.elementary cimport Word
from fastlin._kernels.losses cimport LOGISTIC, loss_slope
from fastlin._kernels.rows cimport Row, Rows, add_scaled, column, dot, pointer, prefetch_weights, value
from fastlin._kernels.shrink cimport shrink
from fastlin._kernels.visits cimport Visit, Walk, coming_row, visit


cdef struct Totals:
    double steps
    double scale
    double threshold
    double scale_sum
    double threshold_sum  # of scale * threshold


cdef enum:
    CACHED_COLUMNS = 262144  # so few weights stay in cache without being requested
    REACH = 16  # of the table, in margin
    NODES = 16  # for each unit of margin


cdef double taylor[2 * REACH * NODES + 1][8]  # the logistic slope's series about each node


cdef void tabulate() noexcept:
    """The slope p obeys p' = p^2 - p, which gives each coefficient from those before it."""
    cdef int node, n, k
    for node in range(2 * REACH * NODES + 1):
        taylor[node][0] = loss_slope(LOGISTIC, <double> node / NODES - REACH)
        for n in range(7):
            taylor[node][n + 1] = -taylor[node][n] / (n + 1)
            for k in range(n + 1):
                taylor[node][n + 1] += taylor[node][k] * taylor[node][n - k] / (n + 1)


tabulate()


cdef inline double prompt_slope(int loss, double margin) noexcept nogil:
    """`loss_slope` to rounding. Each step waits for the last one's, and a table answers in half the time of exp."""
    if loss != LOGISTIC or not fabs(margin) < REACH:
        return loss_slope(loss, margin)
    cdef Word shifted
    shifted.real = margin + (6755399441055744.0 / NODES + REACH)  # rounds the node's number into the low bits
    cdef const double* c = taylor[shifted.bits & 1023]
    cdef double x = margin - (shifted.real - (6755399441055744.0 / NODES + REACH)), x2 = x * x
    return (c[0] + c[1] * x + x2 * (c[2] + c[3] * x)) + x2 * x2 * (c[4] + c[5] * x + x2 * (c[6] + c[7] * x))


cdef inline double shrunk_dot(Rows X, Row row, const double* sums, double threshold) noexcept nogil:
    cdef Py_ssize_t k
    cdef double result = 0
    for k in range(row.length):
        result += value(X, row, k) * shrink(sums[column(X, row, k)], threshold)
    return result


cdef void fold_scale(Totals* totals, double* sums, double* lags, Py_ssize_t n_columns) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n_columns):
        if lags != NULL:
            lags[j] -= totals.scale_sum * sums[j]
        sums[j] *= totals.scale
    totals.threshold *= totals.scale
    totals.scale, totals.scale_sum = 1, 0


def run(
    Rows X,
    const int32_t[::1] labels,
    const double[::1] weights,
    const Py_ssize_t[::1] order,
    int positive,
    settings,
    double[::1] sums,
    double[::1] lags,
    double[::1] totals,
):
    """Take a step on each row in `order`, which is not empty. Returns the margin that each had before its step."""
    cdef Walk walk = Walk(&order[0], order.shape[0], &labels[0], pointer(weights), positive)
    cdef int loss = settings.loss.code
    cdef double eta0 = settings.eta0, power = settings.power, l1 = settings.l1, l2 = settings.l2
    cdef double constant = settings.fit_intercept
    cdef double* z = &sums[0]
    cdef double* lag = pointer(lags)
    cdef Totals now = (<Totals*> &totals[0])[0]
    cdef Py_ssize_t turn, d = X.n_columns
    cdef double rate, margin, slope, inverse, intercept = z[d]
    cdef double least_scale = 1e-100 if lag == NULL else 1e-5  # the average loses a factor of 1 / scale in precision
    cdef Visit at, following
    result = np.empty(walk.length)
    cdef double[::1] margins = result
    with nogil:
        following = visit(X, &walk, 0)
        for turn in range(walk.length):
            at = following
            margin = dot(X, at.row, z) if l1 == 0 else shrunk_dot(X, at.row, z, now.threshold)
            margins[turn] = margin = at.sign * (now.scale * margin + intercept)
            slope = prompt_slope(loss, margin)
            # The slope is a long chain of arithmetic; what does not need it goes here, and runs meanwhile.
            following = visit(X, &walk, min(turn + 1, walk.length - 1))
            if d > CACHED_COLUMNS:
                prefetch_weights(X, coming_row(X, &walk, turn), z, 1)
            now.steps += 1
            rate = eta0 * at.weight
            if power != 0:
                rate /= sqrt(now.steps) if power == 0.5 else pow(now.steps, power)
            now.scale *= max(1 - rate * l2, 0.0)
            if now.scale < least_scale:
                fold_scale(&now, z, lag, d)
            inverse = 1 / now.scale
            now.threshold += rate * l1 * inverse
            if slope != 0:
                rate *= at.sign
                add_scaled(X, at.row, slope * (rate * inverse), z)  # the next step waits for the slope alone
                intercept += slope * (rate * constant)
                if lag != NULL:
                    add_scaled(X, at.row, slope * (rate * inverse) * now.scale_sum, lag)
            if lag != NULL:
                now.scale_sum += now.scale
                now.threshold_sum += now.scale * now.threshold
                lag[d] += intercept
    z[d] = intercept
    (<Totals*> &totals[0])[0] = now
    return result
