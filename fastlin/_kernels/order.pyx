"""A random order of rows that is computed piece by piece, so it needs no set-up and no memory for each row."""
from libc.stdint cimport uint64_t

import numpy as np

from fastlin._kernels.random cimport next_bits


cdef enum:
    RUNS_AT_ONCE = 128
    STAGES = 4


def permuted(Py_ssize_t n_rows, Py_ssize_t run, int bits, uint64_t seed, Py_ssize_t start, Py_ssize_t stop):
    """The rows of the runs that a seeded bijection of the `bits`-bit numbers puts at places start..stop.

    A run is `run` neighbouring rows. Runs take turns to give a row, and rows past the end are left out.
    """
    result = np.empty((stop - start) * run + 1, np.intp)
    cdef Py_ssize_t[::1] out = result
    cdef Py_ssize_t held, offset, k, kept = 0
    cdef Py_ssize_t firsts[RUNS_AT_ONCE]
    cdef uint64_t x, mask = (<uint64_t> 1 << bits) - 1
    cdef uint64_t factors[STAGES]
    cdef uint64_t shifts[STAGES]
    cdef int stage, half = (bits + 1) // 2
    with nogil:
        for stage in range(STAGES):
            factors[stage] = next_bits(&seed) | 1
            shifts[stage] = next_bits(&seed)
        while start < stop:
            held = 0
            while start < stop and held < RUNS_AT_ONCE:
                x = start
                for stage in range(STAGES):  # an odd factor carries bits upward and the xor downward; both invert
                    x = (x * factors[stage] + shifts[stage]) & mask
                    x ^= x >> half
                firsts[held] = x * run
                held += firsts[held] < n_rows
                start += 1
            for offset in range(run):
                for k in range(held):
                    out[kept] = firsts[k] + offset
                    kept += firsts[k] + offset < n_rows
    return result[:kept]
