from libc.stdint cimport int64_t

from chaos._core.base.draws cimport later
from chaos._core.base.table cimport Table
from chaos._core.kernel.hooks cimport CheckpointHooks
from chaos._core.kernel.link cimport Link
from chaos._core.kernel.resources cimport Resources
from chaos._core.records.checkpoints cimport Savings
from chaos._core.records.operation cimport ON_LINK, Op


cdef class Attachments(Resources):
    cdef Table saved_table  # for each item, the `Checkpoints` that its REMOTE jobs have left
    cdef Table savings_table  # for each operation that has checkpoints, the `Savings` of its present attempt
    # Each of these is None unless the scenario needs it.
    cdef CheckpointHooks saver
    cdef public Link link

    # For systems.
    cdef int hold(self, Op* op, int64_t until_ns) except -1
    cdef int resume(self, Op* op, int64_t overrun_ns) except -1
    cdef Savings final_savings(self, Op* op) except *

    cdef int begin_saves(self, Op* op, int64_t duration_ns) except -1
    cdef int detach(self, Op* op) except -1
    cdef int keep_saves(self, Op* op) except -1

    cdef inline int begin_transfer(self, Op* op, int64_t size, int64_t moving_ns) except -1:
        """Holds the attempt while that many bytes pass the link, which takes `moving_ns` if nothing else does."""
        op.attachments |= ON_LINK
        self.link.add(op.id, size)
        return self.hold(op, moving_ns)

    cdef inline int transfer_ends(self, Op* op) except -1:
        op.attachments &= ~ON_LINK
        return self.resume(op, self.link.remove(op.id))

    cdef inline Savings* savings(self, const Op* op) noexcept:
        return <Savings*>self.savings_table.data + op.id

    cdef inline int64_t time_left_ns(self, const Op* op) noexcept:
        return max(later(op.now.started_ns, op.now.duration_ns) - self.now_ns, 0)
