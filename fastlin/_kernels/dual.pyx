"""Sweeps of dual coordinate ascent: each row in turn moves its dual variables, and the weights with them."""
cimport cython
from libc.math cimport fabs, pow, sqrt
from libc.stdint cimport int32_t, uint64_t

import numpy as np

from fastlin._kernels.elementary cimport exp_negative
from fastlin._kernels.losses cimport HINGE, LOGISTIC, SQUARED_HINGE, dual_step
from fastlin._kernels.momentum cimport Momentum
from fastlin._kernels.random cimport shuffle_runs
from fastlin._kernels.rows cimport (
    Row, Rows, add_scaled, dot, prefetch, prefetch_row, prefetch_start, row_at, squared_norm, value,
)
from fastlin._kernels.scattered cimport add_scaled_ahead
from fastlin._kernels.tiles cimport fill, sum_of
from fastlin._kernels.wide cimport add_multiple, add_outer, add_product

from fastlin._kernels.rows import by_storage

cdef double ASTRAY = 1e4
cdef double FAST = 0.2  # of its gaps; a sweep that leaves less needs no help


@cython.final
cdef class Ascent:
    """What a sweep needs besides the rows and the weights.

    The intercept is the weight of a constant whose square is `constant`. Sweeps that run side by side each have a
    copy of the weights, which moves `boost` times as far, in place of the others' moves. `caution` shortens steps.
    """

    cdef const int32_t[::1] labels
    cdef const double[::1] weights
    cdef double[::1] duals
    cdef int loss
    cdef double C
    cdef public double constant, boost, caution
    cdef public double clearance  # a row at a bound leaves the order when its margin is this far on the safe side of 1
    cdef public Momentum momentum  # or None. It may leave duals outside their bounds, until their next step.
    cdef public bint on_gram  # whether the rows are those of X X^T, and the scores stand in for the weights
    cdef public bint scattered  # whether the rows or the weights are too many for the cache
    cdef double met, first_met  # the last and the first sweep's gaps, as they were met
    cdef readonly double left  # about what is left of the last's
    cdef readonly bint astray  # whether momentum has carried the gaps far up, as it can with an intercept on few rows

    def __init__(self, labels, weights, duals, int loss, double C):
        self.labels, self.weights, self.duals, self.loss, self.C = labels, weights, duals, loss, C
        self.boost = self.caution = 1
        self.clearance = np.inf

    cpdef void settle(self, Py_ssize_t active, double gaps, double unrest) noexcept nogil:
        """After a sweep: guess its end's gap, and let rows rest that are a few typical steps away from mattering."""
        self.left = gaps * pow(gaps / self.met, 0.8) if 0 < gaps < self.met else max(gaps, 0.0)
        self.met, self.first_met = gaps, self.first_met or gaps
        self.astray |= self.momentum is not None and gaps > ASTRAY * self.first_met
        self.clearance = (2.5 if self.loss == HINGE else 1.7) * sqrt(unrest / max(active, 1))


cdef inline Row look_ahead(
    Rows X, Ascent ascent, const Py_ssize_t* order, Py_ssize_t left, Py_ssize_t width
) noexcept nogil:
    """A row that will be needed later, whose per-row values are now on their way."""
    cdef Py_ssize_t later = order[min(5, left - 1)]
    prefetch_start(X, order[min(12, left - 1)])
    prefetch(&ascent.labels[later])
    prefetch(&ascent.duals[later * width])
    return row_at(X, later)


cdef inline double curvature(Rows X, Ascent ascent, Row row, Py_ssize_t i) noexcept nogil:
    return ascent.caution * ((value(X, row, i) if ascent.on_gram else squared_norm(X, row)) + ascent.constant)


cdef (Py_ssize_t, double, double, double) sweep_rows(
    Rows X, Ascent ascent, Py_ssize_t* order, Py_ssize_t size, float* met, double* w
) noexcept nogil:
    cdef Py_ssize_t at, i, kept = 0, d = X.n_columns
    cdef double sign, m, a, b, cap, move, q, gap, inside, gaps = 0, unrest = 0, intercepts = -w[d]
    cdef int loss = ascent.loss
    cdef Row row, later
    for at in range(size):
        later, i = look_ahead(X, ascent, &order[at], size - at, 1), order[at]
        row, sign, a = row_at(X, i), 2 * ascent.labels[i] - 1, ascent.duals[i]
        m = sign * ((w[i] if ascent.on_gram else dot(X, row, w)) + w[d])
        intercepts += w[d]
        order[kept], gaps = i, gaps + 0 * m  # 0 * m keeps a score that is not finite from going unseen
        if loss != LOGISTIC and ((a == 0 and m >= 1) or (loss == HINGE and a == 1 and m <= 1)):
            if not ascent.on_gram:
                prefetch_row(X, later)
            met[kept] = 0
            kept += fabs(m - 1) < ascent.clearance or (ascent.momentum is not None and ascent.momentum.moved(i))
            continue
        cap = ascent.C if ascent.weights is None else ascent.C * ascent.weights[i]
        q = cap * curvature(X, ascent, row, i)
        inside = 0 if a < 0 else 1 if a > 1 and loss != SQUARED_HINGE else a
        ascent.duals[i] = b = dual_step(loss, inside, m + q * (inside - a), q, &gap)
        gaps, unrest = gaps + cap * gap, unrest + (q * (b - a)) * (q * (b - a))
        met[kept], kept = <float> (cap * gap), kept + 1
        move = ascent.boost * sign * cap * (b - a)
        w[d] += ascent.constant * move
        if ascent.scattered:
            add_scaled_ahead(X, row, move, w, row_at(X, order[min(at + 2, size - 1)]), later)
        else:
            prefetch_row(X, later)
            add_scaled(X, row, move, w)
    return kept, gaps, unrest, intercepts + w[d]


def sweep(Rows X, Ascent ascent, Py_ssize_t[::1] order, float[::1] met, double[::1] w):
    """One step for each row in `order`, whose front is left holding the rows that stay active.

    `met` receives those rows' gaps as they were met. Returns how many they are, and the sums of their gaps, of their
    squared steps in units of margin, and of the intercept after each visit.
    """
    cdef (Py_ssize_t, double, double, double) result = (0, 0, 0, 0)
    with nogil:
        if order.shape[0]:
            result = sweep_rows(X, ascent, &order[0], order.shape[0], &met[0], &w[0])
    return result


cdef (Py_ssize_t, Py_ssize_t) find_restless(
    Ascent ascent, const Py_ssize_t* order, const float* met, Py_ssize_t size, Py_ssize_t* out
) noexcept nogil:
    cdef Py_ssize_t at, count = 0
    cdef double held = 0, limit = 4 * ascent.met / max(size, 1)
    for at in range(size if ascent.left > FAST * ascent.met else 0):
        out[count] = order[at]
        count, held = count + (met[at] > limit), held + (met[at] if met[at] > limit else 0.0)
    return count, min(size // 4 // count, 8) if count and held > 0.5 * ascent.met else 0


def restless(Ascent ascent, const Py_ssize_t[::1] order, const float[::1] met):
    """The few rows that held most of the last sweep's gap, if there are such, each as often as it should be visited.

    Nearly equal rows undo each other's steps, so they get visits of their own.
    """
    found = np.empty(order.shape[0] + 1, np.intp)
    cdef Py_ssize_t[::1] out = found
    cdef Py_ssize_t count = 0, repeats = 0
    with nogil:
        if order.shape[0]:
            count, repeats = find_restless(ascent, &order[0], &met[0], order.shape[0], &out[0])
    return np.tile(found[:count], repeats) if repeats else found[:0]


@by_storage
def sweep_few(
    Rows X, Ascent ascent, const Py_ssize_t[::1] active, double[::1] w, Py_ssize_t visits, double enough,
    bint recall, uint64_t seed,
):
    """Whole sweeps over rows too few to be worth a call each, until `visits` are spent or the gaps are `enough`.

    With `recall`, the resting rows are visited now and then, and always before the gaps count as enough.
    `w` ends with the intercept's multiplier. Returns the active rows, their gaps and the visits made.
    """
    cdef Py_ssize_t kept = active.shape[0], made = 0, recalled_at = 0, d = X.n_columns, n = X.n_rows, i, size
    order_array = np.empty((n if recall else kept) + 1, np.intp)
    cdef Py_ssize_t[::1] order = order_array
    cdef float[::1] met = np.empty(order.shape[0], np.float32)
    cdef Py_ssize_t[::1] busy = np.empty(order.shape[0], np.intp)
    cdef Py_ssize_t n_busy = 0, repeats = 0, _repeat
    cdef double gaps, unrest, intercepts
    cdef bint whole
    with nogil:
        for i in range(kept):
            order[i] = active[i]
        while True:
            if ascent.momentum is not None:
                ascent.momentum.coast_over(&order[0], kept)
            w[d], w[d + 1] = 2 * w[d] - w[d + 1], w[d]
            size, made, whole = kept, made + kept + 1, kept == n
            for _repeat in range(repeats):
                shuffle_runs(&busy[0], n_busy, 1, &seed)
                made += n_busy
                n_busy = sweep_rows(X, ascent, &busy[0], n_busy, &met[0], &w[0])[0]
            shuffle_runs(&order[0], kept, 1, &seed)
            kept, gaps, unrest, intercepts = sweep_rows(X, ascent, &order[0], kept, &met[0], &w[0])
            if size and ascent.momentum is None:
                w[d], w[d + 1] = intercepts / size, w[d + 1] + (intercepts / size - w[d])
            ascent.settle(kept, gaps, unrest)
            n_busy, repeats = find_restless(ascent, &order[0], &met[0], kept, &busy[0])
            if ascent.astray and ascent.momentum is not None:
                break
            if recall and not whole and (ascent.left <= enough or made - recalled_at > 4 * n):
                kept, recalled_at = n, made
                for i in range(n):
                    order[i] = i
            elif made >= visits or not ascent.left > enough:
                break
    return order_array[:kept], gaps, made


cdef inline void softmax(const double* scores, Py_ssize_t width, double* out) noexcept nogil:
    cdef Py_ssize_t k
    cdef double top = scores[0], scale
    for k in range(width):
        top = scores[k] if scores[k] > top else top
    for k in range(width):
        out[k] = exp_negative(scores[k] - top)
    scale = 1 / sum_of(out, width)
    for k in range(width):
        out[k] *= scale


cdef inline double simplex_step(
    const double* a, double* scores, double q, Py_ssize_t width, double* work
) noexcept nogil:
    """Leave in `work` the distribution b that maximises entropy(b) + (b - a) . scores - q / 2 * |b - a|^2, roughly.

    As in the two-class step, each class's greatest probability on the way stands in for its curvature, so the
    dual objective rises. Returns an estimate of the row's gap before the step.
    """
    cdef double* b = work
    cdef double* p = work + width
    cdef double* damping = work + 2 * width
    cdef double* terms = work + 3 * width
    cdef double shift, gap = 0, step, size
    cdef Py_ssize_t k, attempt
    fill(b, width, 0, a)
    for attempt in range(8):
        softmax(scores, width, p)
        for k in range(width):
            terms[k] = (p[k] - b[k]) * (p[k] - b[k]) / (p[k] + fabs(b[k]) + 1e-300)
        size = sum_of(terms, width)
        if attempt == 0:
            gap = size
        for k in range(width):
            step = p[k] if p[k] > b[k] else b[k]
            terms[k] = 1 / (1 + q * step)
            damping[k], p[k] = step * terms[k], (p[k] - b[k]) * terms[k]
        shift = sum_of(p, width) / sum_of(damping, width)  # keeps the sum at 1
        for k in range(width):
            step = p[k] - shift * damping[k]
            step = step if step > -b[k] else -b[k]
            b[k], scores[k] = b[k] + step, scores[k] - q * step
        shift = 1 / sum_of(b, width)
        for k in range(width):
            b[k] *= shift
        if q * size < 0.3 or size < 0.03 * gap:
            break
    return gap


def sweep_classes(Rows X, Ascent ascent, Py_ssize_t[::1] order, float[::1] met, double[:, ::1] W):
    """`sweep` for the multinomial loss, where a row's dual variables are a distribution over the classes."""
    cdef Py_ssize_t at, i, k, d = X.n_columns, width = W.shape[1]
    cdef double[::1] buffer = np.empty(5 * width)
    cdef double* scores = &buffer[0]
    cdef double* work = scores + width
    intercepts_array = np.zeros(width)
    cdef double[::1] intercepts = intercepts_array
    cdef double* a
    cdef double cap, q, gap, gaps = 0
    cdef Row row
    with nogil:
        for at in range(order.shape[0]):
            prefetch_row(X, look_ahead(X, ascent, &order[at], order.shape[0] - at, width))
            i = order[at]
            row, a = row_at(X, i), &ascent.duals[i * width]
            fill(scores, width, 0, &W[d, 0])
            if ascent.on_gram:
                add_multiple(scores, &W[i, 0], 1, width)
            else:
                add_product(X, row, &W[0, 0], width, scores)
            cap = ascent.C if ascent.weights is None else ascent.C * ascent.weights[i]
            q = cap * curvature(X, ascent, row, i)
            gap = cap * simplex_step(a, scores, q, width, work)
            met[at], gaps = <float> gap, gaps + gap
            for k in range(width):
                scores[k], a[k] = ascent.boost * cap * (a[k] - work[k]), work[k]
            scores[ascent.labels[i]] = 0  # a dual near 1 has lost the digits of its change, which the others keep
            scores[ascent.labels[i]] = -sum_of(scores, width)
            for k in range(width):
                W[d, k] += ascent.constant * scores[k]
                intercepts[k] += W[d, k]
            add_outer(X, row, scores, width, &W[0, 0], False)
    return order.shape[0], gaps, 0.0, intercepts_array


def average(copies):
    """Set every copy to their mean. There are at most 8."""
    cdef double* vectors[8]
    cdef double[::1] copy
    cdef double sums[256]
    cdef Py_ssize_t lanes = len(copies), lane, first = 0, count, k
    for lane in range(lanes):
        copy = copies[lane]
        vectors[lane] = &copy[0]
    with nogil:
        while first < copy.shape[0]:
            count = min(256, copy.shape[0] - first)
            fill(sums, count, 0, NULL)
            for lane in range(lanes):
                for k in range(count):
                    sums[k] += vectors[lane][first + k] * (1.0 / lanes)
            for lane in range(lanes):
                fill(vectors[lane] + first, count, 0, sums)
            first += count
