# Row primitives for a weight matrix that keeps each column's `width` class weights side by side.
from fastlin._kernels.rows cimport LANES, Dense64, Lanes, Row, Rows, column, is_dense, load, prefetch, value
from fastlin._kernels.tiles cimport add_four


cdef inline void add_multiple(double* target, const double* source, double scale, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c = 0
    while c + LANES <= width:
        (<Lanes*> (target + c))[0] = load(target + c) + load(source + c) * scale
        c += LANES
    while c < width:
        target[c] += source[c] * scale
        c += 1


cdef inline void prefetch_line(Rows X, Row row, Py_ssize_t k, const double* W, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t c = 0
    if k < row.length and not is_dense(X):
        W += column(X, row, k) * width
        while c < min(width, 64):
            prefetch(W + c)
            c += 8


cdef inline void add_product(Rows X, Row row, const double* W, Py_ssize_t width, double* out) noexcept nogil:
    """out += row @ W, four values at a time, so that fewer sums wait on `out`."""
    cdef Row lines[4]
    cdef double values[4]
    cdef Py_ssize_t k = 0, r
    while k + 4 <= row.length:
        for r in range(4):
            prefetch_line(X, row, k + r + 8, W, width)
            lines[r] = Row(<const char*> (W + column(X, row, k + r) * width), NULL, width, 1)
            values[r] = value(X, row, k + r)
        add_four(<Dense64> None, lines, values, out)
        k += 4
    for k in range(k, row.length):
        add_multiple(out, W + column(X, row, k) * width, value(X, row, k), width)


cdef inline void add_outer(
    Rows X, Row row, const double* scales, Py_ssize_t width, double* W, bint squared
) noexcept nogil:
    """W += outer(row, scales), or the same with the row's values squared"""
    cdef Py_ssize_t k
    cdef double x
    for k in range(row.length):
        x = value(X, row, k)
        prefetch_line(X, row, k + 6, W, width)
        add_multiple(W + column(X, row, k) * width, scales, x * x if squared else x, width)
