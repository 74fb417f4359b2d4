"""Predicts the nodes' free room after some running jobs have ended, to tell whether a waiting job will fit."""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport INT64_MAX, int32_t, int64_t

from chaos._core.base.table cimport Arena
from chaos._core.parts.allocator cimport NOTHING_MORE, Share
from chaos._core.parts.node_index cimport Room
from chaos._core.parts.placement cimport NodeSet, Placement, keep_roomiest
from chaos._core.parts.requests cimport Request, even_part


@cython.final
cdef class Forecast:
    """The free room at a future time, for one request. It uses the placement's picks as scratch space.

    A node's *offer* is the processors that the job could have on it, as in `Placement.offer`. The forecast
    copies only the nodes that matter, and keeps running totals, so its cost does not grow with the
    machine.
    """

    def __init__(self, Placement placement):
        cdef int32_t node, count = placement.allocator.node_count
        self.placement, self.allocator, self.arena = placement, placement.allocator, Arena()
        self.rooms = <Room*>self.arena.zeros(count, sizeof(Room))
        self.offers = <int32_t*>self.arena.zeros(count, sizeof(int32_t))
        self.copied = <int32_t*>self.arena.zeros(count, sizeof(int32_t))
        for node in range(count):
            self.offers[node] = -1

    cdef void begin(self, const Request* request, int64_t start_ns) noexcept:
        """Resets the forecast for this request and start time, from the room that is free now."""
        cdef int32_t place
        for place in range(self.copied_count):
            self.offers[self.copied[place]] = -1
        self.copied_count = self.processors = self.nodes = self.roomy_nodes = self.cutoff = 0
        self.request, self.part, self.start_ns, self.recount_ns = request[0], even_part(request), start_ns, INT64_MAX
        self.least_offer, self.is_partial = max(self.part, 1) if request.nodes == 1 else 1, True
        if self.placement.index.calendar is not None:
            self.recount_ns = self.placement.index.calendar.next_change_ns(self.allocator.clock.now_ns,
                                                                           request.estimate_ns)
        if start_ns >= self.recount_ns:
            self.move_to(start_ns)
        else:
            self.copy_more()

    cdef bint copy_more(self) noexcept:
        """Copies the roomiest of the other nodes, as many as the job could use. Returns whether there were any.

        The rest can matter only once room has been taken from these.
        """
        cdef int32_t place, before = self.copied_count, wanted = self.request.nodes + before + 1
        if not self.is_partial:
            return False
        if self.request.nodes > 1:
            self.placement.gather_roomiest(&self.request, self.allocator.rooms, self.start_ns, 1, wanted)
        else:
            self.placement.gather(&self.request, self.allocator.rooms, self.start_ns, self.least_offer,
                                  self.allocator.node_count)
        self.is_partial = self.request.nodes > 1 and self.placement.pick_count == wanted
        for place in range(self.placement.pick_count):
            self.change(self.placement.picks[place].node, Room(0, 0, 0), 0)
        return self.copied_count > before

    cdef void move_to(self, int64_t start_ns) noexcept:
        self.start_ns = start_ns
        if start_ns >= self.recount_ns:
            self.recount_ns = self.placement.index.calendar.next_change_ns(start_ns, self.request.estimate_ns)
            self.copy_all()

    cdef void copy_all(self) noexcept:
        cdef const NodeSet* allowed = self.placement.set_of(&self.request)
        cdef int32_t node
        self.is_partial = False
        for node in range(allowed.first, allowed.last + 1):
            self.change(node, Room(0, 0, 0), 0)

    cdef void vacate(self, int32_t op_id, int sign) noexcept:
        """Frees what a running job holds; or, with a sign of -1, gives it back to the job."""
        cdef const Share* share
        cdef int32_t index = self.allocator.holdings[op_id].first_share
        while index != NOTHING_MORE:
            share = &self.allocator.shares[index]
            self.change(share.node, share.room, sign)
            index = share.next

    cdef bint fits(self) noexcept:
        """Whether the job fits.

        The totals decide, unless it must be spread unevenly over a choice of nodes.
        """
        cdef int32_t wanted = self.request.nodes
        if self.processors < self.request.size or self.nodes < wanted:
            return False
        if self.roomy_nodes >= wanted or self.nodes == wanted:
            return True
        if self.roomy_nodes and not self.cutoff:
            _try_unevenly(self)
        return self.roomy_nodes and self.fits_unevenly


cdef void _try_unevenly(Forecast forecast) noexcept:
    """Sets `fits_unevenly`: whether the nodes with the largest offers, as many as the job wants, can hold it.

    Speed: it leaves out a node whose offer is too small even if each other node gave the largest offer.
    """
    cdef Placement placement = forecast.placement
    cdef int32_t place, offer, most = 0, count = 0, wanted = forecast.request.nodes
    for place in range(forecast.copied_count):
        most = max(most, forecast.offers[forecast.copied[place]])
    cdef int32_t least = max(forecast.request.size - <int64_t>(wanted - 1) * most, 1)
    for place in range(forecast.copied_count):
        placement.picks[count].room.processors = offer = forecast.offers[forecast.copied[place]]
        count += offer >= least
    placement.pick_count, forecast.cutoff = count, least
    forecast.fits_unevenly = count >= wanted and keep_roomiest(placement, wanted, forecast.request.size)
