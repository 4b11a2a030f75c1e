# The losses of a margin m = y * score. A dual variable `a` is per unit of C * weight: at the optimum it is the slope.
from libc.math cimport fabs

from fastlin._kernels.elementary cimport exp_negative, log1p_unit, log_complement, log_normal


cdef enum:  # the `code` of each loss in solvers/losses.py
    LOGISTIC, HINGE, SQUARED_HINGE, SQUARED_ERROR


cdef inline double loss_value(int loss, double m) noexcept nogil:
    cdef double slack = 1 - m
    if loss == LOGISTIC:
        return log1p_unit(exp_negative(-fabs(m))) - (m if m < 0 else 0.0)
    if loss != SQUARED_ERROR:
        slack = slack if slack > 0 else 0.0
    return slack if loss == HINGE else slack * slack


cdef inline double loss_slope(int loss, double m) noexcept nogil:
    """Minus the derivative."""
    cdef double e
    if loss == LOGISTIC:
        e = exp_negative(-fabs(m))
        return (e if m > 0 else 1.0) / (1 + e)
    if loss == HINGE:
        return 1.0 if m < 1 else 0.0
    return 2 * (1 - m) if m < 1 or loss == SQUARED_ERROR else 0.0


cdef inline double loss_curvature(int loss, double slope) noexcept nogil:
    """The second derivative, at the margin that has this slope."""
    if loss == LOGISTIC:
        return slope * (1 - slope)
    if loss == HINGE:
        return 0.0
    return 2.0 if slope > 0 or loss == SQUARED_ERROR else 0.0


cdef inline double dual_value(int loss, double a) noexcept nogil:
    """Minus the conjugate: loss(m) is the maximum over a of dual_value(a) - a * m."""
    if loss == LOGISTIC:
        return -a * log_normal(a) - (1 - a) * log_complement(a)
    return a if loss == HINGE else a - a * a / 4


cdef inline double dual_step(int loss, double a, double m, double q, double* gap) noexcept nogil:
    """The b that maximises dual_value(b) - (b - a) * m - q / 2 * (b - a)^2, for q >= 0.

    From a = 0, with q = rate * |x|^2, it is the slope of an implicit gradient step.
    `gap` receives the row's share of the duality gap before the step; for the logistic loss, an estimate.
    """
    cdef double b
    if loss == LOGISTIC:
        return logistic_dual_step(a, m, q, gap)
    gap[0] = loss_value(loss, m) - dual_value(loss, a) + a * m
    if loss == HINGE:
        b = a + (1 - m) / (q if q > 1e-300 else 1e-300)
        b = b if b < 1 else 1.0
    else:
        b = a + (1 - m - a / 2) / (q + 0.5)
    return b if b > 0 or loss == SQUARED_ERROR else 0.0


cdef inline double logistic_dual_step(double a, double m, double q, double* gap) noexcept nogil:
    # The exact step is (p - a) / (1 + q h), with h the sigmoid's mean slope between the answer and p.
    # Its greatest slope between a and p gives a shorter step, which is repeated while the two could differ much.
    cdef double p, at_a, at_p, steepest, flattest, step
    cdef int attempt
    for attempt in range(8):
        p = loss_slope(LOGISTIC, m)
        at_a, at_p = a * (1 - a), p * (1 - p)
        flattest = min(at_a, at_p)
        steepest = 0.25 if (a - 0.5) * (p - 0.5) < 0 else max(at_a, at_p)
        if attempt == 0:
            gap[0] = (p - a) * (p - a) / (at_p + steepest + 1e-300)
        step = (p - a) / (1 + q * steepest)
        a, m = a + step, m + q * step
        if q * (steepest - flattest) <= 0.3 * (1 + q * steepest):
            break
    return a
