"""Checks of what the user passed, each in one pass."""
from libc.math cimport fabs, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

import numpy as np

from fastlin._kernels.rows cimport Row, Rows, column, index_at, index_size, is_dense, row_at, squared_norm, value
from fastlin._kernels.tiles cimport fetch_row

from fastlin._kernels.rows import by_storage

ctypedef fused Label:
    uint8_t
    int32_t
    int64_t
    double


cdef enum:
    CLEAN, BAD_POINTERS, BAD_COLUMNS, REPEATED

FAULTS = (None, "pointers", "columns", "repeated")


cdef inline bint has_repeats(Rows X, Row row, uint8_t* seen) noexcept nogil:
    """`seen` has a bit for each column; it starts and ends clear."""
    cdef Py_ssize_t k, j
    cdef int repeats = 0
    for k in range(row.length):
        j = column(X, row, k)
        repeats |= seen[j >> 3] & (1 << (j & 7))
        seen[j >> 3] |= 1 << (j & 7)
    for k in range(row.length):
        seen[column(X, row, k) >> 3] = 0
    return repeats != 0


cdef inline bint is_increasing(Rows X, Row row) noexcept nogil:
    cdef Py_ssize_t k
    cdef int falls = 0
    for k in range(1, row.length):
        falls |= column(X, row, k) <= column(X, row, k - 1)
    return falls == 0


cdef inline bint is_in_range(Rows X, Row row, bint increasing) noexcept nogil:
    cdef Py_ssize_t k
    cdef int outside = 0
    if increasing:
        return row.length == 0 or (column(X, row, 0) >= 0 and column(X, row, row.length - 1) < X.n_columns)
    for k in range(row.length):
        outside |= <size_t> column(X, row, k) >= <size_t> X.n_columns
    return outside == 0


cdef inline bint is_sound(Rows X, Py_ssize_t stored) noexcept nogil:
    """Whether every pointer and index is in range, by two flat loops that vectorise."""
    cdef Py_ssize_t i, first = index_at(X, X.start_data, 0), stop = index_at(X, X.start_data, X.n_rows)
    cdef int wrong = first < 0 or stop > stored
    cdef uint32_t limit = min(X.n_columns, 0x7FFFFFFF)
    for i in range(X.n_rows):
        wrong |= index_at(X, X.start_data, i) > index_at(X, X.start_data, i + 1)
    if wrong:
        return False
    for i in range(first, stop):
        if index_size(X) == 4:
            wrong |= <uint32_t> index_at(X, X.column_data, i) >= limit
        else:
            wrong |= <size_t> index_at(X, X.column_data, i) >= <size_t> X.n_columns
    return not wrong


@by_storage
def inspect_csr(Rows X, Py_ssize_t stored, bint for_fit):
    """(fault, its row, whether every value is 1). It reads nothing out of range, whatever the indices hold.

    Only a fit minds repeated entries and gains from values of 1, so only then are they looked for.
    """
    cdef Py_ssize_t i = 0, k
    cdef int fault = CLEAN
    cdef bint increasing, unit = for_fit
    cdef long long others
    cdef Row row
    cdef uint8_t[::1] seen
    if for_fit:
        seen = np.zeros(X.n_columns // 8 + 1, np.uint8)
    with nogil:
        for i in range(X.n_rows if for_fit or not is_sound(X, stored) else 0):
            if not 0 <= index_at(X, X.start_data, i) <= index_at(X, X.start_data, i + 1) <= stored:
                fault = BAD_POINTERS
                break
            row = row_at(X, i)
            increasing = is_increasing(X, row)
            if not is_in_range(X, row, increasing):
                fault = BAD_COLUMNS
                break
            if for_fit and not increasing and has_repeats(X, row, &seen[0]):
                fault = REPEATED
            if unit:
                others, row.step = 0, 1
                for k in range(row.length):
                    others |= value(X, row, k) != 1
                unit = others == 0
    return FAULTS[fault], i, unit


def first_not_finite(Rows X):
    """(row, column, value) of the first NaN or infinity, or None."""
    cdef Py_ssize_t i, k
    cdef Row row
    with nogil:
        for i in range(X.n_rows):
            row = row_at(X, i)
            if isfinite(squared_norm(X, row)):
                continue
            for k in range(row.length):
                if not isfinite(value(X, row, k)):
                    with gil:
                        return i, column(X, row, k), value(X, row, k)


@by_storage
def squared_norms(Rows X):
    result = np.empty(X.n_rows)
    cdef double[::1] out = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.n_rows):
            out[i] = squared_norm(X, fetch_row(X, i))
    return result


@by_storage
def largest_values(Rows X):
    """The greatest magnitude in each column."""
    result = np.zeros(X.n_columns)
    cdef double[::1] out = result
    cdef Py_ssize_t i, k
    cdef Row row
    with nogil:
        for i in range(X.n_rows):
            row = fetch_row(X, i)
            for k in range(row.length):
                out[column(X, row, k)] = max(out[column(X, row, k)], fabs(value(X, row, k)))
    return result


def count_columns(Rows X, Py_ssize_t[::1] counts):
    """counts += the stored values of each column"""
    cdef Py_ssize_t i, k
    cdef Row row
    with nogil:
        if is_dense(X):
            for k in range(X.n_columns):
                counts[k] += X.n_rows
        else:
            for i in range(X.n_rows):
                row = fetch_row(X, i)
                for k in range(row.length):
                    counts[column(X, row, k)] += 1


def code_labels(const Label[::1] y, Label lowest, int32_t[::1] codes, Py_ssize_t[:, ::1] counts):
    """codes = y - lowest, which the caller knows to be in range. False if a label is not a whole number.

    The four rows of `counts` take turns, so that a run of equal labels does not wait on one counter.
    """
    cdef Py_ssize_t i
    cdef int32_t code
    cdef bint whole = True
    with nogil:
        for i in range(y.shape[0]):
            codes[i] = code = <int32_t> (y[i] - lowest)
            counts[i & 3, code] += 1
            if Label is double:
                whole &= lowest + code == y[i]
    return whole
