# Row primitives for a tile: consecutive rows that stay in cache between one use and the next.
from fastlin._kernels.rows cimport (
    LANES, Lanes, Row, Rows, add_scaled, column, dot, is_dense, is_packed, lanes_at, load, prefetch,
    prefetch_row, prefetch_start, row_at, total, value, value_size, zeros,
)


cdef enum:
    MAX_TILE = 1024
    TILE_BYTES = 8192  # of short dense rows


cdef inline bint is_by_column(Rows X) noexcept nogil:
    """Whether a tile is best walked a column at a time."""
    return is_dense(X) and X.row_step == 1 and X.value_step != 1 and X.pick_data == NULL


cdef inline Py_ssize_t tile_rows(Rows X) noexcept nogil:
    cdef Py_ssize_t row_bytes = X.n_columns * value_size(X) + 1
    if is_by_column(X):
        return min(max(262144 // row_bytes // 64 * 64, 128), <Py_ssize_t> MAX_TILE)
    return min(max(TILE_BYTES // row_bytes // 4 * 4, 4), 128) if is_dense(X) else 64


cdef inline Row column_at(Rows X, Py_ssize_t j, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    return Row(X.value_data + (j * X.value_step + start) * value_size(X), NULL, count, 1)


cdef inline Row fetch_row(Rows X, Py_ssize_t i) noexcept nogil:
    """`row_at`, for a walk in order: picked rows lie apart, so later ones are requested now."""
    if X.pick_data != NULL and i + 16 < X.n_rows:
        prefetch_start(X, i + 16)
        prefetch_row(X, row_at(X, i + 8))
    return row_at(X, i)


cdef inline void dot_four(Rows X, Row* rows, const double* w, double* out, bint in_stream) noexcept nogil:
    """Rows `in_stream` follow each other in memory. Each load then requests as much of the next tile."""
    cdef const char* ahead = rows[0].values + max(4 * rows[0].length * value_size(X), <Py_ssize_t> TILE_BYTES) + 2048
    cdef Lanes a = zeros(), b = zeros(), c = zeros(), d = zeros(), weights
    cdef Py_ssize_t k = 0, r
    while k + LANES <= rows[0].length:
        if in_stream:
            prefetch(ahead + 4 * k * value_size(X))
            if 4 * LANES * value_size(X) > 64:
                prefetch(ahead + 4 * k * value_size(X) + 64)
        weights = load(w + k)
        a, b = a + lanes_at(X, rows[0], k) * weights, b + lanes_at(X, rows[1], k) * weights
        c, d = c + lanes_at(X, rows[2], k) * weights, d + lanes_at(X, rows[3], k) * weights
        k += LANES
    cdef double sums[4]
    sums[0], sums[1], sums[2], sums[3] = total(a), total(b), total(c), total(d)
    while k < rows[0].length:
        for r in range(4):
            sums[r] += value(X, rows[r], k) * w[k]
        k += 1
    for r in range(4):
        out[r] = sums[r]


cdef inline void add_four(Rows X, Row* rows, const double* scales, double* w) noexcept nogil:
    cdef Row p = rows[0], q = rows[1], r = rows[2], s = rows[3]
    cdef double a = scales[0], b = scales[1], c = scales[2], d = scales[3]
    cdef Py_ssize_t k = 0
    while k + LANES <= p.length:
        (<Lanes*> (w + k))[0] = (
            load(w + k) + lanes_at(X, p, k) * a + lanes_at(X, q, k) * b + lanes_at(X, r, k) * c + lanes_at(X, s, k) * d
        )
        k += LANES
    while k < p.length:
        w[k] = w[k] + value(X, p, k) * a + value(X, q, k) * b + value(X, r, k) * c + value(X, s, k) * d
        k += 1


cdef inline Row line_at(Rows X, bint by_column, Py_ssize_t line, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    return column_at(X, line, start, count) if by_column else row_at(X, start + line)


cdef inline void dot_lines(
    Rows X, bint by_column, Py_ssize_t start, Py_ssize_t count, const double* w, double* out
) noexcept nogil:
    """out += each row (or column) of the tile, dotted with w"""
    cdef Row four[4]
    cdef double sums[4]
    cdef Py_ssize_t line = 0, lines = X.n_columns if by_column else count, r
    while is_dense(X) and (by_column or X.value_step == 1) and line + 4 <= lines:
        for r in range(4):
            four[r] = column_at(X, line + r, start, count) if by_column else fetch_row(X, start + line + r)
        if by_column or X.pick_data != NULL or X.row_step != X.n_columns:
            dot_four(X, four, w, sums, False)
        else:
            dot_four(X, four, w, sums, True)
        for r in range(4):
            out[line + r] += sums[r]
        line += 4
    while line < lines:
        out[line] += dot(X, column_at(X, line, start, count) if by_column else fetch_row(X, start + line), w)
        line += 1


cdef inline void add_lines(
    Rows X, bint by_column, Py_ssize_t start, Py_ssize_t count, const double* scales, double* out
) noexcept nogil:
    """out += each row (or column) of the tile, times its scale"""
    cdef Row waiting[4]
    cdef double factors[4]
    cdef Py_ssize_t line, held = 0
    for line in range(X.n_columns if by_column else count):
        if scales[line] == 0 and not by_column:  # a column is always read: a NaN in it must reach the scores
            continue
        waiting[held], factors[held] = line_at(X, by_column, line, start, count), scales[line]
        if not is_packed(X, waiting[held]):
            add_scaled(X, waiting[held], factors[held], out)
        elif held == 3:
            add_four(X, waiting, factors, out)
            held = 0
        else:
            held += 1
    for line in range(held):
        add_scaled(X, waiting[line], factors[line], out)


cdef inline void add_dots(Rows X, Py_ssize_t start, Py_ssize_t count, const double* w, double* out) noexcept nogil:
    """out += tile @ w"""
    if is_by_column(X):
        add_lines(X, True, start, count, w, out)
    else:
        dot_lines(X, False, start, count, w, out)


cdef inline void add_rows(Rows X, Py_ssize_t start, Py_ssize_t count, const double* scales, double* out) noexcept nogil:
    """out += scales @ tile"""
    if is_by_column(X):
        dot_lines(X, True, start, count, scales, out)
    else:
        add_lines(X, False, start, count, scales, out)


cdef inline void add_spreads(
    Rows X, Py_ssize_t start, Py_ssize_t count, const double* centre, const double* metric, double* out
) noexcept nogil:
    """out += sum over stored values of metric * (x - centre)^2, for each row"""
    cdef Row row
    cdef Lanes sums, apart
    cdef Py_ssize_t r, k, j
    cdef double rest, x
    if is_by_column(X):
        for j in range(X.n_columns):
            row = column_at(X, j, start, count)
            for r in range(count):
                x = value(X, row, r) - centre[j]
                out[r] += x * x * metric[j]
        return
    for r in range(count):
        row, sums, rest, k = row_at(X, start + r), zeros(), 0, 0
        while is_packed(X, row) and k + LANES <= row.length:
            apart = lanes_at(X, row, k) - load(centre + k)
            sums = sums + apart * apart * load(metric + k)
            k += LANES
        while k < row.length:
            x = value(X, row, k) - centre[column(X, row, k)]
            rest += x * x * metric[column(X, row, k)]
            k += 1
        out[r] += rest + total(sums)


cdef inline double sum_of(const double* values, Py_ssize_t count) noexcept nogil:
    cdef Lanes sums = zeros()
    cdef double rest = 0
    cdef Py_ssize_t k = 0
    while k + LANES <= count:
        sums = sums + load(values + k)
        k += LANES
    while k < count:
        rest += values[k]
        k += 1
    return rest + total(sums)


cdef inline void fill(double* values, Py_ssize_t count, double constant, const double* instead) noexcept nogil:
    """Copy `instead`, or repeat `constant` where that is NULL."""
    cdef Py_ssize_t k
    for k in range(count):
        values[k] = constant if instead == NULL else instead[k]
