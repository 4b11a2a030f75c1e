"""Coordinate descent on a quadratic model plus an L1 penalty."""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from fastlin._kernels.rows cimport prefetch


cdef inline double shrunk(double w, double slope, double curvature, double threshold) noexcept nogil:
    """The minimiser v of slope * (v - w) + curvature / 2 * (v - w)^2 + threshold * |v|."""
    if slope + threshold < curvature * w:
        return w - (slope + threshold) / curvature
    if slope - threshold > curvature * w:
        return w - (slope - threshold) / curvature
    return 0


def sweep_gram(
    const double[:, ::1] hessian, double[::1] gradient, double[::1] w, const double[::1] thresholds, int sweeps
):
    """Update `w` and the model's `gradient`."""
    cdef Py_ssize_t j, k, size = w.shape[0]
    cdef double new, move
    cdef int _sweep
    with nogil:
        for _sweep in range(sweeps):
            for j in range(size):
                new = shrunk(w[j], gradient[j], hessian[j, j], thresholds[j])
                move, w[j] = new - w[j], new
                if move != 0:
                    for k in range(size):
                        gradient[k] += move * hessian[j, k]


cdef struct Term:  # one weight of the working set; solvers/columns.py has the matching dtype
    Py_ssize_t start, stop  # of its column's entries
    double weight, origin  # now, and where the model was made
    double slope  # of the loss, at the origin
    double total, mean, curvature  # sum(curvature * x), the weighted mean, and the curvature about it
    double damping  # a pull towards the origin, which keeps the scores' moves small enough for the model
    double fall  # of the model, at the weight's last step


@cython.final
cdef class Columns:
    """Columns one after another, each value times the root of its row's curvature, and the rows that they are in."""

    cdef float[::1] values
    cdef int32_t[::1] rows
    cdef double ridge, lasso

    def __init__(self, values, rows, ridge, lasso):
        self.values, self.rows, self.ridge, self.lasso = values, rows, ridge, lasso

    def fill(
        self, Term[::1] terms, const Py_ssize_t[::1] sources, const float[::1] values, const int32_t[::1] rows,
        const double[::1] roots,
    ):
        """Copy each term's column from `sources` on, less the rows whose root is 0.

        Sets `stop`, `total`, and `curvature` as it is about 0.
        """
        cdef Py_ssize_t j, k, at
        cdef double first, second, root, x
        cdef float* kept_values = &self.values[0]
        cdef int32_t* kept_rows = &self.rows[0]
        with nogil:
            for j in range(terms.shape[0]):
                first, second, at = 0, 0, terms[j].start
                for k in range(sources[j], sources[j] + terms[j].stop - at):
                    root = roots[rows[k]]
                    kept_values[at], kept_rows[at] = <float> (root * values[k]), rows[k]
                    x = kept_values[at]
                    first, second, at = first + root * x, second + x * x, at + (root != 0)
                terms[j].stop, terms[j].total, terms[j].curvature = at, first, second

    cdef inline double dot(self, const Term* term, const double* pulls) noexcept nogil:
        cdef const float* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef double a = 0, b = 0, c = 0, d = 0
        cdef Py_ssize_t k = term.start
        while k + 4 <= term.stop:
            a, b = a + values[k] * pulls[rows[k]], b + values[k + 1] * pulls[rows[k + 1]]
            c, d = c + values[k + 2] * pulls[rows[k + 2]], d + values[k + 3] * pulls[rows[k + 3]]
            k += 4
        for k in range(k, term.stop):
            a += values[k] * pulls[rows[k]]
        return a + b + c + d

    cdef inline void add(self, const Term* term, double scale, double* pulls) noexcept nogil:
        cdef const float* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef Py_ssize_t k = term.start, stop = term.stop
        while k + 4 <= stop:
            pulls[rows[k]] += scale * values[k]
            pulls[rows[k + 1]] += scale * values[k + 1]
            pulls[rows[k + 2]] += scale * values[k + 2]
            pulls[rows[k + 3]] += scale * values[k + 3]
            k += 4
        for k in range(k, stop):
            pulls[rows[k]] += scale * values[k]

    def sweep(self, Term[::1] terms, const Py_ssize_t[::1] order, double[::1] pulls, double imbalance, double bound):
        """One step for each of terms[order]. The intercept follows at its optimum.

        `pulls` are the changes of the rows' slopes, each over its root, and `imbalance` is the intercept's slope.
        With a `bound` a little under the L1 weight, steps only bring in the slopes that are as far over it.
        Returns the new imbalance, the model's fall, and the largest change of a weight's own slope.
        """
        cdef Py_ssize_t at
        cdef double slope, curvature, move, fall = 0, violation = 0
        cdef const float* values = &self.values[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef Term* term
        with nogil:
            for at in range(order.shape[0]):
                term = &terms[order[at]]
                if at + 2 < order.shape[0]:
                    prefetch(&terms[order[at + 2]])
                    prefetch(values + terms[order[at + 1]].start)
                    prefetch(rows + terms[order[at + 1]].start)
                slope = term.slope + self.dot(term, &pulls[0]) - term.mean * imbalance
                if bound > 0:
                    curvature = term.curvature
                    move = shrunk(0, slope, curvature, bound) if fabs(slope) > 2 * self.lasso - bound else 0
                    term.weight += move
                else:
                    slope += self.ridge * term.weight + term.damping * (term.weight - term.origin)
                    curvature, move = term.curvature + self.ridge + term.damping, -term.weight
                    term.weight = shrunk(term.weight, slope, curvature, self.lasso)
                    move += term.weight
                term.fall = curvature * move * move / 2
                if move != 0:
                    fall, violation = fall + term.fall, max(violation, fabs(curvature * move))
                    imbalance += move * term.total
                    self.add(term, move, &pulls[0])
        return imbalance, fall, violation
