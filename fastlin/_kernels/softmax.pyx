"""The multinomial loss on a tile of scores, one row of classes after another."""
from cython cimport floating
from libc.stdint cimport int32_t

import numpy as np

from fastlin._kernels.elementary cimport exp_negative, log1p_unit, log_normal
from fastlin._kernels.losses cimport LOGISTIC, loss_slope
from fastlin._kernels.tiles cimport fill, sum_of


cdef enum:
    CHUNK = 128  # rows


cdef inline void exponentiate(floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = <floating> exp_negative(values[k])


cdef inline floating greatest(const floating* values, Py_ssize_t width) noexcept nogil:
    cdef floating a = values[0], b = a, c = a, d = a
    cdef Py_ssize_t k = 0
    while k + 4 <= width:
        a, b, c, d = max(a, values[k]), max(b, values[k + 1]), max(c, values[k + 2]), max(d, values[k + 3])
        k += 4
    for k in range(k, width):
        a = max(a, values[k])
    return max(max(a, b), max(c, d))


cdef inline double lower_to_zero(floating* scores, Py_ssize_t width) noexcept nogil:
    """Subtract the row's maximum. Returns 0, or NaN if that is not finite."""
    cdef floating top = greatest(scores, width)
    cdef Py_ssize_t k
    for k in range(width):
        scores[k] -= top
    return 0.0 * top


cdef inline double row_sum(const floating* values, Py_ssize_t width) noexcept nogil:
    cdef double a = 0, b = 0, c = 0, d = 0
    cdef Py_ssize_t k = 0
    while k + 4 <= width:
        a, b, c, d = a + values[k], b + values[k + 1], c + values[k + 2], d + values[k + 3]
        k += 4
    while k < width:
        a += values[k]
        k += 1
    return a + b + c + d


cdef inline void scale_row(floating* values, Py_ssize_t width, double scale) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(width):
        values[k] *= <floating> scale


def probabilities(floating[:, ::1] scores):
    """Turn scores into their softmax, in place."""
    cdef Py_ssize_t r, width = scores.shape[1]
    with nogil:
        for r in range(scores.shape[0]):
            lower_to_zero(&scores[r, 0], width)
        exponentiate(&scores[0, 0], scores.shape[0] * width)
        for r in range(scores.shape[0]):
            scale_row(&scores[r, 0], width, 1 / row_sum(&scores[r, 0], width))


def pair_probabilities(const double[::1] scores):
    """The softmax of (0, score), for each score."""
    cdef Py_ssize_t r
    result = np.empty((scores.shape[0], 2))
    cdef double[:, ::1] out = result
    cdef double* pairs = &out[0, 0]
    with nogil:
        for r in range(scores.shape[0]):
            pairs[2 * r], pairs[2 * r + 1] = loss_slope(LOGISTIC, scores[r]), loss_slope(LOGISTIC, -scores[r])
    return result


cdef inline double chunk_residuals(
    floating* scores, Py_ssize_t count, Py_ssize_t width, const floating* intercepts, const int32_t* labels,
    const double* weights, double* doubt,
) noexcept nogil:
    """Each loop does one thing to all the rows, so that those over single numbers vectorise."""
    cdef double own[CHUNK]
    cdef double right[CHUNK]
    cdef double wrong[CHUNK]  # summed apart, since 1 - p would lose it when p is near 1
    cdef double others, unseen
    cdef floating* row
    cdef Py_ssize_t r, k
    for r in range(count):
        row = scores + r * width
        for k in range(width):
            row[k] += intercepts[k]
    for r in range(count):
        unseen = lower_to_zero(scores + r * width, width)
        own[r] = scores[r * width + labels[r]] + unseen
    exponentiate(scores, count * width)
    for r in range(count):
        right[r], scores[r * width + labels[r]] = scores[r * width + labels[r]], 0
    for r in range(count):
        wrong[r] = row_sum(scores + r * width, width)
        scores[r * width + labels[r]] = <floating> -wrong[r]
    for r in range(count):
        others = wrong[r] + (right[r] - 1)  # than the likeliest class, whose term is 1
        own[r] = weights[r] * ((log1p_unit(others) if others <= 1 else log_normal(1 + others)) - own[r] + 0 * others)
        right[r] = weights[r] / (1 + others)
        doubt[r] = others * right[r]
    for r in range(count):
        scale_row(scores + r * width, width, right[r])
    return sum_of(own, count)


def residuals(
    floating[:, ::1] scores, const floating[::1] intercepts, const int32_t[::1] labels, const double[::1] weights,
    double[::1] doubt,
):
    """Turn scores that lack their intercepts into the weighted loss's derivatives, in place, and return that loss.

    `doubt` receives each row's weight times 1 - max(p), which is within a factor of 2 of its curvature's trace.
    """
    cdef Py_ssize_t start = 0, count, width = scores.shape[1], chunk = min(max(2048 // width, 1), <Py_ssize_t> CHUNK)
    cdef double result = 0
    cdef double ones[CHUNK]
    cdef const double* shares = ones
    cdef const floating* b = &intercepts[0]
    with nogil:
        fill(ones, CHUNK, 1, NULL)
        while start < scores.shape[0]:
            count = min(chunk, scores.shape[0] - start)
            if weights is not None:
                shares = &weights[start]
            if width == 3:  # a constant unrolls loops that are too short to repay their setup
                result += chunk_residuals(&scores[start, 0], count, 3, b, &labels[start], shares, &doubt[start])
            elif width == 4:
                result += chunk_residuals(&scores[start, 0], count, 4, b, &labels[start], shares, &doubt[start])
            elif width == 5:
                result += chunk_residuals(&scores[start, 0], count, 5, b, &labels[start], shares, &doubt[start])
            else:
                result += chunk_residuals(&scores[start, 0], count, width, b, &labels[start], shares, &doubt[start])
            start += chunk
    return result


def bend(double[:, ::1] moves, const double[:, ::1] probabilities, const double[::1] scales):
    """Multiply each row's moves of its scores by its Hessian, scale * (diag(p) - p p^T)."""
    cdef Py_ssize_t r, k, likely, width = moves.shape[1]
    cdef double[::1] terms = np.empty(width)
    cdef double* move
    cdef const double* p
    cdef double base, scale
    with nogil:
        for r in range(moves.shape[0]):
            move, p, likely = &moves[r, 0], &probabilities[r, 0], 0
            for k in range(width):
                likely += k * (p[k] > 0.6)
            base = move[min(likely, width - 1)]  # measured from a likely class's, there is less to cancel
            for k in range(width):
                move[k] -= base
                terms[k] = p[k] * move[k]
            base, scale = row_sum(&terms[0], width), scales[r]
            for k in range(width):
                move[k] = scale * p[k] * (move[k] - base)


def lower_duals(double[:, ::1] falls, const double[::1] weights, double[:, ::1] duals):
    """weight * duals -= falls. A row's falls are first scaled down, in place, if a dual would pass 0."""
    cdef Py_ssize_t r, k, width = falls.shape[1]
    cdef double[::1] overshoots = np.empty(width)
    cdef double* fall
    cdef double* dual
    cdef double share, weight
    with nogil:
        for r in range(falls.shape[0]):
            fall, dual, weight = &falls[r, 0], &duals[r, 0], weights[r]
            for k in range(width):
                overshoots[k] = fall[k] / (dual[k] * weight + 1e-300)
            share, weight = 1 / max(greatest(&overshoots[0], width), 1.0), 1 / weight
            for k in range(width):
                fall[k] *= share
                dual[k] = max(dual[k] - fall[k] * weight, 0.0)


def divergences(const double[::1] duals, const double[::1] probabilities):
    """The terms of the Kullback-Leibler divergence, each at least 0."""
    result = np.empty(duals.shape[0])
    cdef double[::1] out = result
    cdef double a, p, plain, near
    cdef Py_ssize_t k
    with nogil:
        for k in range(duals.shape[0]):
            a, p = duals[k], max(probabilities[k], 1e-300)
            plain, near = a * log_normal(a / p) - a + p, (a - p) * (a - p) / 1.98
            # Near 1 the formula leaves only rounding, so a bound from its curvature stands in.
            out[k] = near if min(a + 0.0099, p) > 1 - 1e-4 else plain
    return result
