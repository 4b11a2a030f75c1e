from libc.math cimport copysign, fabs


cdef inline double shrink(double z, double threshold) noexcept nogil:
    """z moved towards 0 by the threshold, and no further."""
    return copysign(max(fabs(z), threshold) - threshold, z)
