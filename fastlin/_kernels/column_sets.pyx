"""The set of columns that sparse rows use, as a bit for each column."""
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

ctypedef fused Index:
    int32_t
    int64_t


cdef inline Py_ssize_t count_bits(uint64_t word) noexcept nogil:
    word -= (word >> 1) & 0x5555555555555555ULL
    word = (word & 0x3333333333333333ULL) + ((word >> 2) & 0x3333333333333333ULL)
    return (((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0FULL) * 0x0101010101010101ULL) >> 56


cdef uint64_t[::1] bits_of(const Index[::1] columns, Py_ssize_t n_columns):
    cdef uint64_t[::1] words = np.zeros(n_columns // 64 + 1, np.uint64)
    cdef Py_ssize_t k
    with nogil:
        for k in range(columns.shape[0]):
            words[columns[k] >> 6] |= 1ULL << (columns[k] & 63)
    return words


def distinct(const Index[::1] columns, Py_ssize_t n_columns):
    """As `np.unique`."""
    cdef uint64_t[::1] words = bits_of(columns, n_columns)
    result = np.empty(min(columns.shape[0], n_columns) + 4, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t at, k, first, size = 0
    cdef uint64_t word
    with nogil:
        for at in range(words.shape[0]):
            word, first = words[at], size
            size += count_bits(word)
            while first < size:
                for k in range(4):  # a fixed number, which spares the processor a guess
                    out[first + k], word = 64 * at + count_bits(~word & (word - 1)), word & (word - 1)
                first += 4
    return result[:size]


def places(const Index[::1] columns, const int64_t[::1] used, Py_ssize_t n_columns, Index[::1] out):
    """As `np.searchsorted(used, columns)`."""
    cdef uint64_t[::1] words = bits_of(used, n_columns)
    cdef Index[::1] firsts = np.empty(words.shape[0], np.asarray(out).dtype)
    cdef Py_ssize_t k, at, size = 0
    with nogil:
        for at in range(words.shape[0]):
            firsts[at], size = <Index> size, size + count_bits(words[at])
        for k in range(columns.shape[0]):
            at = columns[k] >> 6
            out[k] = <Index> (firsts[at] + count_bits(words[at] & ((1ULL << (columns[k] & 63)) - 1)))
