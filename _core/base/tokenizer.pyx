"""Splits lines of text into columns of cells, without making a Python object for any cell.

A cell is kept as a *shape* and a *number*. The shape is its text with a zero byte in place of each digit,
and the number is those digits read as one integer: "1-02:03" has the shape "?-??:??" and the number 10203.
Nothing is lost, and a column of millions of cells has few shapes. So a reader can decide once for each shape
what it means, and do the rest with arithmetic on arrays. Digits after the 18th stay in the shape.
"""

cimport cython
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy

from chaos._core.base.table cimport Table

cdef extern from "strings.h":
    int strncasecmp(const char*, const char*, size_t) noexcept nogil

cdef enum:
    MOST_DIGITS = 18  # the most digits that always fit in an int64


cdef struct Span:
    const char* start
    const char* end


cdef inline bint is_digit(char byte) noexcept:
    return c"0" <= byte <= c"9"


cdef inline bint is_blank(char byte) noexcept:
    return byte == c" " or byte == c"\t"


cdef inline Span trimmed(const char* start, const char* end) noexcept:
    while start < end and is_blank(start[0]):
        start += 1
    while start < end and is_blank((end - 1)[0]):
        end -= 1
    return Span(start, end)


cdef inline uint64_t hash_of(Span key) noexcept:
    """Hashes eight bytes at a time. The high bits of the result are the best mixed."""
    cdef uint64_t word, mixed = key.end - key.start
    while key.end - key.start >= 8:
        memcpy(&word, key.start, 8)
        mixed = ((mixed >> 29) ^ mixed ^ word) * 0x9E3779B97F4A7C15ULL
        key.start += 8
    word = 0
    while key.start < key.end:
        word = word << 8 | <unsigned char>key.start[0]
        key.start += 1
    return ((mixed >> 29) ^ mixed ^ word) * 0x9E3779B97F4A7C15ULL


cdef bytes emptied(Table table):
    """Returns the table's contents, and empties it."""
    cdef bytes content = table.data[:table.rows * table.width]
    table.rows = 0
    return content


@cython.final
cdef class Codes:
    """Gives each distinct string of bytes a code: 0, 1, 2 and so on, in order of first appearance."""

    cdef Table text  # the strings, end to end
    cdef Table ends  # string i lies between ends[i] and ends[i + 1]
    cdef Table slots  # a hash table of codes plus one, never more than half full
    cdef int32_t count

    def __cinit__(self):
        self.text, self.ends, self.slots = Table(1), Table(sizeof(int64_t), 1), Table(sizeof(int32_t), 256)

    cdef inline Span key(self, int32_t code) noexcept:
        cdef int64_t* ends = <int64_t*>self.ends.data
        return Span(self.text.data + ends[code], self.text.data + ends[code + 1])

    cdef inline int32_t* slot(self, Span key) noexcept:
        """The slot that holds this string, or the empty one in which it belongs."""
        cdef int32_t* slots = <int32_t*>self.slots.data
        cdef uint64_t mask = self.slots.rows - 1, at = (hash_of(key) >> 32) & mask
        cdef Py_ssize_t length = key.end - key.start
        cdef Span held
        while slots[at]:
            held = self.key(slots[at] - 1)
            if held.end - held.start == length and not memcmp(held.start, key.start, length):
                break
            at = (at + 1) & mask
        return slots + at

    cdef int32_t code(self, Span key) except -1:
        cdef int32_t* slot = self.slot(key)
        cdef Py_ssize_t used = self.text.rows
        cdef int32_t code
        if slot[0]:
            return slot[0] - 1
        self.text.extend(used + (key.end - key.start))
        memcpy(self.text.data + used, key.start, key.end - key.start)
        self.count += 1
        slot[0] = self.count
        (<int64_t*>self.ends.at(self.count))[0] = self.text.rows
        if 2 * self.count > self.slots.rows:
            self.slots = Table(sizeof(int32_t), 2 * self.slots.rows)
            for code in range(self.count):
                self.slot(self.key(code))[0] = code + 1
        return self.count - 1


@cython.final
cdef class Cells:
    """One column, as it is being read."""

    cdef Codes known
    cdef Table codes, numbers, shape

    def __cinit__(self):
        self.known, self.shape = Codes(), Table(1)
        self.codes, self.numbers = Table(sizeof(int32_t)), Table(sizeof(int64_t))

    cdef int append(self, Span cell) except -1:
        cdef Py_ssize_t at, length = cell.end - cell.start
        cdef char* shape = <char*>self.shape.at(length) - length
        cdef int64_t number = 0
        cdef int digits = 0
        cdef char byte
        for at in range(length):
            byte = cell.start[at]
            if is_digit(byte) and digits < MOST_DIGITS:
                number, digits, byte = 10 * number + (byte - c"0"), digits + 1, 0
            shape[at] = byte
        cdef int32_t code = self.known.code(Span(shape, shape + length))
        (<int32_t*>self.codes.at(self.codes.rows))[0] = code
        (<int64_t*>self.numbers.at(self.numbers.rows))[0] = number
        return 0

    def add(self, str cell not None):
        cdef bytes encoded = cell.strip().replace("\0", "\ufffd").encode("utf-8", "replace")
        cdef const char* start = encoded
        self.append(Span(start, start + len(encoded)))

    def hand_over(self):
        """The shapes' codes (int32) and the numbers (int64) of the cells that came since the last call."""
        return emptied(self.codes), emptied(self.numbers)

    def shapes(self):
        cdef Span key
        shapes = []
        for code in range(self.known.count):
            key = self.known.key(code)
            shapes.append(PyUnicode_DecodeUTF8(key.start, key.end - key.start, "replace"))
        return shapes


@cython.final
cdef class Splitter:
    """A fast parser for the ordinary ("plain") data lines of a table. Its caller parses every other line in Python.

    A plain line has `width` cells and then `padding` empty ones. It holds a digit and ends in a line break.
    It has no comment and is no header, and a quoted cell in it holds no quotation mark. Cells lie between
    `delimiter`s, or between runs of white space if that is " ", or at the fixed `spans` if there are any.
    A header is known by its first cell, which is `first_name` in any case of letters.
    """

    cdef readonly list columns  # a Cells for each of the wanted positions
    cdef readonly int64_t line  # the number of the last line that was taken or handed out
    # The rows' line numbers; the present line's cells; the indices of the wanted cells; and each span's start and stop.
    cdef Table lines, found, positions, edges
    cdef bytes text, delimiter, first_name
    cdef Py_ssize_t offset, width, padding
    cdef bint quoted, by_spaces

    def __cinit__(self, positions, width, padding, str delimiter, quoted, spans, str first_name):
        self.width, self.padding, self.quoted = width, padding, quoted
        self.delimiter, self.first_name, self.text = delimiter.encode(), first_name.encode("utf-8", "replace"), b""
        self.by_spaces = delimiter == " "
        self.columns = [Cells() for _ in positions]
        self.lines, self.found = Table(sizeof(int64_t)), Table(sizeof(Span), width + padding)
        self.positions, self.edges = Table(sizeof(int64_t)), Table(sizeof(int64_t))
        for position in positions:
            (<int64_t*>self.positions.at(self.positions.rows))[0] = position
        for edge in [edge for span in spans for edge in (span.start, span.stop)]:
            (<int64_t*>self.edges.at(self.edges.rows))[0] = edge

    def feed(self, bytes text not None):
        """Gives the splitter more whole lines, in UTF-8."""
        self.text, self.offset = text, 0

    def next_line(self):
        """The next line, whatever it is like, with its line break; empty once all that was fed is used."""
        cdef Py_ssize_t start = self.offset
        self.offset = self.text.find(b"\n", start) + 1 or len(self.text)
        self.line += self.offset > start
        return self.text[start:self.offset].decode()

    def add(self, cells, int64_t line):
        """Adds a row that the caller has split by itself."""
        for index, column in enumerate(self.columns):
            column.add(cells[(<int64_t*>self.positions.data)[<Py_ssize_t>index]])
        (<int64_t*>self.lines.at(self.lines.rows))[0] = line

    def hand_over_lines(self):
        """The line numbers (int64) of the rows that came since the last call."""
        return emptied(self.lines)

    def take_plain_lines(self):
        cdef const char* text = self.text
        cdef const char* end
        cdef Span* cells = <Span*>self.found.data
        cdef Py_ssize_t index, size = len(self.text)
        while True:
            end = <const char*>memchr(text + self.offset, c"\n", size - self.offset)
            if end == NULL or not self.is_plain(text + self.offset, end, cells):
                return
            for index in range(self.positions.rows):
                (<Cells>self.columns[index]).append(cells[(<int64_t*>self.positions.data)[index]])
            self.offset, self.line = end + 1 - text, self.line + 1
            (<int64_t*>self.lines.at(self.lines.rows))[0] = self.line

    cdef bint is_plain(self, const char* start, const char* end, Span* cells) noexcept:
        """Whether the line is plain. It also finds the line's cells."""
        cdef const char* first = trimmed(start, end).start
        cdef const char* digit = first
        cdef Py_ssize_t length = len(self.first_name)
        while digit < end and not is_digit(digit[0]):
            digit += 1
        # "#" and ";" begin comments. In a table of one column, a plain line must begin with a digit.
        if digit == end or first[0] == c"#" or first[0] == c";" or (self.width == 1 and digit > first):
            return False
        if self.edges.rows:
            if not self.split_fixed(start, end, cells):
                return False
        elif not (self.split_words(start, end, cells) if self.by_spaces else self.split(start, end, cells)):
            return False
        if cells[0].end - cells[0].start != length:
            return True
        return strncasecmp(cells[0].start, self.first_name, length) != 0

    cdef bint split(self, const char* at, const char* end, Span* cells) noexcept:
        cdef const char* mark = self.delimiter
        cdef const char* start
        cdef const char* closing
        cdef Py_ssize_t index, length = len(self.delimiter), count = self.width + self.padding
        for index in range(count):
            while self.quoted and at < end and at[0] == c" ":
                at += 1
            start, closing = at, NULL
            if self.quoted and at < end and at[0] == c'"':
                start = at + 1
                at = closing = <const char*>memchr(start, c'"', end - start)
                if closing == NULL:
                    return False
            while at < end and (at[0] != mark[0] or length > 1 and (end - at < length or memcmp(at, mark, length))):
                at += 1
            if (at == end) != (index == count - 1) or (closing != NULL and at != closing + 1):
                return False
            cells[index] = trimmed(start, at if closing == NULL else closing)
            if index >= self.width and cells[index].start < cells[index].end:
                return False
            if at < end:
                at += length
        return True

    cdef bint split_words(self, const char* at, const char* end, Span* cells) noexcept:
        cdef Py_ssize_t index
        for index in range(self.width):
            while at < end and is_blank(at[0]):
                at += 1
            cells[index].start = at
            while at < end and not is_blank(at[0]):
                at += 1
            cells[index].end = at
            if cells[index].start == at or cells[index].start[0] == c";":
                return False
        return trimmed(at, end).start == end

    cdef bint split_fixed(self, const char* start, const char* end, Span* cells) noexcept:
        cdef const int64_t* edges = <int64_t*>self.edges.data
        cdef Py_ssize_t index
        cdef const char* stop = start
        if end - start < edges[self.edges.rows - 1]:
            return False
        for index in range(self.width):
            stop = start + edges[2 * index + 1]
            if stop < end and not is_blank(stop[0]):
                return False
            cells[index] = trimmed(start + edges[2 * index], stop)
        return trimmed(stop, end).start == end


def distinct(const int32_t[::1] codes, const int64_t[::1] numbers):
    """Labels the distinct cells from 0, in order of appearance. Returns each row's label and each label's first row."""
    cdef Codes known = Codes()
    cdef Table labels = Table(sizeof(int32_t), len(codes)), firsts = Table(sizeof(int32_t))
    cdef int64_t key[2]
    cdef int32_t row, label
    for row in range(len(codes)):
        key[0], key[1] = codes[row], numbers[row]
        label = known.code(Span(<char*>key, <char*>key + sizeof(key)))
        (<int32_t*>labels.data)[row] = label
        if label == firsts.rows:
            (<int32_t*>firsts.at(label))[0] = row
    return labels, firsts


def spelled(list shapes, const int32_t[::1] codes, const int64_t[::1] numbers):
    """Turns shapes and numbers back into the cells' text."""
    cdef Table scratch = Table(1)
    cdef Py_ssize_t row, at, length
    cdef int64_t number
    cdef char* text
    cdef bytes shape
    cells = []
    for row in range(len(codes)):
        shape, number = shapes[codes[row]].encode(), numbers[row]
        length = len(shape)
        text = <char*>scratch.at(length) - length
        memcpy(text, <const char*>shape, length)
        for at in range(length - 1, -1, -1):
            if not text[at]:
                text[at], number = <char>(c"0" + number % 10), number // 10
        cells.append(PyUnicode_DecodeUTF8(text, length, NULL))
    return cells
