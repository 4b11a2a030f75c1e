"""Decimal text to the nearest float64. The text must end in a line end, with 8 readable bytes after it."""
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy


cdef extern from "words.h" nogil:
    uint64_t load_word "fl_load_word"(const uint8_t* text)
    int leading_zeros "fl_leading_zeros"(uint64_t word)
    int trailing_zeros "fl_trailing_zeros"(uint64_t word)
    uint64_t high_product "fl_high_product"(uint64_t a, uint64_t b)


cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow_error) except? -1.0


cdef enum:
    LOWEST_POWER = -326  # below it, even 19 digits make a subnormal number
    HIGHEST_POWER = 308
    WORD_DIGITS = 19  # so many digits always fit in 64 bits
    EXACT_DIGITS = 15  # and so many in a float64
    EXACT_POWER = 22  # the last power of ten that a float64 holds


cdef struct WidePower:  # high:low is the power's first 128 bits, and its first bit is worth 2^exponent
    uint64_t high
    uint64_t low
    int64_t exponent


cdef struct PowersOfTen:
    uint64_t whole[9]
    double exact[EXACT_POWER + 1]
    WidePower wide[HIGHEST_POWER - LOWEST_POWER + 1]


cdef inline void tabulate(PowersOfTen* tens) except *:
    cdef WidePower* wide
    cdef int power
    cdef object ten = 10, one = 1  # Python integers, which do not overflow
    for power in range(9):
        tens.whole[power] = ten ** power
    for power in range(EXACT_POWER + 1):
        tens.exact[power] = float(ten ** power)
    for power in range(<int> LOWEST_POWER, HIGHEST_POWER + 1):
        scaled = (ten ** power << 1280) if power >= 0 else (one << 1280) // ten ** -power
        first_bits = scaled >> (scaled.bit_length() - 128)
        wide = &tens.wide[power - LOWEST_POWER]
        wide.high, wide.low = divmod(first_bits, one << 64)
        wide.exponent = scaled.bit_length() - 1281


cdef inline bint is_digit(uint8_t character) noexcept nogil:
    return <uint8_t> (character - c"0") < 10


cdef inline uint64_t join_digits(uint64_t digits) noexcept nogil:
    """The number whose eight digits are these bytes: join neighbours into pairs, then fours, then all."""
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FFULL
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFFULL
    return (digits * 10000 + (digits >> 32)) & 0xFFFFFFFFULL


cdef inline const uint8_t* append_digits(const uint8_t* text, uint64_t* number, const PowersOfTen* tens) noexcept nogil:
    """Append a run of digits to `number`, modulo 2^64. Reading by words spares a branch on each digit."""
    cdef uint64_t digits, others
    cdef int count
    while True:
        digits = load_word(text) ^ 0x3030303030303030ULL
        others = (digits | (digits + 0x7676767676767676ULL)) & 0x8080808080808080ULL  # flags the bytes past 9
        if others:
            break
        number[0] = number[0] * 100000000 + join_digits(digits)
        text += 8
    count = trailing_zeros(others) >> 3
    number[0] = number[0] * tens.whole[count] + join_digits(digits << 8 << (56 - 8 * count))
    return text + count


cdef inline double wide_product(uint64_t digits, int64_t power, const PowersOfTen* tens) noexcept nogil:
    """digits × 10^power, rounded to nearest; -1 if that is not a normal number, or too near a tie to tell."""
    if digits == 0:
        return 0
    if power < LOWEST_POWER or power > HIGHEST_POWER:
        return -1
    cdef const WidePower* wide = &tens.wide[power - LOWEST_POWER]
    cdef int padding = leading_zeros(digits)
    digits <<= padding
    # The true product lies in [high:low, high:low + 2): the table and the dropped third word each lose under 1.
    cdef uint64_t carried = high_product(digits, wide.low)
    cdef uint64_t low = digits * wide.high + carried
    cdef uint64_t high = high_product(digits, wide.high) + (low < carried)
    cdef int spare = 10 + <int> (high >> 63)  # the bits of `high` beyond a float64's 53
    cdef uint64_t half = 1ULL << (spare - 1)
    cdef uint64_t rest = high & (2 * half - 1)
    if (low == 0 and rest == half) or (~low == 0 and rest == half - 1):
        return -1
    cdef int64_t biased_exponent = wide.exponent + spare - padding + 53 + 1023
    if biased_exponent < 1 or biased_exponent > 2046:
        return -1
    # The leading bit adds 1 to the exponent field, and so does a rounding that carries all the way.
    cdef uint64_t bits = (<uint64_t> (biased_exponent - 1) << 52) + (high >> spare) + (rest >= half)
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef inline double long_product(
    const uint8_t* text, int64_t n_digits, uint64_t digits, int64_t power, const PowersOfTen* tens
) noexcept nogil:
    """As `wide_product`, where `digits` may have overflowed: the first 19 that count bracket the number."""
    cdef int _
    cdef double below
    while n_digits > WORD_DIGITS and (text[0] == c"0" or text[0] == c"."):
        n_digits -= text[0] == c"0"
        text += 1
    if n_digits <= WORD_DIGITS:
        return wide_product(digits, power, tens)
    digits, power = 0, power + n_digits - WORD_DIGITS
    for _ in range(WORD_DIGITS):
        text += text[0] == c"."
        digits = digits * 10 + (text[0] - c"0")
        text += 1
    below = wide_product(digits, power, tens)
    return below if below == wide_product(digits + 1, power, tens) else -1


cdef inline double python_float(const uint8_t* text) noexcept with gil:
    """Exact in every case and, unlike strtod, deaf to the locale."""
    cdef char* end
    return PyOS_string_to_double(<const char*> text, &end, NULL)


cdef inline bint spells(const uint8_t* text, const char* word) noexcept nogil:
    while word[0] and (text[0] | 0x20) == word[0]:
        text, word = text + 1, word + 1
    return word[0] == 0


cdef inline const uint8_t* read_named_number(const uint8_t* text, double sign, double* value) noexcept nogil:
    if spells(text, "nan"):
        value[0] = NAN
        return text + 3
    if spells(text, "inf"):
        value[0] = sign * INFINITY
        return text + (8 if spells(text, "infinity") else 3)
    return NULL


cdef inline const uint8_t* read_number(const uint8_t* text, double* value, const PowersOfTen* tens) noexcept nogil:
    """Read what Python's float() would, bar underscores. Returns the end of the number, or NULL if there is none."""
    cdef double sign = 1 - 2 * (text[0] == c"-"), size
    text += (text[0] == c"-") | (text[0] == c"+")
    cdef const uint8_t* first = text
    cdef const uint8_t* fraction
    cdef uint64_t digits = 0
    cdef int64_t n_digits, power = 0, exponent = 0, exponent_sign
    while is_digit(text[0]):
        digits = digits * 10 + (text[0] - c"0")
        text += 1
    n_digits = text - first
    if text[0] == c".":
        fraction = text + 1
        text = append_digits(fraction, &digits, tens)
        power = fraction - text
        n_digits -= power
    if n_digits == 0:
        return read_named_number(first, sign, value)
    if (text[0] | 0x20) == c"e":
        exponent_sign = 1 - 2 * (text[1] == c"-")
        text += 1 + ((text[1] == c"-") | (text[1] == c"+"))
        if not is_digit(text[0]):
            return NULL
        while is_digit(text[0]):
            exponent = min(exponent * 10 + (text[0] - c"0"), 1LL << 40)  # more than any run of zeros can cancel
            text += 1
        power += exponent_sign * exponent

    if n_digits <= EXACT_DIGITS and -EXACT_POWER <= power <= EXACT_POWER:  # exact operands, so one rounding
        size = <double> <int64_t> digits
        size = size / tens.exact[-power] if power < 0 else size * tens.exact[power]
    else:
        if n_digits <= WORD_DIGITS:
            size = wide_product(digits, power, tens)
        else:
            size = long_product(first, n_digits, digits, power, tens)
        if size < 0:
            size = python_float(first)
    value[0] = sign * size
    return text
