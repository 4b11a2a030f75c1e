"""Coordinate descent on a quadratic model plus an L1 penalty."""
from libc.math cimport fabs
from libc.stdint cimport int32_t


cdef inline double shrunk(double w, double slope, double curvature, double threshold) noexcept nogil:
    """The minimiser v of slope * (v - w) + curvature / 2 * (v - w)^2 + threshold * |v|."""
    if slope + threshold < curvature * w:
        return w - (slope + threshold) / curvature
    if slope - threshold > curvature * w:
        return w - (slope - threshold) / curvature
    return 0


def sweep_gram(const double[:, ::1] hessian, double[::1] gradient, double[::1] w, const double[::1] thresholds, int sweeps):
    """Update `w` and the model's `gradient`. Returns how many weights left or reached 0 in the last sweep."""
    cdef Py_ssize_t j, k, size = w.shape[0], switched = 0
    cdef double new, move
    cdef int _sweep
    with nogil:
        for _sweep in range(sweeps):
            switched = 0
            for j in range(size):
                new = shrunk(w[j], gradient[j], hessian[j, j], thresholds[j])
                switched += (new == 0) != (w[j] == 0)
                move, w[j] = new - w[j], new
                if move != 0:
                    for k in range(size):
                        gradient[k] += move * hessian[j, k]
    return switched


cdef class Columns:
    """Copied columns: column c has `values` at `rows`, from starts[c] to starts[c + 1]."""

    cdef const Py_ssize_t[::1] starts
    cdef const float[::1] values
    cdef const int32_t[::1] rows

    def __init__(self, starts, values, rows):
        self.starts, self.values, self.rows = starts, values, rows

    def moments(self, const Py_ssize_t[::1] places, const double[::1] curvatures, double[:, ::1] out):
        """For each chosen column: the sums of curvature * x and of curvature * x^2."""
        cdef Py_ssize_t j, k
        cdef double first, second, term
        with nogil:
            for j in range(places.shape[0]):
                first = second = 0
                for k in range(self.starts[places[j]], self.starts[places[j] + 1]):
                    term = curvatures[self.rows[k]] * self.values[k]
                    first, second = first + term, second + term * self.values[k]
                out[j, 0], out[j, 1] = first, second

    def sweep(
        self,
        const Py_ssize_t[::1] places,
        const double[:, ::1] terms,
        double[::1] w,
        const Py_ssize_t[::1] order,
        const double[::1] curvatures,
        double[::1] pulls,
        double[::1] penalty,
        double imbalance,
    ):
        """One sweep over weights w[order], whose columns are at `places`. The intercept follows at its optimum.

        `terms` holds each weight's (first slope of the loss, mean, curvature about the mean, sum of curvature * x).
        `pulls` are the rows' slopes in the model less those at the start, and `imbalance` is the intercept's slope.
        `penalty` is (ridge, lasso). Returns the new imbalance, the model's fall, and the largest violation met.
        """
        cdef Py_ssize_t at, j, k, stop
        cdef double a, b, c, d, slope, curvature, new, move, fall = 0, violation = 0
        cdef const float* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        with nogil:
            for at in range(order.shape[0]):
                j = order[at]
                k, stop = self.starts[places[j]], self.starts[places[j] + 1]
                a = b = c = d = 0
                while k + 4 <= stop:
                    a, b = a + values[k] * pulls[rows[k]], b + values[k + 1] * pulls[rows[k + 1]]
                    c, d = c + values[k + 2] * pulls[rows[k + 2]], d + values[k + 3] * pulls[rows[k + 3]]
                    k += 4
                for k in range(k, stop):
                    a += values[k] * pulls[rows[k]]
                slope = terms[j, 0] + (a + b + c + d) - terms[j, 1] * imbalance + penalty[0] * w[j]
                curvature = terms[j, 2] + penalty[0]
                new = shrunk(w[j], slope, curvature, penalty[1])
                move, w[j] = new - w[j], new
                if move != 0:
                    fall, violation = fall + curvature * move * move / 2, max(violation, fabs(curvature * move))
                    imbalance += move * terms[j, 3]
                    for k in range(self.starts[places[j]], stop):
                        pulls[rows[k]] += move * values[k] * curvatures[rows[k]]
        return imbalance, fall, violation
