# The row primitives: the only compiled code that knows how a matrix is stored.
from libc.stdint cimport int32_t, int64_t


cdef extern from "builtins.h" nogil:
    ctypedef double Lanes "fl_lanes"  # LANES doubles, with elementwise arithmetic
    enum:
        LANES "FL_LANES"
    Lanes widen "fl_widen"(const void* values)
    Lanes zeros "fl_zeros"()
    double total "fl_total"(Lanes lanes)
    void prefetch "fl_prefetch"(const void* address)
    bint cpu_has_avx2 "fl_has_avx2"()


cdef class Matrix:
    cdef readonly object values, columns, starts, picks
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef readonly bint sparse, unit
    cdef const char* value_data
    cdef const char* column_data
    cdef const char* start_data
    cdef const Py_ssize_t* pick_data
    cdef Py_ssize_t row_step, value_step  # in values; a value_step of 0 reads the same 1 for every entry


cdef class Dense32(Matrix):
    pass

cdef class Dense64(Matrix):
    pass

cdef class Csr32(Matrix):
    pass

cdef class Csr64(Matrix):
    pass

cdef class LongCsr32(Matrix):
    pass

cdef class LongCsr64(Matrix):
    pass


ctypedef fused Rows:
    Dense32
    Dense64
    Csr32
    Csr64
    LongCsr32
    LongCsr64


cdef struct Row:
    const char* values
    const char* columns
    Py_ssize_t length
    Py_ssize_t step


cdef inline bint is_dense(Rows X) noexcept nogil:
    return Rows is Dense32 or Rows is Dense64


cdef inline Py_ssize_t value_size(Rows X) noexcept nogil:
    return 4 if Rows is Dense32 or Rows is Csr32 or Rows is LongCsr32 else 8


cdef inline Py_ssize_t index_size(Rows X) noexcept nogil:
    return 8 if Rows is LongCsr32 or Rows is LongCsr64 else 4


cdef inline Py_ssize_t index_at(Rows X, const char* indices, Py_ssize_t k) noexcept nogil:
    if index_size(X) == 8:
        return (<const int64_t*> indices)[k]
    return (<const int32_t*> indices)[k]


cdef inline Row row_at(Rows X, Py_ssize_t i) noexcept nogil:
    cdef Row row
    cdef Py_ssize_t first
    if X.pick_data != NULL:
        i = X.pick_data[i]
    row.step = X.value_step
    if is_dense(X):
        row.values, row.columns, row.length = X.value_data + i * X.row_step * value_size(X), NULL, X.n_columns
    else:
        first = index_at(X, X.start_data, i)
        row.values = X.value_data + first * row.step * value_size(X)
        row.columns = X.column_data + first * index_size(X)
        row.length = index_at(X, X.start_data, i + 1) - first
    return row


cdef inline double value(Rows X, Row row, Py_ssize_t k) noexcept nogil:
    """The row's k-th stored value."""
    if value_size(X) == 4:
        return (<const float*> row.values)[k * row.step]
    return (<const double*> row.values)[k * row.step]


cdef inline Py_ssize_t column(Rows X, Row row, Py_ssize_t k) noexcept nogil:
    """The column of the row's k-th stored value."""
    return k if is_dense(X) else index_at(X, row.columns, k)


cdef inline bint is_packed(Rows X, Row row) noexcept nogil:
    """Whether the row is a plain array, which vector loads can read."""
    return is_dense(X) and row.step == 1


cdef inline Lanes lanes_at(Rows X, Row row, Py_ssize_t k) noexcept nogil:
    if value_size(X) == 4:
        return widen(<const float*> row.values + k)
    return load(<const double*> row.values + k)


cdef inline Lanes load(const double* address) noexcept nogil:
    return (<const Lanes*> address)[0]


cdef inline double dot(Rows X, Row row, const double* w) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef Lanes even = zeros(), odd = zeros()
    cdef double a = 0, b = 0, c = 0, d = 0
    if is_packed(X, row):
        while k + 2 * LANES <= row.length:
            even = even + lanes_at(X, row, k) * load(w + k)
            odd = odd + lanes_at(X, row, k + LANES) * load(w + k + LANES)
            k += 2 * LANES
        if k + LANES <= row.length:
            even = even + lanes_at(X, row, k) * load(w + k)
            k += LANES
        even = even + odd
        b = total(even)
    elif row.step == 0 and not is_dense(X):
        while k + 4 <= row.length:
            a, b = a + w[column(X, row, k)], b + w[column(X, row, k + 1)]
            c, d = c + w[column(X, row, k + 2)], d + w[column(X, row, k + 3)]
            k += 4
        b += c + d
    else:
        if not is_dense(X):
            row.step = 1  # known, so that no value's address needs a product
        while k + 4 <= row.length:
            a += value(X, row, k) * w[column(X, row, k)]
            b += value(X, row, k + 1) * w[column(X, row, k + 1)]
            c += value(X, row, k + 2) * w[column(X, row, k + 2)]
            d += value(X, row, k + 3) * w[column(X, row, k + 3)]
            k += 4
        b += c + d
    while k < row.length:
        a += value(X, row, k) * w[column(X, row, k)]
        k += 1
    return a + b


cdef inline void add_scaled(Rows X, Row row, double scale, double* w) noexcept nogil:
    """w += scale * row"""
    cdef Py_ssize_t k = 0
    if is_packed(X, row):
        while k + LANES <= row.length:
            (<Lanes*> (w + k))[0] = load(w + k) + lanes_at(X, row, k) * scale
            k += LANES
    elif row.step == 0 and not is_dense(X):
        while k + 4 <= row.length:
            w[column(X, row, k)] += scale
            w[column(X, row, k + 1)] += scale
            w[column(X, row, k + 2)] += scale
            w[column(X, row, k + 3)] += scale
            k += 4
    else:
        if not is_dense(X):
            row.step = 1
        while k + 4 <= row.length:
            w[column(X, row, k)] += scale * value(X, row, k)
            w[column(X, row, k + 1)] += scale * value(X, row, k + 1)
            w[column(X, row, k + 2)] += scale * value(X, row, k + 2)
            w[column(X, row, k + 3)] += scale * value(X, row, k + 3)
            k += 4
    while k < row.length:
        w[column(X, row, k)] += scale * value(X, row, k)
        k += 1


cdef inline double squared_norm(Rows X, Row row) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef Lanes even = zeros(), odd = zeros(), x, y
    cdef double rest = 0
    if row.step == 0 and not is_dense(X):
        return row.length
    while row.step == 1 and k + 2 * LANES <= row.length:
        x, y = lanes_at(X, row, k), lanes_at(X, row, k + LANES)
        even, odd = even + x * x, odd + y * y
        k += 2 * LANES
    while k < row.length:
        rest += value(X, row, k) * value(X, row, k)
        k += 1
    even = even + odd
    return rest + total(even)


cdef inline void prefetch_start(Rows X, Py_ssize_t i) noexcept nogil:
    """Fetch what `row_at` will read. Call it further ahead than `prefetch_row`."""
    if not is_dense(X):
        prefetch(X.start_data + (i if X.pick_data == NULL else X.pick_data[i]) * index_size(X))


cdef inline void prefetch_bytes(const char* first, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at = 0
    size = min(size, 1024)  # by then the processor has seen the stream and follows it itself
    while at < size:
        prefetch(first + at)
        at += 64
    prefetch(first + size - 1)


cdef inline void prefetch_row(Rows X, Row row) noexcept nogil:
    if row.step == 1:
        prefetch_bytes(row.values, row.length * value_size(X))
    if not is_dense(X):
        prefetch_bytes(row.columns, row.length * index_size(X))


cdef inline void prefetch_weights(Rows X, Row row, const double* w, Py_ssize_t stride) noexcept nogil:
    """Fetch the weights that a sparse row will meet; a column has `stride` doubles."""
    cdef Py_ssize_t k
    if not is_dense(X):
        for k in range(row.length):
            prefetch(w + column(X, row, k) * stride)


cdef inline double* pointer(const double[::1] optional) noexcept nogil:
    """The data of a per-row array, or NULL for None."""
    return NULL if optional is None else <double*> &optional[0]
