"""A cluster's capacity node by node: for GPUs, memory, partitions, pre-emption, or maintenance of single nodes."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

from chaos._core.base.draws cimport later
from chaos._core.base.sorted_rows cimport Key, Place, SortedRows
from chaos._core.base.table cimport Arena, Fifo, Table
from chaos._core.kernel.calendar cimport WHOLE_MACHINE
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.backlog cimport ENDLESS_NS, Limits
from chaos._core.parts.capacity cimport Capacity, Head
from chaos._core.parts.forecast cimport Forecast
from chaos._core.parts.node_index cimport ALL_PROCESSORS, Room
from chaos._core.parts.placement cimport NodeSet, Pick, Placement
from chaos._core.parts.preemption cimport WARNED, PreemptionOrder, Victim
from chaos._core.parts.requests cimport Request


@cython.final
cdef class NodeCapacity(Capacity):
    """capacity.pyx explains the methods. Each head's reservation is a `Forecast` of the nodes at that time."""

    def __init__(self, Kernel kernel, Allocator allocator, int64_t grace_ns):
        """A grace of -1 means no pre-emption."""
        Capacity.__init__(self, kernel, allocator)
        self.placement, self.arena, self.grace_ns, self.victims = Placement(allocator), Arena(), grace_ns, Fifo()
        self.by_end, self.by_tier = SortedRows(sizeof(Row)), PreemptionOrder(allocator) if grace_ns >= 0 else None
        self.end_keys, self.spans, self.forecasts = Table(sizeof(Key)), Table(sizeof(Span)), []
        self.chosen = <Pick*>self.arena.zeros(allocator.node_count, sizeof(Pick))

    cdef int admit(self, const Request* request) except -1:
        cdef const NodeSet* allowed = self.placement.set_of(request)
        while len(self.forecasts) <= request.partition:
            (<Span*>self.spans.at(len(self.forecasts))).first = INT32_MAX
            self.forecasts.append(Forecast(self.placement))
        cdef Span* span = <Span*>self.spans.data + request.partition
        span.first, span.last = min(span.first, allowed.first), max(span.last, allowed.last)
        return 0

    cdef bint fits_now(self, const Request* request) noexcept:
        if not self.placement.find(request, self.allocator.rooms, self.k.now_ns):
            return False
        self.chosen_count = self.placement.pick_count
        memcpy(self.chosen, self.placement.picks, self.chosen_count * sizeof(Pick))
        return True

    cdef int64_t reserve(self, const Head* head) except -2:
        cdef Forecast forecast = <Forecast>self.forecasts[head.partition]
        cdef Place place = Place(0, 0)
        cdef int64_t time_ns
        forecast.begin(&head.request, self.k.now_ns)
        while not self.by_end.is_end(place):
            time_ns = max((<Row*>self.by_end.at(place)).key.major, self.k.now_ns)
            while not self.by_end.is_end(place) and (<Row*>self.by_end.at(place)).key.major <= time_ns:
                forecast.vacate((<Row*>self.by_end.at(place)).op_id, 1)
                self.by_end.advance(&place)
            forecast.move_to(time_ns)
            if forecast.fits():
                return time_ns - self.k.now_ns
        return ENDLESS_NS

    cdef bint preempt_for(self, const Head* head) except -1:
        """Marks enough jobs of lower tiers for pre-emption that the head will fit. Returns whether that is possible.

        The room that they will leave is reserved from now on: a job that slipped into it would be the next victim.
        """
        cdef int64_t start_ns = later(self.k.now_ns, self.grace_ns)
        cdef int32_t place
        if self.k.calendar is not None and self.k.calendar.overlaps(WHOLE_MACHINE, start_ns, head.request.estimate_ns):
            return False
        cdef Forecast forecast = <Forecast>self.forecasts[head.partition]
        forecast.begin(&head.request, start_ns)
        if not self.by_tier.choose(forecast):
            return False
        for place in range(self.by_tier.victim_count):
            self.warn(self.by_tier.victims[place])
        return True

    cdef int warn(self, Victim victim) except -1:
        """Marks the job as chosen for pre-emption, and plans on its being gone after the grace time."""
        cdef Key by_end = (<Key*>self.end_keys.data)[victim.op_id]
        by_end.major = min(by_end.major, later(self.k.now_ns, self.grace_ns))
        self.leave(victim.op_id)
        self.track(victim.op_id, by_end, Key(WARNED, victim.key.minor))
        return self.victims.push(victim.op_id)

    cdef bint leaves_enough(self, const Head* head, const Request* request) except -1:
        cdef Forecast forecast = <Forecast>self.forecasts[head.partition]
        self.take_chosen(forecast, 1)
        cdef bint still_fits = forecast.fits() or forecast.copy_more() and forecast.fits()
        self.take_chosen(forecast, -1)
        return still_fits

    cdef void take_chosen(self, Forecast forecast, int sign) noexcept:
        """Takes the candidate's room from the forecast (1), or gives it back (-1). With 0 its nodes are only copied."""
        cdef int32_t place
        for place in range(self.chosen_count):
            forecast.change(self.chosen[place].node, self.chosen[place].room, -sign)

    cdef int seat(self, int32_t op_id, const Request* request, const Head* heads, int32_t head_count) except -1:
        cdef int32_t place
        for place in range(head_count):
            if heads[place].room_ns != ENDLESS_NS:
                self.take_chosen(<Forecast>self.forecasts[heads[place].partition],
                                 request.estimate_ns > heads[place].room_ns)
        self.allocator.open(op_id)
        for place in range(self.chosen_count - 1, -1, -1):
            self.allocator.claim(op_id, self.chosen[place].node, self.chosen[place].room)
        self.starts += 1
        return self.track(
            op_id, Key(later(self.k.now_ns, request.estimate_ns), self.starts), Key(request.tier, -self.starts)
        )

    cdef int track(self, int32_t op_id, Key by_end, Key by_tier) except -1:
        (<Key*>self.end_keys.at(op_id))[0] = by_end
        (<Row*>self.by_end.insert(by_end)).op_id = op_id
        return 0 if self.by_tier is None else self.by_tier.add(op_id, by_tier)

    cdef void leave(self, int32_t op_id) noexcept:
        cdef Place place = self.by_end.find((<Key*>self.end_keys.data)[op_id])
        self.by_end.remove(&place)
        if self.by_tier is not None:
            self.by_tier.remove(op_id)

    cdef int narrow(self, Limits* limits, int32_t partition, const Head* heads, int32_t head_count) except -1:
        """Sets the limits from the free nodes. Jobs that outlast the earliest reservation must leave room for it."""
        cdef Span* span = <Span*>self.spans.data + partition
        cdef const Head* head = NULL
        cdef const NodeSet* allowed
        cdef int32_t place
        self.allocator.index.summarise(span.first, span.last, &span.nodes)
        limits.free = limits.spare = span.nodes.sums[<int>ALL_PROCESSORS]
        limits.nodes = limits.spare_nodes = &span.nodes
        for place in range(head_count):
            allowed = self.placement.set_of(&heads[place].request)
            if heads[place].room_ns < limits.room_ns and allowed.first <= span.last and span.first <= allowed.last:
                head = &heads[place]
                limits.room_ns = head.room_ns
        if head != NULL and not head.request.memory_per_processor:
            _protect(self, <Forecast>self.forecasts[head.partition], span, limits)
        return 0


cdef void _protect(NodeCapacity capacity, Forecast forecast, Span* span, Limits* limits) noexcept:
    """Removes from the limits for long jobs what a reservation is sure to need."""
    cdef Allocator allocator = capacity.allocator
    cdef const Request* request = &forecast.request
    cdef int32_t place, node, least = request.size if request.nodes == 1 else max(request.least_per_node, 1)
    cdef int64_t counted = 0  # processors that are free now, on the nodes that make up the forecast's totals
    cdef bint needs_each = forecast.nodes == request.nodes and not forecast.is_partial, is_masked = False
    cdef Room now, then
    for place in range(forecast.copied_count):
        node = forecast.copied[place]
        if forecast.offers[node] <= 0 or not span.first <= node <= span.last or not allocator.rooms[node].processors:
            continue
        now, then = allocator.rooms[node], forecast.rooms[node]
        counted += now.processors
        # If the head needs every node that offers it anything, the index shows for a moment only what the head
        # leaves of each. `allocator.stack` below puts the true room back.
        if needs_each:
            is_masked = True
            allocator.index.put(node, Room(
                0 if request.exclusive else min(now.processors, then.processors - least),
                min(now.gpus, then.gpus - request.gpus), min(now.memory, then.memory - request.memory),
            ))
    limits.spare = min(limits.free - counted + forecast.processors - request.size, limits.free)
    if is_masked:
        allocator.index.summarise(span.first, span.last, &span.spare_nodes)
        limits.spare_nodes = &span.spare_nodes
        limits.spare = min(limits.spare, span.spare_nodes.sums[<int>ALL_PROCESSORS])
        for place in range(forecast.copied_count):
            if forecast.offers[forecast.copied[place]] > 0:
                allocator.stack(forecast.copied[place])
