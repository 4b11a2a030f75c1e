"""Coordinate descent on a quadratic model plus an L1 penalty."""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t

from fastlin._kernels.rows cimport Row, Rows, column, prefetch, prefetch_bytes, value
from fastlin._kernels.tiles cimport fetch_row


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


cdef struct Entry:  # of a copied column; solvers/column_store.py has the matching dtype
    float value
    int32_t row


def copy_columns(Rows X, const int32_t[::1] places, Py_ssize_t[::1] ends, Entry[::1] entries, int first):
    """Append each value whose column has a place (not -1) to that place's list, with its row counted from `first`."""
    cdef Py_ssize_t i, k, at
    cdef int32_t place
    cdef Row row
    with nogil:
        for i in range(X.n_rows):
            row = fetch_row(X, i)
            for k in range(row.length):
                place = places[column(X, row, k)]
                if place >= 0:
                    at = ends[place]
                    ends[place], entries[at] = at + 1, Entry(<float> value(X, row, k), <int32_t> (first + i))
                    prefetch(&entries[at] + 8)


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

    cdef Entry[::1] entries
    cdef double ridge
    cdef public double lasso

    def __init__(self, entries, ridge, lasso):
        self.entries, self.ridge, self.lasso = entries, ridge, lasso

    def fill(self, Term[::1] terms, const Py_ssize_t[::1] sources, const Entry[::1] entries, const double[::1] roots):
        """Copy each term's column from `sources` on, less the rows whose root is 0.

        Sets `stop`, `total`, and `curvature` as it is about 0.
        """
        cdef Py_ssize_t j, k, at
        cdef double first, second, root, x
        cdef Entry* kept = &self.entries[0]
        with nogil:
            for j in range(terms.shape[0]):
                first, second, at = 0, 0, terms[j].start
                for k in range(sources[j], sources[j] + terms[j].stop - at):
                    root = roots[entries[k].row]
                    kept[at].value, kept[at].row = <float> (root * entries[k].value), entries[k].row
                    x = kept[at].value
                    first, second, at = first + root * x, second + x * x, at + (root != 0)
                terms[j].stop, terms[j].total, terms[j].curvature = at, first, second

    cdef inline double dot(self, const Term* term, const double* pulls) noexcept nogil:
        cdef const Entry* entries = &self.entries[0]
        cdef double a = 0, b = 0, c = 0, d = 0
        cdef Py_ssize_t k = term.start
        while k + 4 <= term.stop:
            a += entries[k].value * pulls[entries[k].row]
            b += entries[k + 1].value * pulls[entries[k + 1].row]
            c += entries[k + 2].value * pulls[entries[k + 2].row]
            d += entries[k + 3].value * pulls[entries[k + 3].row]
            k += 4
        for k in range(k, term.stop):
            a += entries[k].value * pulls[entries[k].row]
        return a + b + c + d

    cdef inline void add(self, const Term* term, double scale, double* pulls) noexcept nogil:
        cdef const Entry* entries = &self.entries[0]
        cdef Py_ssize_t k = term.start, stop = term.stop
        while k + 4 <= stop:
            pulls[entries[k].row] += scale * entries[k].value
            pulls[entries[k + 1].row] += scale * entries[k + 1].value
            pulls[entries[k + 2].row] += scale * entries[k + 2].value
            pulls[entries[k + 3].row] += scale * entries[k + 3].value
            k += 4
        for k in range(k, stop):
            pulls[entries[k].row] += scale * entries[k].value

    def sweep(
        self, Term[::1] terms, double bound, double boost, double caution, const Py_ssize_t[::1] order,
        double[::1] pulls,
    ):
        """One step for each of terms[order]. The intercept follows at its optimum.

        `pulls` are the changes of the rows' slopes, each over its root, and last the intercept's slope. They move
        `boost` times as far as a step says, and `caution` shortens steps.
        With a `bound` a little under the L1 weight, steps only bring in the slopes that are as far over it.
        Returns the model's fall, and the largest change of a weight's own slope.
        """
        cdef Py_ssize_t at
        cdef double slope, curvature, move, fall = 0, violation = 0, imbalance = pulls[pulls.shape[0] - 1]
        cdef const Entry* entries = &self.entries[0]
        cdef Term* term
        cdef const Term* following
        with nogil:
            for at in range(order.shape[0]):
                term = &terms[order[at]]
                if at + 2 < order.shape[0]:
                    prefetch(&terms[order[at + 2]])
                    following = &terms[order[at + 1]]
                    prefetch_bytes(
                        <const char*> (entries + following.start), (following.stop - following.start) * sizeof(Entry)
                    )
                slope = term.slope + self.dot(term, &pulls[0]) - term.mean * imbalance
                if bound > 0:
                    curvature = term.curvature
                    move = shrunk(0, slope, curvature, bound) if fabs(slope) > 2 * self.lasso - bound else 0
                    term.weight += move
                else:
                    slope += self.ridge * term.weight + term.damping * (term.weight - term.origin)
                    curvature, move = caution * term.curvature + self.ridge + term.damping, -term.weight
                    term.weight = shrunk(term.weight, slope, curvature, self.lasso)
                    move += term.weight
                term.fall = curvature * move * move / 2
                if move != 0:
                    fall, violation = fall + term.fall, max(violation, fabs(curvature * move))
                    imbalance += boost * move * term.total
                    self.add(term, boost * move, &pulls[0])
        pulls[pulls.shape[0] - 1] = imbalance
        return fall, violation
