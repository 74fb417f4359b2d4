cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Arena
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport NOBODY, WHOLE, Op
from chaos._core.records.site cimport Site

# The values of `Timings.spans`, which says for each task whether its timing data (spans) has reached the scheduler.
cdef enum:
    NO_RECORD = 0  # the scheduler has no record of the task. 1 and 2 are WHOLE and FLAWED spans, as in `Work`
    NO_SPANS = 3  # the scheduler has a record of the task, and no spans have come


@cython.final
cdef class Timings:
    cdef Kernel k
    cdef Arena arena
    cdef Site span, report, record
    cdef bint is_on, has_begun
    # `cursor` is the next task that the report reads, and `passes` counts the attempts at the report.
    cdef int32_t count, cursor, passes, no_spans_text
    cdef const int64_t* duration_ns
    cdef uint8_t* spans
    cdef Op* writing  # the attempt at the report that is going through the records
    cdef Op* reading  # the operation for the record that the report is at, or NULL
    cdef double compute_ns
    cdef int64_t skipped

    cdef int wrap_up(self) except -1
    cdef int begin(self, Op* op) except -1
    cdef int stop(self, Op* op) except -1
    cdef int go_on(self) except -1
    cdef int32_t read(self, int32_t item) except -2
    cdef int settle(self, Op* op, int fate) except -1

    cdef inline void expect(self, int32_t item) noexcept:
        """Notes that the scheduler has a record of this task, whether or not any spans come."""
        if self.spans[item] == NO_RECORD:
            self.spans[item] = NO_SPANS

    cdef inline int send_spans(self, int32_t item, int32_t ordinal) except -1:
        if self.span.is_quiet():
            self.span.visits += 1
            self.spans[item] = WHOLE
        else:
            self.expect(item)
            self.k.attempt(self.k.open(self.span, item, ordinal), NOBODY, 0)
        return 0
