"""The jobs' resource requests, which are read from the workload's columns or supplied job by job."""

cimport cython
from libc.stdint cimport int32_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport Op


@cython.final
cdef class Requests:
    """The jobs' requests. `details` has a column for any further field of `Request`.

    Without a workload, the caller supplies each job's request with `give`.
    """

    def __init__(self, Kernel kernel, workload, dict details):
        self.k, self.arena = kernel, Arena()
        if workload is None:
            self.given = Table(sizeof(Request))
            return
        self.duration_ns = self.arena.int64s(workload.duration_ns)
        self.estimate_ns = self.arena.int64s(workload.estimate_ns)
        if self.estimate_ns == NULL:
            self.estimate_ns = self.duration_ns
        self.size = self.arena.int32s(workload.size)
        self.has_details = bool(details)
        if details:
            self.limit_ns = self.arena.int64s(details.get("limit_ns"))
            self.nodes = self.arena.int32s(details.get("nodes"))
            self.gpus = self.arena.int32s(details.get("gpus"))
            self.memory = self.arena.int64s(details.get("memory"))
            self.node_set = self.arena.int32s(details.get("node_set"))
            self.partition = self.arena.int32s(details.get("partition"))
            self.tier = self.arena.int32s(details.get("tier"))
            self.priority = self.arena.int64s(details.get("priority"))

    cdef int give(self, Op* op, const Request* request) except -1:
        (<Request*>self.given.at(op.id))[0] = request[0]
        return 0

    cdef void read_details(self, int32_t item, Request* request) noexcept:
        request.limit_ns = self.limit_ns[item] if self.limit_ns != NULL else 0
        request.nodes = self.nodes[item] if self.nodes != NULL else 0
        request.gpus = self.gpus[item] if self.gpus != NULL else 0
        request.memory = self.memory[item] if self.memory != NULL else 0
        request.node_set = self.node_set[item] if self.node_set != NULL else 0
        request.partition = self.partition[item] if self.partition != NULL else 0
        request.tier = self.tier[item] if self.tier != NULL else 0
        request.priority = self.priority[item] if self.priority != NULL else 0
