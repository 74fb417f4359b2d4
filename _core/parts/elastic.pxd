from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport Dist
from chaos._core.base.table cimport Fifo
from chaos._core.kernel.system cimport System
from chaos._core.parts.graph cimport Graph
from chaos._core.parts.nodes cimport Nodes
from chaos._core.records.ledger cimport Gauge
from chaos._core.records.operation cimport Op
from chaos._core.records.site cimport Site

cdef enum:
    ARRIVAL = 0  # a subclass numbers its own timers from 1

cdef struct Lease:  # the state of one node with the cloud provider
    Op* op  # the operation under way for this node: its provisioning, or one of the subclass's
    int32_t requests  # how often it has been asked for, which keys the draws
    bint exists  # the provider really has a machine for it


cdef class Elastic(System):
    cdef Site work, provision
    cdef Graph graph
    cdef Nodes nodes
    cdef Lease* leases
    cdef Fifo unused, quarantined  # the nodes that are off, and so free to lease; quarantined ones are kept apart
    cdef int32_t leased  # nodes that are not off
    cdef Gauge machines
    cdef Dist provision_time
    cdef uint64_t provision_stream

    cdef int node_ready(self, int32_t node) except -1
    cdef int32_t lease(self) except -2
    cdef int request(self) except -1
    cdef int call_off(self, int32_t node) except -1
    cdef int give_up(self, int32_t node, str why) except -1
    cdef int fill(self) except -1
    cdef int64_t work_time(self, Op* op) except -1
