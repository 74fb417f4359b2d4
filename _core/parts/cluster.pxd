from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.draws cimport Dist
from chaos._core.ledger cimport Gauge
from chaos._core.operation cimport Op
from chaos._core.parts.backfill cimport Backlog, Ends
from chaos._core.site cimport Site
from chaos._core.system cimport System
from chaos._core.table cimport Fifo, Table

cdef enum:
    REPAIRED = 0  # the cluster's timer; a subclass numbers its own from 1

cdef struct Processor:
    Op* job
    int32_t next  # of the same job, or -1
    int32_t place  # in the stack of free processors, or -1


cdef class Cluster(System):
    cdef Site job_site
    cdef readonly int32_t processor_count, node_size, free
    cdef Processor* processors
    cdef int32_t* free_stack
    cdef uint8_t* out  # for each node: it is down or quarantined
    cdef int32_t* repairs  # for each node: how often it has been sent for repair
    cdef int64_t* back_at_ns
    cdef Dist repair
    cdef bint is_repaired
    cdef Gauge running
    cdef Gauge queued  # only REMOTE jobs: those that a client could leave behind
    # A job in the queue is an item that has no operation yet, or ~id of an operation.
    cdef Fifo fifo  # under FCFS
    cdef Backlog backlog  # under EASY
    cdef Ends ends
    cdef Table end_of  # for each running operation, its node in `ends`
    cdef int32_t walked  # the processor that `next_resource` has reached
    cdef double busy_processor_ns, wasted_processor_ns
    cdef int64_t crashes

    # A subclass whose jobs are not the workload's items overrides these.
    cdef int32_t size_of(self, int32_t item) except -1
    cdef int64_t duration_of(self, int32_t item) except -1
    cdef int64_t estimate_of(self, int32_t item) except -1
    cdef int job_starts(self, Op* op) except -1

    cdef int enqueue(self, int32_t job) except -1
    cdef int cancel_job(self, Op* op) except -1
    cdef int schedule(self) except -1
    cdef int backfill(self) except -1
    cdef int begin_job(self, int32_t job) except -1
    cdef void take_out(self, int32_t node) noexcept
    cdef void put_back(self, int32_t node) noexcept

    cdef inline int32_t item_of(self, int32_t job) noexcept:
        return job if job >= 0 else self.k.ops[~job].item
