"""Coordinate descent on a quadratic model plus an L1 penalty, where the model lives in copies of columns."""
cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from fastlin._kernels.momentum cimport Momentum
from fastlin._kernels.random cimport shuffle_runs
from fastlin._kernels.rows cimport (
    Dense32, Row, Rows, add_scaled, column, dot, prefetch, prefetch_bytes, squared_norm, value,
)
from fastlin._kernels.shrink cimport shrunk
from fastlin._kernels.tiles cimport fetch_row

cdef double HOT = 0.7  # of a sweep's cost, spent on the weights that gain most
cdef double SLOW = 0.3  # a sweep that gains more than this share of the last one's gain calls for that


cdef struct Entry:  # of a copied column; solvers/column_store.py has the matching dtype
    float value
    int32_t row


cdef struct Term:  # one weight of the working set; solvers/columns.py has the matching dtype
    Py_ssize_t start, stop  # of its column's entries
    double weight, origin  # now, and where the model was made
    double slope  # of the loss, at the origin
    double total, mean, curvature  # sum(curvature * x), the weighted mean, and the curvature about it
    double damping  # a pull towards the origin, which keeps the scores' moves small enough for the model
    double fall  # of the model, at the weight's last step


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


def find_reaches(const Entry[::1] entries, const Py_ssize_t[::1] starts, Py_ssize_t full, double[::1] out):
    """How far a unit of each column's weight can move a score. The intercept centres a column of `full` entries."""
    cdef Py_ssize_t j, k
    cdef float high, low
    with nogil:
        for j in range(out.shape[0]):
            high = low = entries[starts[j]].value if starts[j] < starts[j + 1] else 0
            for k in range(starts[j], starts[j + 1]):
                high, low = max(high, entries[k].value), min(low, entries[k].value)
            out[j] = <double> high - low if starts[j + 1] - starts[j] == full else max(high, -low)


def scale_columns(
    Term[::1] terms, const Py_ssize_t[::1] sources, const Entry[::1] entries, const double[::1] roots,
    const int32_t[::1] numbers, Entry[::1] out,
):
    """Copy each term's column from `sources` on, times its rows' `roots` and under their new `numbers`.

    Rows whose root is 0 are left out. Sets `stop`, `total`, and `curvature` as it is about 0.
    """
    cdef Py_ssize_t j, k, at
    cdef double first, second, root, x
    cdef Entry* kept = &out[0]
    with nogil:
        for j in range(terms.shape[0]):
            first, second, at = 0, 0, terms[j].start
            for k in range(sources[j], sources[j] + terms[j].stop - at):
                root = roots[entries[k].row]
                kept[at].value, kept[at].row = <float> (root * entries[k].value), numbers[entries[k].row]
                x = kept[at].value
                first, second, at = first + root * x, second + x * x, at + (root != 0)
            terms[j].stop, terms[j].total, terms[j].curvature = at, first, second


def scale_full_columns(
    Term[::1] terms, const Py_ssize_t[::1] sources, const float[::1] values, const double[::1] roots,
    const Py_ssize_t[::1] rows, float[::1] out,
):
    """`scale_columns` for columns that hold a value for every row. Only `rows` are kept, or all if that is None."""
    cdef Py_ssize_t j, r, n = roots.shape[0]
    cdef const float* source
    cdef float* kept
    with nogil:
        for j in range(terms.shape[0] if n else 0):
            source, kept = &values[sources[j]], &out[terms[j].start]
            for r in range(n):
                kept[r] = <float> (roots[r] * source[r if rows is None else rows[r]])
            terms[j].total = dot(<Dense32> None, full_column(&out[0], &terms[j]), &roots[0])
            terms[j].curvature = squared_norm(<Dense32> None, full_column(&out[0], &terms[j]))


cdef inline Row full_column(const float* values, const Term* term) noexcept nogil:
    return Row(<const char*> (values + term.start), NULL, term.stop - term.start, 1)


cdef inline double dot_entries(const Entry* entries, const Term* term, const double* pulls) noexcept nogil:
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


cdef inline void add_entries(const Entry* entries, const Term* term, double scale, double* pulls) noexcept nogil:
    cdef Py_ssize_t k = term.start, stop = term.stop
    while k + 4 <= stop:
        pulls[entries[k].row] += scale * entries[k].value
        pulls[entries[k + 1].row] += scale * entries[k + 1].value
        pulls[entries[k + 2].row] += scale * entries[k + 2].value
        pulls[entries[k + 3].row] += scale * entries[k + 3].value
        k += 4
    for k in range(k, stop):
        pulls[entries[k].row] += scale * entries[k].value


@cython.final
cdef class Coupling:
    """How classes act on each other's slopes: a row's Hessian is scale * (diag(p) - p p^T).

    `shares` are p / roots. `means` holds each row's mean move of its scores, by their probabilities.
    `masses` are None without intercepts.
    """

    cdef const double[:, ::1] roots, shares
    cdef const double[::1] scales, masses, intercept_slopes
    cdef double[::1] means

    def __init__(self, roots, shares, scales, masses, intercept_slopes, means):
        self.roots, self.shares, self.scales, self.means = roots, shares, scales, means
        self.masses, self.intercept_slopes = masses, intercept_slopes

    cdef void enter(self, Py_ssize_t k, double* pulls) noexcept nogil:
        cdef Py_ssize_t i, n = self.scales.shape[0]
        cdef double imbalance = self.intercept_slopes[k]
        for i in range(n):
            self.means[i] -= self.shares[k, i] * pulls[i]
            pulls[i] -= self.scales[i] * self.shares[k, i] * self.means[i]
        for i in range(0 if self.masses is None else n):
            imbalance += pulls[i] * self.roots[k, i]
        pulls[n] = imbalance

    cdef void leave(self, Py_ssize_t k, double* pulls) noexcept nogil:
        cdef Py_ssize_t i, n = self.scales.shape[0]
        cdef double move = 0 if self.masses is None else -pulls[n] / self.masses[k]
        pulls[n], pulls[n + 1] = 0, pulls[n + 1] + move
        for i in range(n):
            pulls[i] += move * self.roots[k, i] + self.scales[i] * self.shares[k, i] * self.means[i]
            self.means[i] += self.shares[k, i] * pulls[i]


@cython.final
cdef class Sweeps:
    """Class k has the terms from firsts[k] to firsts[k + 1], and a row of `pulls`.

    That row holds the changes of the rows' slopes, each over its root; then the intercept's slope, as if it did not
    follow at its optimum; then the intercept's move so far.
    With a `bound` a little under the L1 weight, steps only bring in the slopes that are as far over it.
    """

    cdef const Entry[::1] entries  # of the columns,
    cdef const float[::1] values  # or their values alone, if they have one for every row
    cdef Term[::1] terms
    cdef const Py_ssize_t[::1] firsts
    cdef double[:, ::1] pulls
    cdef Py_ssize_t[::1] order, hot
    cdef Coupling coupling
    cdef uint64_t seed
    cdef double ridge, last_fall
    cdef public Momentum momentum
    cdef public double lasso, bound
    cdef public double fall, violation  # of this sweep: the model's fall, and the largest change of a weight's slope
    cdef readonly bint slow

    def __init__(self, entries, terms, firsts, pulls, coupling, ridge, lasso, seed):
        self.entries, self.values = (entries, None) if entries.dtype.names else (None, entries)
        self.terms, self.firsts, self.pulls, self.coupling = terms, firsts, pulls, coupling
        self.ridge, self.lasso, self.seed = ridge, lasso, seed
        self.order, self.hot = np.arange(len(terms) + 1), np.empty(len(terms) + 1, np.intp)

    cpdef void begin(self) noexcept nogil:
        """Start a sweep over all classes."""
        self.slow = self.fall > SLOW * self.last_fall > 0
        self.last_fall, self.fall, self.violation = self.fall, 0, 0
        if self.momentum is not None:
            self.momentum.coast_over(NULL, self.terms.shape[0])

    cpdef void enter(self, Py_ssize_t k) noexcept nogil:
        if self.coupling is not None:
            self.coupling.enter(k, &self.pulls[k, 0])

    cpdef void leave(self, Py_ssize_t k) noexcept nogil:
        if self.coupling is not None:
            self.coupling.leave(k, &self.pulls[k, 0])

    def hot_terms(self, Py_ssize_t k):
        """Those that gained most for their cost, and how many steps each gets before the others' turn."""
        size, repeats = self.find_hot(k)
        return np.array(self.hot[:size]), repeats

    cdef (Py_ssize_t, Py_ssize_t) find_hot(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t j, size = 0
        cdef double falls = 0, costs = 0, hot_costs = 1
        cdef bint chosen
        if not self.slow:
            return 0, 0
        for j in range(self.firsts[k], self.firsts[k + 1]):
            falls, costs = falls + self.terms[j].fall, costs + cost(&self.terms[j])
        for j in range(self.firsts[k], self.firsts[k + 1]):
            chosen = self.terms[j].fall * costs > falls * cost(&self.terms[j])
            self.hot[size], size, hot_costs = j, size + chosen, hot_costs + chosen * cost(&self.terms[j])
        return size, <Py_ssize_t> min(HOT * costs / hot_costs, 30)

    def run(self, Py_ssize_t most, double enough):
        """Whole sweeps, until one's fall is `enough`. Returns their number and the sum of their falls."""
        cdef Py_ssize_t made = 0, k, size, repeats, _repeat
        cdef double falls = 0
        with nogil:
            while made == 0 or (made < most and self.fall > enough):
                self.begin()
                for k in range(self.firsts.shape[0] - 1):
                    self.enter(k)
                    size, repeats = self.find_hot(k)
                    for _repeat in range(repeats):
                        self.visit(&self.hot[0], size, k)
                    self.visit(&self.order[self.firsts[k]], self.firsts[k + 1] - self.firsts[k], k)
                    self.leave(k)
                made, falls = made + 1, falls + self.fall
        return made, falls

    cdef void visit(self, Py_ssize_t* order, Py_ssize_t size, Py_ssize_t k) noexcept nogil:
        shuffle_runs(order, size, 1, &self.seed)
        fall, violation = self.step_each(1, 1, order, size, &self.pulls[k, 0])
        self.fall, self.violation = self.fall + fall, max(self.violation, violation)

    def steps(self, double boost, double caution, const Py_ssize_t[::1] order, double[::1] pulls):
        """One lane's part of a sweep: `pulls` move `boost` times as far as a step says, and `caution` shortens steps.

        Returns the fall and the violation.
        """
        cdef (double, double) result = (0, 0)
        with nogil:
            if order.shape[0]:
                result = self.step_each(boost, caution, &order[0], order.shape[0], &pulls[0])
        return result

    cdef (double, double) step_each(
        self, double boost, double caution, const Py_ssize_t* order, Py_ssize_t size, double* pulls
    ) noexcept nogil:
        cdef Py_ssize_t at, n = self.pulls.shape[1] - 2
        cdef double slope, curvature, move, fall = 0, violation = 0, imbalance = pulls[n]
        cdef double ridge = self.ridge, lasso = self.lasso, bound = self.bound
        cdef bint full = self.entries is None
        cdef char* memory = <char*> &self.values[0] if full else <char*> &self.entries[0]
        cdef Py_ssize_t unit = sizeof(float) if full else sizeof(Entry)
        cdef Term* term
        cdef const Term* following
        for at in range(size):
            term = &self.terms[order[at]]
            if at + 2 < size:
                prefetch(&self.terms[order[at + 2]])
                following = &self.terms[order[at + 1]]
                prefetch_bytes(memory + following.start * unit, (following.stop - following.start) * unit)
            slope = term.slope - term.mean * imbalance
            if full:
                slope += dot(<Dense32> None, full_column(<float*> memory, term), pulls)
            else:
                slope += dot_entries(<Entry*> memory, term, pulls)
            if bound > 0:
                curvature = term.curvature
                move = shrunk(0, slope, curvature, bound) if fabs(slope) > 2 * lasso - bound else 0
                term.weight += move
            else:
                slope += ridge * term.weight + term.damping * (term.weight - term.origin)
                curvature, move = caution * term.curvature + ridge + term.damping, -term.weight
                term.weight = shrunk(term.weight, slope, curvature, lasso)
                move += term.weight
            term.fall = curvature * move * move / 2
            if move != 0:
                fall, violation = fall + term.fall, max(violation, fabs(curvature * move))
                imbalance += boost * move * term.total
                if full:
                    add_scaled(<Dense32> None, full_column(<float*> memory, term), boost * move, pulls)
                else:
                    add_entries(<Entry*> memory, term, boost * move, pulls)
        pulls[n] = imbalance
        return fall, violation


cdef inline double cost(const Term* term) noexcept nogil:
    """Of a step, in entries."""
    return term.stop - term.start + 30
