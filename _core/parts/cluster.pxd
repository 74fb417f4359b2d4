from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.system cimport System
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.hours cimport Hours
from chaos._core.parts.job_queue cimport BackfillQueue, FcfsQueue, JobQueue
from chaos._core.parts.node_capacity cimport NodeCapacity
from chaos._core.parts.requests cimport Requests
from chaos._core.records.ledger cimport Gauge
from chaos._core.records.operation cimport Op
from chaos._core.records.site cimport Site

# Why a running job must go. These are also the cluster's timer numbers; a subclass's must be lower.
cdef enum Eviction:
    TIMED_OUT = 100
    PREEMPTED

cdef struct Evictions:  # the tickets of a running job's pending evictions
    uint32_t timed_out, preempted


cdef class Cluster(System):
    cdef Site job_site
    cdef Requests requests
    cdef Allocator allocator
    cdef JobQueue queue
    cdef NodeCapacity by_node  # the capacity, if jobs are placed node by node; None if only processors are counted
    cdef FcfsQueue fcfs  # the same as `queue`, or None. Speed: the commonest queue is called directly
    cdef bint requeues, requeues_preempted
    cdef Table evictions  # by operation id; empty until some job has an eviction pending
    cdef Gauge running
    cdef Gauge queued  # counts only REMOTE jobs, which a client could leave behind
    cdef Hours hours
    cdef int64_t crashes, preemptions, timeouts

    cdef int job_starts(self, Op* op) except -1  # for a subclass; the job has its nodes

    cdef int enqueue(self, int32_t job) except -1
    cdef int cancel_job(self, Op* op) except -1
    cdef int schedule(self) except -1
    cdef int set_eviction(self, Op* op, Eviction why, int64_t delay_ns) except -1
    cdef int evict(self, Op* op, Eviction why) except -1
    cdef int requeue(self, Op* op, str why) except -1
    cdef int take_out(self, int32_t node) except -1
    cdef int put_back(self, int32_t node) except -1
    cdef int kill_jobs_on(self, int32_t node, int32_t cause) except -1

    cdef inline bint could_start(self) noexcept:
        """Speed: a fast check, which is false if `schedule` would surely do nothing."""
        if self.fcfs is None:
            return (<BackfillQueue>self.queue).could_start()
        # A negative entry is ~id of an operation, which may have been cancelled and must then leave the queue.
        return not self.fcfs.fifo.empty() and (self.allocator.free or self.fcfs.fifo.first() < 0)
