cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.requests cimport Requests
from chaos._core.records.operation cimport WHOLE, Op
from chaos._core.records.site cimport Site

cdef struct Interruption:  # of an item whose work has been broken off
    int64_t waits_since_ns  # 1 + the time since which it has waited to start again; 0 while it does not wait
    int64_t wasted_ns  # the time that its failed attempts have taken


# All sums are in processor-nanoseconds.
@cython.final
cdef class Hours:
    cdef Kernel k
    cdef Site site
    cdef Requests requests
    cdef Allocator allocator
    cdef Table interruptions  # by item; empty while all goes well
    # `held`: all that jobs occupied. `wasted`: the part that failed attempts lost. `saving` and `restoring`:
    # checkpoints. `waited`: interrupted jobs' waits to start again.
    cdef double held, wasted, saving, restoring, waited

    cdef int count_restart(self, const Op* op, int32_t size) except -1
    cdef int count_more(self, Op* op, int32_t size) except -1
    cdef double count_unfinished(self) except -1
    cdef dict metrics(self, int64_t span_ns, int32_t items)

    cdef inline int job_starts(self, const Op* op, int32_t size) except -1:
        return self.count_restart(op, size) if 0 <= op.item < self.interruptions.rows else 0

    cdef inline int job_ends(self, Op* op, int32_t size) except -1:
        self.held += <double>size * (self.k.now_ns - op.now.started_ns)
        if op.now.work == WHOLE and op.now.committed and not (op.now.reply or op.checkpoints.every_ns):
            return 0
        return self.count_more(op, size)
