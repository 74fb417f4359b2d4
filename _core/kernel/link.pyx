"""A link whose bandwidth is split equally among the transfers under way: processor sharing."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later, whole
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport FLOW_ENDS, NORMAL, Clock


@cython.final
cdef class Link:
    """A shared link. `shared` is its bandwidth and `cap` that of any one flow, in bytes per second.

    Speed trick: all flows move at one rate, so one count of bytes served stands for them all, and adding or
    removing a flow touches no other.
    """

    def __init__(self, Clock clock, shared, cap):
        self.clock, self.shared, self.cap = clock, shared / 1e9, cap / 1e9 if cap else INFINITY
        self.flow_table, self.place_table = Table(sizeof(Flow)), Table(sizeof(int32_t))

    cdef int64_t alone_ns(self, int64_t size) noexcept:
        """How long that many bytes take when nothing else is on the link."""
        return whole(size / min(self.shared, self.cap))

    cdef int add(self, int32_t op_id, int64_t size) except -1:
        self.catch_up()
        self.turns += 1
        self.place_table.at(op_id)
        self.flow_table.at(self.flow_table.rows)
        self.put(self.flow_table.rows - 1,
                 Flow(self.served + size, self.turns, later(self.clock.now_ns, self.alone_ns(size)), op_id))
        return self.set_timer()

    cdef int64_t remove(self, int32_t op_id) except? -1:
        """Removes a flow, and returns the time that it lost by sharing the link."""
        cdef Flow* flows = <Flow*>self.flow_table.data
        cdef Py_ssize_t place = (<int32_t*>self.place_table.data)[op_id]
        cdef int64_t late_ns = self.clock.now_ns - flows[place].due_ns
        self.catch_up()
        self.flow_table.rows -= 1
        if place < self.flow_table.rows:
            self.put(place, flows[self.flow_table.rows])
        self.set_timer()
        return late_ns

    cdef int32_t first_done(self) noexcept:
        """The operation whose flow has ended, when the link's event fires. The caller removes it."""
        self.ticket = 0
        return (<Flow*>self.flow_table.data).op_id

    cdef double rate(self) noexcept:
        return min(self.shared / self.flow_table.rows, self.cap)

    cdef void catch_up(self) noexcept:
        """Brings `served` up to the present. Call it before the number of flows changes."""
        cdef int64_t passed_ns = self.clock.now_ns - self.served_until_ns
        self.served = self.served + self.rate() * passed_ns if self.flow_table.rows else 0
        self.served_until_ns = self.clock.now_ns

    cdef int set_timer(self) except -1:
        cdef int64_t left_ns
        if self.ticket:
            self.clock.queue.cancel(self.ticket)
            self.ticket = 0
        if self.flow_table.rows:
            left_ns = whole(((<Flow*>self.flow_table.data).done_at - self.served) / self.rate())
            self.ticket = self.clock.schedule(left_ns, NORMAL, FLOW_ENDS, 0)
        return 0

    cdef void put(self, Py_ssize_t place, Flow flow) noexcept:
        """Fills a hole in the heap with the flow, which moves up or down to where it belongs."""
        cdef Flow* flows = <Flow*>self.flow_table.data
        cdef int32_t* places = <int32_t*>self.place_table.data
        cdef Py_ssize_t other, count = self.flow_table.rows
        while True:
            other = (place - 1) // 2
            if place == 0 or not _before(&flow, &flows[other]):
                other = 2 * place + 1
                other += other + 1 < count and _before(&flows[other + 1], &flows[other])
                if other >= count or not _before(&flows[other], &flow):
                    break
            flows[place] = flows[other]
            places[flows[place].op_id] = place
            place = other
        flows[place], places[flow.op_id] = flow, place


cdef inline bint _before(const Flow* a, const Flow* b) noexcept:
    return a.done_at < b.done_at or (a.done_at == b.done_at and a.turn < b.turn)
