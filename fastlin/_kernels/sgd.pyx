"""Textbook stochastic gradient steps, with lazy penalties and a lazy average.

The weights are w = scale * shrink(sums, threshold): L2 decay changes only `scale`, and L1 only `threshold`.
Over the steps so far, scale * sums adds up to scale_sum * sums - lags, so a step touches only its row's columns.
The last entry of `sums` is the intercept, and that of `lags` is its sum over the steps.
"""
from libc.math cimport pow, sqrt
from libc.stdint cimport int32_t

from fastlin._kernels.losses cimport loss_slope, loss_value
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
    CACHED_COLUMNS = 65536  # so few weights stay in cache without being requested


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
    """Take a step on each row in `order`. Returns the weighted sum of the losses met, NaN if a score is not finite."""
    cdef Walk walk = Walk(&order[0], order.shape[0], &labels[0], pointer(weights), positive)
    cdef int loss = settings.loss.code
    cdef double eta0 = settings.eta0, power = settings.power, l1 = settings.l1, l2 = settings.l2
    cdef double constant = settings.fit_intercept
    cdef double* z = &sums[0]
    cdef double* lag = pointer(lags)
    cdef Totals now = (<Totals*> &totals[0])[0]
    cdef Py_ssize_t turn, d = X.n_columns
    cdef double rate, margin, pull, inverse, intercept = z[d], losses = 0
    cdef double least_scale = 1e-100 if lag == NULL else 1e-5  # the average loses a factor of 1 / scale in precision
    cdef Visit at
    with nogil:
        for turn in range(walk.length):
            at = visit(X, &walk, turn)
            if d > CACHED_COLUMNS:
                prefetch_weights(X, coming_row(X, &walk, turn), z, 1)
            margin = dot(X, at.row, z) if l1 == 0 else shrunk_dot(X, at.row, z, now.threshold)
            margin = at.sign * (now.scale * margin + intercept)
            now.steps += 1
            rate = eta0 * at.weight
            if power != 0:
                rate /= sqrt(now.steps) if power == 0.5 else pow(now.steps, power)
            now.scale *= max(1 - rate * l2, 0.0)
            if now.scale < least_scale:
                fold_scale(&now, z, lag, d)
            inverse = 1 / now.scale
            now.threshold += rate * l1 * inverse
            pull = rate * at.sign * loss_slope(loss, margin)
            if pull != 0:
                add_scaled(X, at.row, pull * inverse, z)
                intercept += pull * constant
                if lag != NULL:
                    add_scaled(X, at.row, pull * inverse * now.scale_sum, lag)
            if lag != NULL:
                now.scale_sum += now.scale
                now.threshold_sum += now.scale * now.threshold
                lag[d] += intercept
            losses += at.weight * loss_value(loss, margin) + 0 * margin
    z[d] = intercept
    (<Totals*> &totals[0])[0] = now
    return losses
