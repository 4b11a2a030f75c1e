"""A matrix as the kernels see it: the caller's arrays, where they lie."""
from libc.stdint cimport int32_t, int64_t

from functools import update_wrapper

import numpy as np

ctypedef fused Element:
    float
    double
    int32_t
    int64_t

cdef const char* NOTHING = ""  # where an empty array lies; arithmetic on NULL would be undefined


def has_avx2():
    return cpu_has_avx2()


cdef const char* first_of(const Element[::1] array) noexcept:
    return <const char*> &array[0] if array.shape[0] else NOTHING


cdef const char* address_of(array) except? NULL:
    if array.dtype.kind == "f":
        return first_of[float](array) if array.itemsize == 4 else first_of[double](array)
    return first_of[int32_t](array) if array.itemsize == 4 else first_of[int64_t](array)


cdef class Matrix:
    """Dense or CSR rows, or the subset `picks` of them. Build one with `dense` or `csr`."""

    def __init__(self, values, columns, starts, Py_ssize_t n_columns, bint unit, picks):
        cdef const float[:, :] singles
        cdef const double[:, :] doubles
        self.values, self.columns, self.starts, self.picks = values, columns, starts, picks
        self.n_columns, self.unit, self.sparse = n_columns, unit, columns is not None
        if self.sparse:
            self.n_rows, self.value_step = len(starts) - 1, not unit
            self.value_data = address_of(values)
            self.column_data, self.start_data = address_of(columns), address_of(starts)
        elif values.itemsize == 4:
            singles = values
            self.n_rows, self.value_data = len(values), <const char*> &singles[0, 0] if len(values) else NOTHING
            self.row_step, self.value_step = singles.strides[0] // 4, singles.strides[1] // 4
        else:
            doubles = values
            self.n_rows, self.value_data = len(values), <const char*> &doubles[0, 0] if len(values) else NOTHING
            self.row_step, self.value_step = doubles.strides[0] // 8, doubles.strides[1] // 8
        if picks is not None:
            self.n_rows, self.pick_data = len(picks), <const Py_ssize_t*> address_of(picks)

    def __reduce__(self):
        return type(self), (self.values, self.columns, self.starts, self.n_columns, self.unit, self.picks)

    @property
    def strided(self):
        """Whether a row's values lie apart, as in Fortran order."""
        return not self.sparse and self.value_step != 1

    @property
    def n_values(self):
        """How many values the rows store; for picked sparse rows, an estimate from the mean length."""
        if not self.sparse:
            return self.n_rows * self.n_columns
        return int(self.starts[len(self.starts) - 1] - self.starts[0]) * self.n_rows // max(len(self.starts) - 1, 1)

    def between(self, Py_ssize_t start, Py_ssize_t stop):
        """A view of consecutive rows."""
        values, starts, picks = self.values, self.starts, self.picks
        if picks is not None:
            picks = picks[start:stop]
        elif self.sparse:
            starts = starts[start:stop + 1]
        else:
            values = values[start:stop]
        return type(self)(values, self.columns, starts, self.n_columns, self.unit, picks)

    def pick(self, rows):
        """A view of the given rows, which must be in range."""
        picks = np.ascontiguousarray(rows, dtype=np.intp) if self.picks is None else self.picks[rows]
        return type(self)(self.values, self.columns, self.starts, self.n_columns, self.unit, picks)


cdef class Dense32(Matrix):
    pass

cdef class Dense64(Matrix):
    pass

cdef class Csr32(Matrix):
    pass

cdef class Csr64(Matrix):
    pass

cdef class LongCsr32(Matrix):
    pass

cdef class LongCsr64(Matrix):
    pass


def by_storage(kernel):
    """For a kernel that is fused only in its first argument. Cython's own choice takes longer than a small job."""
    forms = {globals()[name]: form for name, form in kernel.__signatures__.items()}

    def choose(X, *args):
        return forms[type(X)](X, *args)

    return update_wrapper(choose, kernel)


def dense(values):
    """Wrap an aligned float32 or float64 array with any strides."""
    return (Dense32 if values.itemsize == 4 else Dense64)(values, None, None, values.shape[1], False, None)


def csr(values, columns, starts, n_columns, unit=False):
    """Wrap contiguous CSR arrays whose indices share a type. With `unit`, every value is values[0], a 1."""
    if columns.itemsize == 4:
        kind = Csr32 if values.itemsize == 4 else Csr64
    else:
        kind = LongCsr32 if values.itemsize == 4 else LongCsr64
    return kind(values, columns, starts, n_columns, unit, None)
