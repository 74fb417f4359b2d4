"""The `scheduler` model's performance report: workers send each task's timings (spans), and the report sums them."""

cimport cython
from libc.stdint cimport int32_t, uint8_t

from chaos._core.base.table cimport Arena
from chaos._core.kernel.clock cimport PROGRESS_ATTEMPTS
from chaos._core.kernel.system cimport System
from chaos._core.records.operation cimport ISOLATED, NO_TEXT, NOBODY, OPEN, SUCCEEDED, WHOLE, Op


@cython.final
cdef class Timings:
    """Keeps each task's spans, and writes the report. `no_spans` is the error for a task that has none."""

    def __init__(self, System system, bint is_on, str no_spans):
        self.no_spans_text = system.ledger.intern(no_spans)
        self.k, self.arena, self.is_on = system.k, Arena(), is_on
        self.span, self.report = self.k.sites["span"], self.k.sites["report"]
        self.record = self.k.sites["report.record"]
        self.count, self.duration_ns = system.count, system.duration_ns
        self.spans = <uint8_t*>self.arena.zeros(self.count, 1)

    cdef int wrap_up(self) except -1:
        """Starts the report once all tasks have ended.

        Spans that are still on their way are not waited for.
        """
        if self.has_begun:
            return 0
        self.has_begun = True
        return self.begin(self.k.open(self.report, NOBODY, 0)) if self.is_on else self.k.finish()

    cdef int begin(self, Op* op) except -1:
        if self.k.attempt(op, NOBODY, OPEN):
            self.stop(self.writing)
            self.writing, self.cursor, self.compute_ns, self.skipped = op, 0, 0, 0
            self.passes += 1
            self.go_on()
        return 0

    cdef int stop(self, Op* op) except -1:
        if op == self.writing:
            if self.reading != NULL:
                self.k.cancel(self.reading)
            self.writing = self.reading = NULL
        return 0

    cdef int go_on(self) except -1:
        """Reads records from the cursor on. Speed: a read that cannot fail needs no operation."""
        cdef bint is_quiet = self.record.is_quiet()
        cdef Py_ssize_t item = self.cursor, read = 0
        cdef double compute_ns = self.compute_ns
        while item < self.count and (self.spans[item] == NO_RECORD or self.spans[item] == WHOLE and is_quiet):
            if self.spans[item] == WHOLE:
                read += 1
                compute_ns += self.duration_ns[item]
            item += 1
        self.record.visits += read
        self.compute_ns = compute_ns
        if item == self.count:
            return self.k.complete(self.writing, NO_TEXT)
        self.cursor, self.reading = item + 1, self.k.open(self.record, item, self.passes)
        self.k.progress += self.passes <= PROGRESS_ATTEMPTS
        self.k.attempt(self.reading, NOBODY, 0)
        return 0

    cdef int32_t read(self, int32_t item) except -2:
        """The error that reading the task's spans gives, as a text id; NO_TEXT if they are whole."""
        if self.spans[item] == WHOLE:
            return NO_TEXT
        return self.no_spans_text if self.spans[item] == NO_SPANS else self.k.ledger.intern("malformed spans")

    cdef int settle(self, Op* op, int fate) except -1:
        if op.site == <void*>self.report:
            return self.k.finish()
        if op.site != <void*>self.record:
            return 0
        self.reading = NULL
        if fate == SUCCEEDED:
            self.compute_ns += self.duration_ns[op.item]
        elif fate == ISOLATED:
            self.skipped += 1
        else:  # the record's error becomes the whole report's
            return self.k.complete(self.writing, op.now.cause)
        return self.go_on()
