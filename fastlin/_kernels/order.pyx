"""A random order of rows that is computed piece by piece, so it needs no set-up and no memory for each row."""
from libc.stdint cimport uint64_t

import numpy as np

from fastlin._kernels.random cimport next_bits


def permuted(Py_ssize_t n_rows, int bits, uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """The images of start..stop under a seeded bijection of the `bits`-bit numbers, without those past the rows."""
    result = np.empty(stop - start, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t place, kept = 0
    cdef uint64_t x, mask = (<uint64_t> 1 << bits) - 1
    cdef uint64_t factors[4]
    cdef uint64_t shifts[4]
    cdef int stage, half = (bits + 1) // 2
    with nogil:
        for stage in range(4):
            factors[stage] = next_bits(&seed) | 1
            shifts[stage] = next_bits(&seed)
        for place in range(start, stop):
            x = place
            for stage in range(4):  # an odd factor carries bits upward and the xor downward; both can be undone
                x = (x * factors[stage] + shifts[stage]) & mask
                x ^= x >> half
            out[kept] = x
            kept += x < <uint64_t> n_rows
    return result[:kept]
