"""Formats arrays as rows of text, fast enough for exports that have a line for each of a million items."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_Size
from cpython.list cimport PyList_GET_ITEM
from libc.math cimport isnan, rint
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from chaos._core.base.table cimport Arena, Table

cdef enum:
    LONGEST_NUMBER = 32  # bytes
    EXACT_S = 1 << 23  # seconds; below this, a double holds every nanosecond

cdef struct Field:  # one column: it is `texts` if that is set, else `integers`, else `seconds`
    void* texts  # a borrowed list of bytes, or NULL
    const int64_t* integers  # with `texts`, indices into it; NULL if the field is the same in every row
    const double* seconds


def format_rows(list fields, Py_ssize_t count):
    """The bytes of `count` rows, each the concatenation of its fields.

    A field is one of: bytes, the same in every row; an array of int64; an array of seconds that are whole
    nanoseconds, where NaN is written as nothing; or a list of bytes with an int64 array of indices into it.
    Arrays must be contiguous.
    """
    cdef Arena arena = Arena()
    cdef Py_ssize_t row, place, length, size = 0, width = len(fields)
    cdef Field* parsed = <Field*>arena.zeros(width, sizeof(Field))
    cdef Field* field
    cdef Table out = Table(1)
    cdef void* text
    for place in range(width):
        _parse(fields[place], &parsed[place], count, arena)
    for row in range(count):
        for place in range(width):
            field = &parsed[place]
            if field.texts != NULL:
                text = PyList_GET_ITEM(<list>field.texts, field.integers[row] if field.integers != NULL else 0)
                length = PyBytes_Size(<object>text)
                if size + length >= out.rows:
                    out.extend(2 * (size + length) + 1)
                memcpy(out.data + size, PyBytes_AS_STRING(<object>text), length)
                size += length
                continue
            if size + LONGEST_NUMBER >= out.rows:
                out.extend(2 * (size + LONGEST_NUMBER))
            if field.integers != NULL:
                size += _integer(out.data + size, field.integers[row])
            else:
                size += _seconds(out.data + size, field.seconds[row])
    return PyBytes_FromStringAndSize(out.data, size)


cdef int _parse(given, Field* field, Py_ssize_t count, Arena arena) except -1:
    """Checks one of the fields of `format_rows`, and fills in `field` with pointers that `arena` keeps valid."""
    if isinstance(given, bytes):
        texts, column = [given], None
    else:
        texts, column = given if isinstance(given, tuple) else (None, given)
    if column is not None and len(column) != count:
        raise ValueError(f"expected {count} rows, not {len(column)}")
    if texts is not None:
        if type(texts) is not list:
            raise TypeError("expected a list of bytes")
        if column is not None and count and not 0 <= column.min() <= column.max() < len(texts):
            raise IndexError("a place is outside its list of texts")
        arena.owned.append(texts)
        field.texts, field.integers = <void*>texts, arena.int64s(column)
    elif column.dtype == "float64":
        field.seconds = <const double*>arena.int64s(column.view("int64"))
    else:
        field.integers = arena.int64s(column)
    return 0


cdef inline Py_ssize_t _integer(char* out, int64_t value) noexcept:
    cdef char digits[2 * LONGEST_NUMBER]
    cdef Py_ssize_t first = LONGEST_NUMBER
    cdef uint64_t rest = -<uint64_t>value if value < 0 else <uint64_t>value
    while rest or first == LONGEST_NUMBER:
        first -= 1
        digits[first], rest = c"0" + rest % 10, rest // 10
    if value < 0:
        first -= 1
        digits[first] = c"-"
    # The longest int64 has 20 characters, with its sign.
    memcpy(out, digits + first, 20)  # Speed: a constant size is one move. The surplus is overwritten
    return LONGEST_NUMBER - first


cdef inline Py_ssize_t _seconds(char* out, double value) except -1:
    """Writes seconds with one to nine decimals, and returns the length.

    A value that is negative, is huge, or has a fraction too coarse for nanoseconds is written as Python's `repr`.
    """
    cdef bytes exact
    if isnan(value):
        return 0
    if not 0 <= value < 1e15 or value >= EXACT_S and value != <int64_t>value:
        exact = repr(value).encode()
        memcpy(out, PyBytes_AS_STRING(exact), len(exact))
        return len(exact)
    cdef int64_t whole = <int64_t>value
    cdef int64_t fraction_ns = <int64_t>rint((value - whole) * 1e9)
    cdef Py_ssize_t point = _integer(out, whole + fraction_ns // 1_000_000_000)
    cdef char digits[LONGEST_NUMBER]
    cdef Py_ssize_t size = _integer(digits, fraction_ns % 1_000_000_000 + 1_000_000_000)  # the 1 keeps leading zeros
    digits[0] = c"."
    memcpy(out + point, digits, 10)
    while size > 2 and digits[size - 1] == c"0":
        size -= 1
    return point + size
