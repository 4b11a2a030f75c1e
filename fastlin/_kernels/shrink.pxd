from libc.math cimport copysign, fabs


cdef inline double shrink(double z, double threshold) noexcept nogil:
    """z moved towards 0 by the threshold, and no further."""
    return copysign(max(fabs(z), threshold) - threshold, z)


cdef inline double shrunk(double w, double slope, double curvature, double threshold) noexcept nogil:
    """The minimiser v of slope * (v - w) + curvature / 2 * (v - w)^2 + threshold * |v|."""
    if slope + threshold < curvature * w:
        return w - (slope + threshold) / curvature
    if slope - threshold > curvature * w:
        return w - (slope - threshold) / curvature
    return 0
