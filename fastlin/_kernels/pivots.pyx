"""An active-set method for a quadratic plus an L1 penalty, whose Cholesky factor is updated a weight at a time."""
cimport cython
from libc.math cimport fabs, hypot, sqrt

import numpy as np

from fastlin._kernels.rows cimport LANES, Lanes, load, total, zeros
from fastlin._kernels.wide cimport add_multiple

cdef double JITTER = 1e-13  # on a unit diagonal: a dependent weight then takes a long step, which ends at some zero


cdef inline double inner(const double* a, const double* b, Py_ssize_t count) noexcept nogil:
    cdef Lanes sums = zeros()
    cdef Py_ssize_t k, whole = count - count % LANES
    cdef double rest = 0
    for k in range(whole // LANES):
        sums = sums + load(a + k * LANES) * load(b + k * LANES)
    for k in range(whole, count):
        rest += a[k] * b[k]
    return rest + total(sums)


@cython.final
cdef class Pivots:
    """Lowers the model in place. The Hessian must have a unit diagonal; `gradient` is the quadratic's, at `w`."""

    cdef const double[:, ::1] hessian
    cdef const double[::1] thresholds
    cdef double[::1] gradient, w
    cdef double[:, ::1] factor  # lower triangular, of the free weights
    cdef Py_ssize_t[::1] free
    cdef double[::1] signs, move
    cdef unsigned char[::1] taken  # free, or found unable to move
    cdef Py_ssize_t count

    def __init__(self, hessian, gradient, w, thresholds):
        self.hessian, self.gradient, self.w, self.thresholds = hessian, gradient, w, thresholds
        self.factor, self.free = np.empty(hessian.shape), np.empty(len(w), np.intp)
        self.signs, self.move, self.taken = np.empty(len(w)), np.empty(len(w)), np.zeros(len(w), np.uint8)

    def run(self, Py_ssize_t pivots):
        """Free up to so many weights, each followed by the minimum over the free ones. True at the optimum."""
        cdef Py_ssize_t j = 0
        with nogil:
            while pivots > 0 and j >= 0:
                j, pivots = self.worst(), pivots - 1
                if j >= 0:
                    self.add(j)
                while self.count > 0 and self.step():
                    pass
        return j < 0

    cdef Py_ssize_t worst(self) noexcept nogil:
        """A fixed weight that is not 0, or else the one that most wants to leave 0, or else -1."""
        cdef Py_ssize_t j, found = -1
        cdef double excess, most = 0
        for j in range(self.w.shape[0]):
            if not self.taken[j]:
                if self.w[j] != 0 or self.thresholds[j] == 0:
                    return j
                excess = fabs(self.gradient[j]) - self.thresholds[j] * (1 + 1e-12)
                if excess > most:
                    found, most = j, excess
        return found

    cdef void add(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i, k = self.count
        cdef double* line = &self.factor[k, 0]
        for i in range(k):
            line[i] = (self.hessian[j, self.free[i]] - inner(&self.factor[i, 0], line, i)) / self.factor[i, i]
        line[k] = sqrt(max(1 + JITTER - inner(line, line, k), JITTER))
        self.signs[k] = 1 if self.w[j] > 0 or (self.w[j] == 0 and self.gradient[j] < 0) else -1
        self.free[k], self.taken[j], self.count = j, True, k + 1

    cdef bint step(self) noexcept nogil:
        """Head for the minimum that keeps the signs. True if a weight reached 0 first, and was fixed there."""
        cdef Py_ssize_t i, j, k = self.count, blocking = -1
        cdef double* move = &self.move[0]
        cdef double length = 1, change
        for i in range(k):
            j = self.free[i]
            change = -self.gradient[j] - self.thresholds[j] * self.signs[i]
            move[i] = (change - inner(&self.factor[i, 0], move, i)) / self.factor[i, i]
        for i in range(k - 1, -1, -1):
            move[i] /= self.factor[i, i]
            add_multiple(move, &self.factor[i, 0], -move[i], i)
        for i in range(k):
            j = self.free[i]
            if self.thresholds[j] > 0 and (self.w[j] + length * move[i]) * self.signs[i] < 0:
                blocking, length = i, max(-self.w[j] / move[i], 0)
        for i in range(k):
            j = self.free[i]
            change = -self.w[j] if i == blocking else length * move[i]
            self.w[j] += change
            add_multiple(&self.gradient[0], &self.hessian[j, 0], change, self.w.shape[0])
        if blocking >= 0:
            self.taken[self.free[blocking]] = length == 0  # rounding would free and fix it for ever
            self.remove(blocking)
        return blocking >= 0

    cdef void remove(self, Py_ssize_t gone) noexcept nogil:
        """Later rows move up, and rotations clear what then lies above the diagonal."""
        cdef Py_ssize_t i, k
        cdef double size, a, b
        cdef double* cosines = &self.move[0]
        cdef double* line
        self.count -= 1
        for i in range(gone, self.count):
            self.free[i], self.signs[i], line = self.free[i + 1], self.signs[i + 1], &self.factor[i, 0]
            for k in range(i + 2):
                line[k] = self.factor[i + 1, k]
            for k in range(gone, i):
                a, b = line[k], line[k + 1]
                line[k] = cosines[k] * a + self.factor[k, k + 1] * b
                line[k + 1] = cosines[k] * b - self.factor[k, k + 1] * a
            size = hypot(line[i], line[i + 1])
            cosines[i], line[i + 1], line[i] = line[i] / size, line[i + 1] / size, size  # the sine waits in that place
