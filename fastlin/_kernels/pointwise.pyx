"""Functions of per-row arrays, which never touch the matrix."""
from cython cimport view
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from fastlin._kernels.elementary cimport log_complement, log_normal
from fastlin._kernels.losses cimport LOGISTIC, dual_value, loss_curvature, loss_slope, loss_value
from fastlin._kernels.random cimport next_uniform, shuffle_runs
from fastlin._kernels.rows cimport pointer
from fastlin._kernels.tiles cimport sum_of


ctypedef double (*RowFunction)(int loss, double x) noexcept nogil


cdef inline void apply(RowFunction function, int loss, const double* given, Py_ssize_t n, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):  # a constant lets the compiler vectorise the dear case
        out[i] = function(LOGISTIC, given[i]) if loss == LOGISTIC else function(loss, given[i])


cdef enum:
    VALUES, SLOPES, CURVATURES, DUAL_VALUES


def of_loss(int which, int loss, const double[::1] given):
    """By number: the loss or its slope at margins, its curvature at slopes, or the dual objective at duals."""
    cdef Py_ssize_t n = given.shape[0]
    result = np.empty(n)
    cdef double[::1] out = result
    if n == 0:
        return result
    with nogil:
        if which == VALUES:
            apply(loss_value, loss, pointer(given), n, pointer(out))
        elif which == SLOPES:
            apply(loss_slope, loss, pointer(given), n, pointer(out))
        elif which == CURVATURES:
            apply(loss_curvature, loss, pointer(given), n, pointer(out))
        else:
            apply(dual_value, loss, pointer(given), n, pointer(out))
    return result


def entropies(const double[:, ::view.contiguous] distributions):
    """A probability near 1 is taken as 1 less the others, which hold more of its digits."""
    result = np.zeros(distributions.shape[0])
    cdef double[::1] out = result
    cdef double[::1] terms = np.empty(distributions.shape[1])
    cdef const double* row
    cdef double rest
    cdef Py_ssize_t i, k
    with nogil:
        for i in range(distributions.shape[0]):
            row = &distributions[i, 0]
            for k in range(terms.shape[0]):
                terms[k] = row[k] if row[k] < 0.75 else 0.0
            rest = sum_of(&terms[0], terms.shape[0])
            for k in range(terms.shape[0]):
                terms[k] *= log_normal(terms[k])
            out[i] = -sum_of(&terms[0], terms.shape[0]) - ((1 - rest) * log_complement(rest) if rest < 0.5 else 0.0)
    return result


def draw(const int32_t[::1] labels, const double[::1] rates, const double[::1] importance, uint64_t seed):
    """Rows taken with probability min(1, rates[label] * importance), in order, and those probabilities.

    Each unit of a class's running probability holds one random point, so no stretch of rows is missed by chance.
    """
    cdef Py_ssize_t n = labels.shape[0], i, taken = 0
    rows_array, chances_array = np.empty(n, np.intp), np.empty(n)
    cdef Py_ssize_t[::1] rows = rows_array
    cdef double[::1] chances = chances_array
    cdef double[:, ::1] points = np.empty((rates.shape[0], 2))  # the way to the next point, and its place in its unit
    cdef double* point
    cdef double chance, place
    with nogil:
        for i in range(rates.shape[0]):
            points[i, 0] = points[i, 1] = next_uniform(&seed)
        for i in range(n):
            chance = rates[labels[i]] * (1.0 if importance is None else importance[i])
            if chance >= 1:
                chance = 1
            else:
                point = &points[labels[i], 0]
                point[0] -= chance
                if not point[0] < 0:
                    continue
                while point[0] < 0:
                    place = next_uniform(&seed)
                    point[0] += 1 - point[1] + place
                    point[1] = place
            rows[taken], chances[taken] = i, chance
            taken += 1
    return rows_array[:taken].copy(), chances_array[:taken].copy()


def shuffle(Py_ssize_t[::1] order, uint64_t seed, Py_ssize_t run=1):
    """Shuffle in place, moving `run` neighbours as one."""
    if order.shape[0] == 0:
        return
    with nogil:
        shuffle_runs(&order[0], order.shape[0], run, &seed)
