# A row primitive for rows met in random order, where waiting for memory costs more than the arithmetic.
from fastlin._kernels.rows cimport (
    Row, Rows, add_scaled, column, index_size, is_dense, prefetch, prefetch_bytes, prefetch_row, value, value_size,
)


cdef inline void add_scaled_ahead(Rows X, Row row, double scale, double* w, Row soon, Row later) noexcept nogil:
    """`add_scaled`, which meanwhile fetches `later` and the weights of `soon`. In one burst, most would be dropped."""
    cdef Py_ssize_t k = 0, at, shared = min(row.length, soon.length)
    if is_dense(X):
        prefetch_row(X, later)
        add_scaled(X, row, scale, w)
        return
    while k + 8 <= shared:
        if k < later.length:
            prefetch(later.values + k * later.step * value_size(X))
            prefetch(later.columns + k * index_size(X))
        for at in range(8):
            w[column(X, row, k + at)] += scale * value(X, row, k + at)
            prefetch(w + column(X, soon, k + at))
        k += 8
    if k <= later.length:
        prefetch_bytes(later.values + k * later.step * value_size(X), (later.length - k) * later.step * value_size(X))
        prefetch_bytes(later.columns + k * index_size(X), (later.length - k) * index_size(X))
    for at in range(k, min(soon.length, k + 32)):
        prefetch(w + column(X, soon, at))
    for at in range(k, row.length):
        w[column(X, row, at)] += scale * value(X, row, at)
