# exp and log as branch-free polynomials, so that loops over them vectorise. Both are good to a few ulps.
from libc.stdint cimport uint64_t


cdef union Word:
    double real
    uint64_t bits


cdef inline double exp_negative(double x) noexcept nogil:
    """exp(x) for x <= 0, and 0 below the normal range. x = k ln 2 + r, with a Taylor series in r."""
    cdef Word shifted, power
    cdef double safe = -708.0 if x < -708.0 else x
    shifted.real = safe * 1.4426950408889634 + 6755399441055744.0  # adding 1.5 * 2^52 rounds k into the low bits
    cdef double k = shifted.real - 6755399441055744.0
    cdef double r = (safe - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef double r2 = r * r, r4 = r2 * r2
    cdef double low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120))
    cdef double middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880))
    cdef double high = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800.0))
    power.bits = (shifted.bits + 1023) << 52
    cdef double result = (1 + (r + r2 * (low + r4 * (middle + r4 * high)))) * power.real
    return 0.0 if x < -708.0 else result


cdef inline double twice_atanh(double z) noexcept nogil:
    """ln((1 + z) / (1 - z)) for |z| <= 0.172."""
    cdef double s = z * z, s2 = s * s, s4 = s2 * s2
    cdef double low = (2.0 / 3 + s * (2.0 / 5)) + s2 * (2.0 / 7 + s * (2.0 / 9))
    cdef double high = (2.0 / 11 + s * (2.0 / 13)) + s2 * (2.0 / 15 + s * (2.0 / 17)) + s4 * (2.0 / 19)
    return 2 * z + z * s * (low + s4 * high)


cdef inline double log1p_unit(double x) noexcept nogil:
    """ln(1 + x) for 0 <= x <= 1."""
    cdef double halved = 1.0 if x > 0.41421356237309503 else 0.0
    return twice_atanh((x - halved) / (x + 2 + halved)) + halved * 0.6931471805599453


cdef inline double log_normal(double x) noexcept nogil:
    """ln(x) for a positive normal x. For 0 it is finite, so 0 ln 0 = 0."""
    cdef Word word, exponent
    word.real = x
    exponent.bits = (word.bits >> 52) | 0x4330000000000000ULL  # 2^52 + the biased exponent
    word.bits = (word.bits & 0x000FFFFFFFFFFFFFULL) | 0x3FF0000000000000ULL
    return log1p_unit(word.real - 1) + (exponent.real - 4503599627371519.0) * 0.6931471805599453


cdef inline double log_complement(double x) noexcept nogil:
    """ln(1 - x) for 0 <= x <= 1, without the rounding of 1 - x where x is small."""
    cdef double near = twice_atanh(x / (x - 2)), far = log_normal(1 - x)
    return near if x < 0.25 else far
