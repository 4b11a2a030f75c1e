"""Per-row work of the augmented Lagrangian. A row's dual variable is clip(start + rate * (1 - margin), 0, limit)."""
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t

import numpy as np

from fastlin._kernels.losses cimport HINGE, dual_value, loss_value
from fastlin._kernels.tiles cimport MAX_TILE, sum_of


cdef inline double clipped(double raw, double limit) noexcept nogil:
    raw = raw if raw > 0 else 0.0
    return raw if raw < limit else limit


def along_line(
    const double[::1] margins,
    const double[::1] changes,
    const double[::1] starts,
    const double[::1] weights,
    double rate,
    double limit,
    double length,
):
    """At margins + length * changes: sum(weight * dual * change), and sum(weight * change^2) over the free rows."""
    cdef double pulls[MAX_TILE]
    cdef double bends[MAX_TILE]
    cdef double pull = 0, bend = 0, raw, dual, weighted
    cdef Py_ssize_t first = 0, count, r, i
    with nogil:
        while first < margins.shape[0]:
            count = min(<Py_ssize_t> MAX_TILE, margins.shape[0] - first)
            for r in range(count):
                i = first + r
                raw, weighted = starts[i] + rate * (1 - margins[i] - length * changes[i]), weights[i] * changes[i]
                dual = clipped(raw, limit)
                pulls[r], bends[r] = weighted * dual, weighted * (changes[i] if dual == raw else 0.0)
            pull, bend, first = pull + sum_of(pulls, count), bend + sum_of(bends, count), first + count
    return pull, bend


def settle(
    int loss,
    const double[::1] margins,
    const double[::1] starts,
    const double[::1] weights,
    const int32_t[::1] labels,
    const double[::1] before,
    double rate,
    double limit,
    double[:, ::1] out,
):
    """Fill `out` with the duals, their signed and weighted change since `before`, and the free rows' weights.

    Returns the weighted sums of the losses, of the rows' shares of the duality gap, and of (dual - start)^2.
    """
    cdef double losses[MAX_TILE]
    cdef double gaps[MAX_TILE]
    cdef double moves[MAX_TILE]
    cdef double total = 0, gap = 0, move = 0, raw, dual
    cdef Py_ssize_t first = 0, count, r, i
    with nogil:
        while first < margins.shape[0]:
            count = min(<Py_ssize_t> MAX_TILE, margins.shape[0] - first)
            for r in range(count):
                i = first + r
                raw = starts[i] + rate * (1 - margins[i])
                out[0, i] = dual = clipped(raw, limit)
                out[1, i] = (2 * labels[i] - 1) * weights[i] * (dual - before[i])
                out[2, i] = weights[i] * (1.0 if dual == raw else 0.0)
                if loss == HINGE:  # a constant lets the compiler vectorise this case
                    losses[r], gaps[r] = loss_value(HINGE, margins[i]), dual_value(HINGE, dual)
                else:
                    losses[r], gaps[r] = loss_value(loss, margins[i]), dual_value(loss, dual)
                gaps[r] = weights[i] * (losses[r] - gaps[r] + dual * margins[i])
                losses[r] *= weights[i]
                moves[r] = weights[i] * (dual - starts[i]) * (dual - starts[i])
            total, gap, move = total + sum_of(losses, count), gap + sum_of(gaps, count), move + sum_of(moves, count)
            first += count
    return total, gap, move


def near_margin(const double[::1] margins, const double[::1] errors, double reach):
    """Which margins are within reach * error of 1."""
    result = np.empty(margins.shape[0], bool)
    cdef uint8_t[::1] near = result.view(np.uint8)
    cdef Py_ssize_t i
    with nogil:
        for i in range(margins.shape[0]):
            near[i] = fabs(margins[i] - 1) < reach * errors[i]
    return result
