"""The second-order expansion of a smooth two-class objective, on rows so few that calls cost more than arithmetic."""
cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from scipy.linalg.cython_blas cimport dgemv, dsyrk

import numpy as np

from fastlin._kernels.losses cimport LOGISTIC, SQUARED_HINGE, loss_curvature, loss_slope, loss_value
from fastlin._kernels.tiles cimport fill, sum_of


cdef enum:
    MARGINS, CHANGES, SLOPES, FIRST, SECOND, THIRD  # the rows of `work`; the last three are scratch


cdef inline void expand_rows(int loss, Py_ssize_t n, const double* caps, double* work) noexcept nogil:
    """From the margins: the slopes, and each row's weighted loss, pull and root of curvature."""
    cdef Py_ssize_t i
    for i in range(n):
        work[SLOPES * n + i] = loss_slope(loss, work[i])
    for i in range(n):
        work[FIRST * n + i] = caps[i] * loss_value(loss, work[i]) + 0 * work[i]  # 0 * m keeps a NaN
    for i in range(n):
        work[SECOND * n + i] = -caps[i] * work[SLOPES * n + i]
    for i in range(n):
        work[THIRD * n + i] = sqrt(caps[i] * loss_curvature(loss, work[SLOPES * n + i]))


cdef inline (double, double) along_line(
    int loss, Py_ssize_t n, const double* caps, double* work, double length
) noexcept nogil:
    """The loss's first and second derivative at this length of step. The slopes there are left in FIRST."""
    cdef Py_ssize_t i
    cdef const double* changes = work + CHANGES * n
    for i in range(n):
        work[FIRST * n + i] = loss_slope(loss, work[i] + length * changes[i])
    for i in range(n):
        work[SECOND * n + i] = -caps[i] * changes[i] * work[FIRST * n + i]
    for i in range(n):
        work[THIRD * n + i] = caps[i] * changes[i] * changes[i] * loss_curvature(loss, work[FIRST * n + i])
    return sum_of(work + SECOND * n, n), sum_of(work + THIRD * n, n)


@cython.final
cdef class Expansion:
    """`rows` are y * [x, 1], without the 1 if there is no intercept, and `caps` are C * weight."""

    cdef const double[:, ::1] rows
    cdef const double[::1] caps
    cdef double[:, ::1] work, scaled, matrix
    cdef double[::1] slopes, predicted
    cdef int loss, n, size, penalised
    cdef double ridge, lasso
    cdef readonly object gradient, hessian  # of the loss and the ridge
    cdef readonly object duals  # as the last search's whole step predicts them

    def __init__(self, rows, caps, int loss, int penalised, double ridge, double lasso):
        self.rows, self.caps, self.loss, self.penalised = rows, caps, loss, penalised
        self.ridge, self.lasso, self.n, self.size = ridge, lasso, self.rows.shape[0], self.rows.shape[1]
        self.work, self.scaled = np.empty((THIRD + 1, self.n)), np.empty((self.n, self.size))
        self.gradient, self.hessian, self.duals = np.empty(self.size), np.empty((self.size,) * 2), np.empty(self.n)
        self.slopes, self.matrix, self.predicted = self.gradient, self.hessian, self.duals

    cdef void multiply(self, char* how, const double* vector, double* out) noexcept nogil:
        cdef int step = 1
        cdef double one = 1, zero = 0
        cdef double* rows = <double*> &self.rows[0, 0]
        dgemv(how, &self.size, &self.n, &one, rows, &self.size, <double*> vector, &step, &zero, out, &step)

    def move_to(self, const double[::1] w):
        """Returns the objective."""
        cdef Py_ssize_t i, j
        cdef double objective
        with nogil:
            self.multiply("T", &w[0], &self.work[MARGINS, 0])
            if self.loss == LOGISTIC:  # a constant lets the compiler vectorise each case
                expand_rows(LOGISTIC, self.n, &self.caps[0], &self.work[0, 0])
            else:
                expand_rows(SQUARED_HINGE, self.n, &self.caps[0], &self.work[0, 0])
            objective = sum_of(&self.work[FIRST, 0], self.n)
            self.multiply("N", &self.work[SECOND, 0], &self.slopes[0])
            self.take_gram(&self.work[THIRD, 0])
            for j in range(self.size):
                for i in range(j):
                    self.matrix[j, i] = self.matrix[i, j]
            for j in range(self.penalised):
                objective += self.ridge / 2 * w[j] * w[j] + self.lasso * fabs(w[j])
                self.slopes[j] += self.ridge * w[j]
                self.matrix[j, j] += self.ridge
        return objective

    cdef void take_gram(self, const double* roots) noexcept nogil:
        cdef int count = 0, size = self.size, i, j
        cdef double one = 1, root
        cdef const double* row
        cdef double* target
        for i in range(self.n):
            root, row, target = roots[i], &self.rows[i, 0], &self.scaled[count, 0]
            for j in range(size):
                target[j] = root * row[j]
            count += root != 0
        fill(&self.matrix[0, 0], size * size, 0, NULL)
        dsyrk("L", "N", &size, &count, &one, &self.scaled[0, 0], &size, &one, &self.matrix[0, 0], &size)

    def search(self, const double[::1] w, const double[::1] step):
        """(about the best length of step, the model's fall, a guess at the gap between the whole step and `duals`)

        With L1, the penalty's chord stands in for it, so the length is at most 1.
        """
        cdef double start = 0, bend = 0, fall = 0, doubt = 0, slope, curvature
        cdef double low = 0, high = 1 if self.lasso else INFINITY, length = 1
        cdef Py_ssize_t j, attempt
        with nogil:
            self.multiply("T", &step[0], &self.work[CHANGES, 0])
            for j in range(self.penalised):
                start += self.lasso * (fabs(w[j] + step[j]) - fabs(w[j]))
            for j in range(self.size):
                fall -= self.slopes[j] * step[j]
            fall -= start
            for j in range(self.penalised):
                start, bend = start + self.ridge * w[j] * step[j], bend + self.ridge * step[j] * step[j]
            for attempt in range(60):
                if self.loss == LOGISTIC:
                    slope, curvature = along_line(LOGISTIC, self.n, &self.caps[0], &self.work[0, 0], length)
                else:
                    slope, curvature = along_line(SQUARED_HINGE, self.n, &self.caps[0], &self.work[0, 0], length)
                if attempt == 0:
                    doubt = self.predict_duals()
                slope += start + length * bend
                low, high = (length, high) if slope < 0 else (low, length)
                if not fall > 0 or fabs(slope) <= 0.03 * fall or high - low < 1e-3 * low:
                    break
                length -= slope / max(curvature + bend, 1e-300)
                if not low < length < min(high, 4 * low + 4):
                    length = 4 * low if high == INFINITY else sqrt(low * high) if low else high / 8
        return length, fall, doubt

    cdef double predict_duals(self) noexcept nogil:
        """They cancel the gradient, so the gap is what they miss of the slopes at the step's end."""
        cdef Py_ssize_t i, n = self.n
        cdef double* work = &self.work[0, 0]
        cdef double before, after, dual
        for i in range(n):
            before, after = loss_curvature(self.loss, work[SLOPES * n + i]), work[FIRST * n + i]
            dual = work[SLOPES * n + i] - before * work[CHANGES * n + i]
            self.predicted[i] = max(dual, 0.0)
            before = max(before, loss_curvature(self.loss, after)) + 1e-300
            work[SECOND * n + i] = self.caps[i] * (dual - after) * (dual - after) / (2 * before)
        return sum_of(work + SECOND * n, n)
