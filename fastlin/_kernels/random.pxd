# A small seeded generator (SplitMix64), so that kernels draw the same numbers on every platform.
from libc.stdint cimport uint64_t


cdef inline uint64_t next_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline double next_uniform(uint64_t* state) noexcept nogil:
    """In [0, 1)."""
    return <long long> (next_bits(state) >> 11) * (1.0 / 9007199254740992.0)


cdef inline Py_ssize_t next_below(uint64_t* state, Py_ssize_t bound) noexcept nogil:
    return <Py_ssize_t> (next_uniform(state) * bound)


cdef inline void shuffle_runs(Py_ssize_t* order, Py_ssize_t size, Py_ssize_t run, uint64_t* state) noexcept nogil:
    cdef Py_ssize_t i, j, k
    for i in range(size // run - 1, 0, -1):
        j = next_below(state, i + 1)
        for k in range(run):
            order[i * run + k], order[j * run + k] = order[j * run + k], order[i * run + k]
