"""The multinomial loss on a tile of scores, one row of classes after another."""
from cython cimport floating
from libc.math cimport log, log1p
from libc.stdint cimport int32_t

import numpy as np

from fastlin._kernels.elementary cimport exp_negative
from fastlin._kernels.losses cimport LOGISTIC, loss_slope


cdef inline void exponentiate(floating* values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = <floating> exp_negative(values[k])


cdef inline double lower_to_zero(floating* scores, Py_ssize_t width) noexcept nogil:
    """Subtract the row's maximum. Returns 0, or NaN if that is not finite."""
    cdef floating top = scores[0]
    cdef Py_ssize_t k
    for k in range(width):
        top = scores[k] if scores[k] > top else top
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


def residuals(floating[:, ::1] scores, const int32_t[::1] labels, const double[::1] weights, double[::1] doubt):
    """Turn scores into the weighted loss's derivatives, in place, and return that loss.

    `doubt` receives each row's weight times 1 - max(p), which is within a factor of 2 of its curvature's trace.
    """
    cdef Py_ssize_t r, width = scores.shape[1]
    cdef double result = 0, right, wrong, weight
    cdef floating* row
    with nogil:
        for r in range(scores.shape[0]):
            result += lower_to_zero(&scores[r, 0], width)
            doubt[r] = scores[r, labels[r]]
        exponentiate(&scores[0, 0], scores.shape[0] * width)
        for r in range(scores.shape[0]):
            row, weight = &scores[r, 0], 1.0 if weights is None else weights[r]
            right, row[labels[r]] = row[labels[r]], 0
            wrong = row_sum(row, width)  # summed apart, since 1 - p would lose it when p is near 1
            result += weight * (log1p(wrong) if doubt[r] == 0 else log(right + wrong) - doubt[r])
            doubt[r] = weight * (wrong if doubt[r] == 0 else right + wrong - 1) / (right + wrong)
            row[labels[r]] = <floating> -wrong
            scale_row(row, width, weight / (right + wrong))
    return result
