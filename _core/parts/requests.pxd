cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport ABANDONED, Op

# All that a job asks of the cluster. Zero is the default for every field after `size`.
cdef struct Request:
    int64_t duration_ns  # the true length of its work, which the scheduler must not use; or OPEN
    int64_t estimate_ns  # what the scheduler plans with
    int32_t size  # processors in all
    int64_t limit_ns  # it is killed after running for this long; 0: never
    # Only a `BackfillQueue` reads the rest.
    int32_t nodes  # exactly this many; 0: any number
    int32_t least_per_node  # processors
    int32_t gpus  # on each of its nodes
    int64_t memory  # bytes on each of its nodes
    int64_t memory_per_processor  # bytes, in addition to `memory`
    bint exclusive  # it takes all the processors of its nodes
    int32_t node_set  # the nodes that it may use; set 0 has them all
    int32_t partition  # a job that cannot start holds up only those of its own partition
    int32_t tier  # a higher tier goes first, and may pre-empt a lower one
    int64_t priority  # within a tier, a higher one goes first


@cython.final
cdef class Requests:
    cdef Kernel k
    cdef Arena arena
    cdef Table given  # a `Request` for each operation's id; None while the jobs are the workload's items
    # A column for each field that differs between items. The others are NULL.
    cdef const int64_t* duration_ns
    cdef const int64_t* estimate_ns
    cdef const int32_t* size
    cdef bint has_details  # some column below is there
    cdef const int64_t* limit_ns
    cdef const int32_t* nodes
    cdef const int32_t* gpus
    cdef const int64_t* memory
    cdef const int32_t* node_set
    cdef const int32_t* partition
    cdef const int32_t* tier
    cdef const int64_t* priority

    cdef int give(self, Op* op, const Request* request) except -1
    cdef void read_details(self, int32_t item, Request* request) noexcept

    # A `job` is an item that has no operation yet, or ~id of an operation.

    cdef inline int32_t item_of(self, int32_t job) noexcept:
        return job if job >= 0 else self.k.ops[~job].item

    cdef inline bint is_cancelled(self, int32_t job) noexcept:
        return job < 0 and self.k.ops[~job].phase == ABANDONED

    cdef inline int32_t size_of(self, int32_t job) noexcept:
        if self.given is not None:
            return (<Request*>self.given.data)[~job].size
        return self.size[self.item_of(job)] if self.size != NULL else 1

    cdef inline void read(self, int32_t job, Request* request) noexcept:
        """Fills in the job's request, which must be all zeros or have been last filled by this method."""
        if self.given is not None:
            request[0] = (<Request*>self.given.data)[~job]
            return
        cdef int32_t item = self.item_of(job)
        request.duration_ns, request.estimate_ns = self.duration_ns[item], self.estimate_ns[item]
        request.size = self.size[item] if self.size != NULL else 1
        if self.has_details:
            self.read_details(item, request)


cdef inline int32_t even_part(const Request* request) noexcept:
    """The job's processors divided by its nodes, rounded up; all its processors if it names no number of nodes."""
    return (request.size + request.nodes - 1) // request.nodes if request.nodes > 1 else request.size
