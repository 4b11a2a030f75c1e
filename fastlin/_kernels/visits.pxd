# A walk through rows in a given order, which requests what each row needs before its turn comes.
from libc.math cimport copysign
from libc.stdint cimport int32_t

from fastlin._kernels.rows cimport Row, Rows, prefetch, prefetch_row, prefetch_start, row_at


cdef struct Walk:
    const Py_ssize_t* order
    Py_ssize_t length
    const int32_t* labels
    const double* weights  # NULL: all 1
    int32_t positive  # the class that stands against the rest


cdef struct Visit:
    Row row
    double sign
    double weight


cdef inline Visit visit(Rows X, const Walk* walk, Py_ssize_t turn) noexcept nogil:
    cdef Py_ssize_t i
    cdef Visit at
    if turn + 24 < walk.length:
        i = walk.order[turn + 24]
        prefetch_start(X, i)
        prefetch(walk.labels + i)
        if walk.weights != NULL:
            prefetch(walk.weights + i)
        prefetch_row(X, row_at(X, walk.order[turn + 12]))
    i = walk.order[turn]
    at.row = row_at(X, i)
    at.sign = copysign(1, -(walk.labels[i] ^ walk.positive))  # a comparison would become a branch, taken at random
    at.weight = 1 if walk.weights == NULL else walk.weights[i]
    return at


cdef inline Row coming_row(Rows X, const Walk* walk, Py_ssize_t turn) noexcept nogil:
    """A row whose entries have arrived and whose weights have not."""
    return row_at(X, walk.order[min(turn + 2, walk.length - 1)])
