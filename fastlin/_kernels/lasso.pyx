"""Coordinate descent on a quadratic model plus an L1 penalty, where the model is a matrix."""
from fastlin._kernels.shrink cimport shrunk


def sweep_gram(
    const double[:, ::1] hessian, double[::1] gradient, double[::1] w, const double[::1] thresholds, int sweeps
):
    """Update `w` and the model's `gradient`. Returns at most the model's fall."""
    cdef Py_ssize_t j, k, size = w.shape[0]
    cdef double new, move, fall = 0
    cdef int _sweep
    with nogil:
        for _sweep in range(sweeps):
            for j in range(size):
                new = shrunk(w[j], gradient[j], hessian[j, j], thresholds[j])
                move, w[j] = new - w[j], new
                if move != 0:
                    fall += hessian[j, j] * move * move / 2
                    for k in range(size):
                        gradient[k] += move * hessian[j, k]
    return fall
