"""Stochastic steps that need no tuning: AdaGrad on normalised columns, in the follow-the-regularised-leader form.

After rows of total weight t, a weight is shrink(pull, t * l1) / (stiffness + t * l2). Both penalties are thus exact
without touching the columns that a row lacks. The model is the same ratio, of sums over the steps.
"""
from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t

import numpy as np

from fastlin._kernels.losses cimport dual_step
from fastlin._kernels.rows cimport Row, Rows, column, pointer, prefetch_weights, value
from fastlin._kernels.shrink cimport shrink
from fastlin._kernels.visits cimport Visit, Walk, coming_row, visit


cdef struct Cell:  # a column's state
    double pull
    double stiffness
    double reach  # the largest magnitude seen
    double inverse_reach
    double pull_lag  # the sum of `pull` over the steps is share_sum * pull - pull_lag
    double stiffness_lag


cdef struct Totals:
    double steps
    double time  # the weight of the rows so far
    double norms  # their squared norms, with each column divided by its reach
    double share_sum  # of each step's share in the average
    double time_sum  # of share * time


cdef struct Entry:
    Cell* cell
    double x
    double w


cdef enum:
    CACHED_COLUMNS = 8192

cdef double RATE = 4  # about how far a first step can move a score
cdef double FIRST_SLOPE = 0.1  # a new column is as stiff as if it had met this slope once


cdef inline Py_ssize_t gather(
    Rows X, Row row, Cell* cells, const int32_t* slots, Entry* entries, Py_ssize_t count
) noexcept nogil:
    """Append the row's non-zeros to the `count` centred entries; a centred column adds to its own slot."""
    cdef Py_ssize_t k, j
    cdef double x
    for k in range(row.length):
        j, x = column(X, row, k), value(X, row, k)
        if slots != NULL and slots[j] >= 0:
            entries[slots[j]].x += x
        else:
            entries[count].cell, entries[count].x = cells + j, x
            count += x != 0
    return count


cdef inline void change(Cell* cell, double pull, double stiffness, double share_sum) noexcept nogil:
    cell.pull += pull
    cell.stiffness += stiffness
    cell.pull_lag += share_sum * pull
    cell.stiffness_lag += share_sum * stiffness


cdef void widen_reach(Cell* cell, double size, double start, double least, double share_sum) noexcept nogil:
    """A value larger than any before stiffens its column, which draws the weight back towards its start."""
    size = max(size, 1e-60)  # the fourth power must not vanish
    cdef double growth = size * cell.inverse_reach
    cdef double extra = max(cell.stiffness * growth, least * size * size) - cell.stiffness
    change(cell, extra * start, extra, share_sum)
    cell.reach, cell.inverse_reach = size, 1 / size


def run(
    Rows X,
    const int32_t[::1] labels,
    const double[::1] weights,
    const Py_ssize_t[::1] order,
    int positive,
    settings,
    double[:, ::1] state,
    double[::1] totals,
    const double[::1] start,
    const Py_ssize_t[::1] centred,
    const double[::1] centres,
    const int32_t[::1] slots,
):
    """Take a step on each row in `order`. Returns the margin that each had before its step.

    The columns `centred` have `centres` taken off; `slots` gives each column's place among them, or -1.
    """
    cdef Walk walk = Walk(&order[0], order.shape[0], &labels[0], pointer(weights), positive)
    cdef int loss = settings.loss.code
    cdef double eta0 = RATE * settings.eta0, l1 = settings.l1, l2 = settings.l2
    cdef bint has_intercept = settings.fit_intercept
    cdef Py_ssize_t turn, k, count, d = X.n_columns, n_centred = centred.shape[0]
    cdef double[:, ::1] scratch = np.empty((d + 2, 3))
    cdef Entry* entries = <Entry*> &scratch[0, 0]
    cdef Cell* cells = <Cell*> &state[0, 0]
    cdef Cell* cell
    cdef const int32_t* slot_of = &slots[0] if n_centred else NULL
    cdef const double* origin = pointer(start)
    cdef Totals now = (<Totals*> &totals[0])[0]
    cdef double x, score, curvature, norm, rate, ridge, lasso, least, pull, push, extra, share, unused
    cdef Visit at
    result = np.empty(walk.length)
    cdef double[::1] margins = result
    with nogil:
        for turn in range(walk.length):
            at = visit(X, &walk, turn)
            if d > CACHED_COLUMNS:
                prefetch_weights(X, coming_row(X, &walk, turn), <double*> cells, 6)
                prefetch_weights(X, coming_row(X, &walk, turn), <double*> cells + 5, 6)
            for k in range(n_centred):
                entries[k].cell, entries[k].x = cells + centred[k], -centres[k]
            count = gather(X, at.row, cells, slot_of, entries, n_centred)
            entries[count].cell, entries[count].x = cells + d, 1

            now.steps += 1
            now.time += at.weight
            least = FIRST_SLOPE * now.time / now.steps / eta0
            score, curvature, norm = 0, 0, 0
            ridge, lasso = now.time * l2, now.time * l1
            for k in range(count + has_intercept):
                cell, x = entries[k].cell, entries[k].x
                if k == count:
                    ridge, lasso = 0, 0
                if fabs(x) > cell.reach or cell.reach == 0:
                    widen_reach(cell, fabs(x), 0 if origin == NULL else origin[cell - cells], least, now.share_sum)
                rate = 1 / (cell.stiffness + ridge)
                entries[k].w = shrink(cell.pull, lasso) * rate
                score += entries[k].w * x
                curvature += rate * x * x
                norm += (x * cell.inverse_reach) * (x * cell.inverse_reach)
            now.norms += norm

            # The slope where the step ends, not where it starts: so it cannot overshoot.
            pull = at.sign * at.weight * dual_step(loss, 0, at.sign * score, at.weight * curvature, &unused)
            if pull != 0:
                push = pull * sqrt(now.norms / now.steps) / eta0
                for k in range(count + has_intercept):
                    cell, x = entries[k].cell, entries[k].x
                    extra = push * x * cell.reach
                    extra = sqrt(cell.stiffness * cell.stiffness + extra * extra) - cell.stiffness
                    change(cell, pull * x + extra * entries[k].w, extra, now.share_sum)
            share = now.steps * now.steps  # the early steps fade from the average
            now.share_sum += share
            now.time_sum += share * now.time
            margins[turn] = at.sign * score
    (<Totals*> &totals[0])[0] = now
    return result


def model(const double[:, ::1] state, const double[::1] totals, settings):
    """The weights, averaged or as they stand, with the intercept of the centred columns last."""
    cdef Py_ssize_t j, d = state.shape[0] - 1
    result = np.empty(d + 1)
    cdef double[::1] w = result
    cdef const Cell* cells = <const Cell*> &state[0, 0]
    cdef const Totals* now = <const Totals*> &totals[0]
    cdef double lagged = settings.average, l1 = settings.l1, l2 = settings.l2, pull, stiffness
    cdef double shares = now.share_sum if lagged else 1, time = now.time_sum if lagged else now.time
    with nogil:
        for j in range(d + 1):
            if j == d:
                time = 0
            pull = shares * cells[j].pull - lagged * cells[j].pull_lag
            stiffness = shares * cells[j].stiffness - lagged * cells[j].stiffness_lag
            w[j] = 0 if cells[j].reach == 0 else shrink(pull, time * l1) / (stiffness + time * l2)
    return result
