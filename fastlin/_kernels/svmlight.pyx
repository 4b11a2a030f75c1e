"""Whole lines of svmlight text to the pieces of a CSR matrix, without the GIL."""
cimport cython
from libc.math cimport isinf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from fastlin._kernels.decimals cimport PowersOfTen, append_digits, is_digit, read_number, spells, tabulate

ctypedef fused Value:
    float
    double

cpdef enum Fault:
    NONE
    LABEL
    ENTRY
    INDEX
    REPEAT
    OVERFLOW
    MEMORY

cdef enum:
    WORD = 8
    SHORT_ROW = 48  # up to here, insertion beats a radix sort

PADDING = WORD  # bytes that must follow the last line, because digits are read a word at a time

cdef PowersOfTen TENS
tabulate(&TENS)


cdef inline bint is_blank(uint8_t character) noexcept nogil:
    return character == c" " or character == c"\t"


cdef inline bint ends_line(uint8_t character) noexcept nogil:
    return character == c"\n" or character == c"\r"


cdef inline bint ends_row(uint8_t character) noexcept nogil:
    return ends_line(character) or character == c"#"


cdef inline bint ends_field(uint8_t character) noexcept nogil:
    return is_blank(character) or ends_row(character)


cdef inline const uint8_t* skip_blanks(const uint8_t* text) noexcept nogil:
    while is_blank(text[0]):
        text += 1
    return text


cdef inline const uint8_t* skip_query_id(const uint8_t* text) noexcept nogil:
    if not (spells(text, "qid") and text[3] == c":" and is_digit(text[4])):
        return text
    cdef const uint8_t* end = text + 5
    while is_digit(end[0]):
        end += 1
    return skip_blanks(end) if ends_field(end[0]) else text


cdef uint64_t long_index(const uint8_t* text) noexcept nogil:
    """An index of so many digits that it may have overflowed, capped past any limit."""
    cdef uint64_t index = 0
    while is_digit(text[0]):
        index = min(index * 10 + (text[0] - c"0"), 1ULL << 40)
        text += 1
    return index


cdef void insertion_sort(int32_t* columns, Value* values, Py_ssize_t length) noexcept nogil:
    cdef Py_ssize_t taken, place
    cdef int32_t column
    cdef Value value
    for taken in range(1, length):
        column, value, place = columns[taken], values[taken], taken
        while place > 0 and columns[place - 1] > column:
            columns[place], values[place] = columns[place - 1], values[place - 1]
            place -= 1
        columns[place], values[place] = column, value


cdef bint radix_sort(int32_t* columns, Value* values, Py_ssize_t length) noexcept nogil:
    """Sort by columns of -1 and up. Returns False if there is no memory for it."""
    cdef void* spare = malloc(length * (sizeof(Value) + sizeof(int32_t)))
    if spare == NULL:
        return False
    cdef Value* next_values = <Value*> spare
    cdef int32_t* next_columns = <int32_t*> (next_values + length)
    cdef Py_ssize_t places[256]
    cdef Py_ssize_t entry, total
    cdef int shift, bucket
    for shift in range(0, 32, 8):  # an even number of passes ends in the caller's arrays
        memset(places, 0, sizeof(places))
        for entry in range(length):
            places[(<uint32_t> columns[entry] + 1) >> shift & 255] += 1
        total = 0
        for bucket in range(256):
            places[bucket], total = total, total + places[bucket]
        for entry in range(length):
            bucket = (<uint32_t> columns[entry] + 1) >> shift & 255
            next_columns[places[bucket]], next_values[places[bucket]] = columns[entry], values[entry]
            places[bucket] += 1
        columns, next_columns = next_columns, columns
        values, next_values = next_values, values
    free(spare)
    return True


@cython.final
cdef class Piece:
    """The lines in text[start:stop], which are counted at once and parsed by `parse`."""

    cdef const uint8_t[::1] text
    cdef Py_ssize_t start, stop
    cdef int64_t first_allowed, last_allowed, base
    cdef readonly Py_ssize_t n_lines, most_rows, most_entries, n_rows, n_entries
    cdef readonly int64_t lowest_index, highest_index, repeated_index
    cdef readonly Py_ssize_t highest_line, fault_line, fault_offset  # lines count from 0 at `start`
    cdef readonly Fault fault

    def __init__(self, const uint8_t[::1] text, Py_ssize_t start, Py_ssize_t stop):
        if not (0 <= start < stop <= text.shape[0] - WORD and ends_line(text[stop - 1])):
            raise ValueError("a piece must end with a line end, and padding must follow it")
        self.text, self.start, self.stop = text, start, stop
        with nogil:
            self.count()

    cdef void count(self) noexcept nogil:
        cdef const uint8_t* text = &self.text[self.start]
        cdef Py_ssize_t size = self.stop - self.start, done = 0, n_colons = 0, n_lines = 1, step, at
        cdef uint8_t colons, lines  # byte counters fill a whole vector
        while done < size - 1:
            step, colons, lines = min(240, size - 1 - done), 0, 0
            for at in range(done, done + step):
                colons += text[at] == c":"
                lines += (text[at] == c"\n") | ((text[at] == c"\r") & (text[at + 1] != c"\n"))
            done, n_colons, n_lines = done + step, n_colons + colons, n_lines + lines
        self.n_lines, self.most_rows, self.most_entries = n_lines, min(n_lines, size // 2), min(n_colons, size // 4)

    def parse(
        self, double[::1] labels, int64_t[::1] lengths, int32_t[::1] columns, Value[::1] values,
        int32_t first_allowed, int32_t last_allowed, bint one_based
    ):
        """Fill the arrays from their starts with sorted rows, up to the first fault."""
        if min(len(labels), len(lengths)) < self.most_rows or min(len(columns), len(values)) < self.most_entries:
            raise ValueError("the arrays are too short for this piece")
        self.first_allowed, self.last_allowed, self.base = first_allowed, last_allowed, one_based
        self.n_rows, self.n_entries, self.lowest_index, self.highest_index = 0, 0, 1LL << 31, -1
        cdef int32_t* first_column = &columns[0] if len(columns) else NULL
        cdef Value* first_value = &values[0] if len(values) else NULL
        cdef double* first_label = &labels[0] if len(labels) else NULL
        cdef int64_t* first_length = &lengths[0] if len(lengths) else NULL
        with nogil:
            self.fault = self.read_lines(first_label, first_length, first_column, first_value)

    cdef Fault read_lines(self, double* labels, int64_t* lengths, int32_t* columns, Value* values) noexcept nogil:
        cdef const uint8_t* text = &self.text[self.start]
        cdef const uint8_t* stop = text + (self.stop - self.start)
        cdef const uint8_t* end
        cdef Py_ssize_t before
        cdef double label
        self.fault_line = 0
        while text < stop:
            if text[0] == 0xEF and text[1] == 0xBB and text[2] == 0xBF:  # joined files have a mark on a later line
                text += 3
            text = skip_blanks(text)
            if not ends_row(text[0]):
                end = read_number(text, &label, &TENS)
                if end == NULL or not ends_field(end[0]):
                    self.fail(Fault.LABEL, text)
                    return self.fault
                before = self.n_entries
                text = self.read_entries(skip_query_id(skip_blanks(end)), columns + before, values + before)
                if text == NULL:
                    return self.fault
                labels[self.n_rows], lengths[self.n_rows] = label, self.n_entries - before
                self.n_rows += 1
            while not ends_line(text[0]):
                text += 1
            text += 1 + (text[0] == c"\r" and text[1] == c"\n")
            self.fault_line += 1
        return Fault.NONE

    cdef const uint8_t* read_entries(self, const uint8_t* text, int32_t* columns, Value* values) noexcept nogil:
        """Read the rest of a row. Returns where it ends, or NULL after a fault."""
        cdef const uint8_t* field = text
        cdef int64_t first_allowed = self.first_allowed, last_allowed = self.last_allowed, base = self.base
        cdef int64_t index, previous = -1
        cdef uint64_t digits
        cdef Py_ssize_t length = 0
        cdef bint ascending = True
        cdef Fault fault
        cdef double value
        while is_digit(text[0]):
            field, digits = text, 0
            text = append_digits(text, &digits, &TENS)
            if text[0] != c":":
                return self.fail(Fault.ENTRY, field)
            index = <int64_t> (digits if text - field < 18 else long_index(field))
            if is_digit(text[1]) and text[2] == c" ":  # counts and indicators
                value = text[1] - c"0"
                text += 2
            else:
                text = read_number(text + 1, &value, &TENS)
                if text == NULL or not ends_field(text[0]):
                    return self.fail(Fault.ENTRY, field)
                if Value is float and isinf(<float> value) and not isinf(value):
                    return self.fail(Fault.OVERFLOW, field)
            if index < first_allowed or index > last_allowed:
                return self.fail(Fault.INDEX, field)
            columns[length], values[length] = <int32_t> (index - base), <Value> value
            length += 1
            ascending &= index > previous
            previous = index
            text = skip_blanks(text)
        if not ends_row(text[0]):
            return self.fail(Fault.ENTRY, text)
        if not ascending and (fault := self.sort_row(columns, values, length)) != Fault.NONE:
            return self.fail(fault, field)
        if length:
            self.lowest_index = min(self.lowest_index, columns[0] + base)
            if columns[length - 1] + base > self.highest_index:
                self.highest_index, self.highest_line = columns[length - 1] + base, self.fault_line
        self.n_entries += length
        return text

    cdef Fault sort_row(self, int32_t* columns, Value* values, Py_ssize_t length) noexcept nogil:
        cdef Py_ssize_t entry
        if length <= SHORT_ROW:
            insertion_sort(columns, values, length)
        elif not radix_sort(columns, values, length):
            return Fault.MEMORY
        for entry in range(1, length):
            if columns[entry] == columns[entry - 1]:
                self.repeated_index = columns[entry] + self.base
                return Fault.REPEAT
        return Fault.NONE

    cdef const uint8_t* fail(self, Fault fault, const uint8_t* field) noexcept nogil:
        self.fault, self.fault_offset = fault, field - &self.text[0]
        return NULL
