cimport cython


@cython.final
cdef class Momentum:
    cdef double[:, :] coordinates
    cdef double[::1] followers, followers_before
    cdef const double[:] metric
    cdef double[:, ::1] before
    cdef float[:, ::1] moves
    cdef double coast_over(self, const Py_ssize_t* order, Py_ssize_t size) noexcept nogil

    cdef inline bint moved(self, Py_ssize_t i) noexcept nogil:
        return self.coordinates[i, 0] != self.before[i, 0]
