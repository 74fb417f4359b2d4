"""Keeps the running jobs in order of pre-emption, and chooses which to evict so that a waiting job fits."""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from chaos._core.base.sorted_rows cimport Block, Key, Place, SortedRows, comes_before
from chaos._core.base.table cimport Table
from chaos._core.parts.allocator cimport NOTHING_MORE, Allocator, Share
from chaos._core.parts.forecast cimport Forecast
from chaos._core.parts.node_index cimport GPU_CLASSES, Need, Room, gpu_class

cdef struct Job:
    Key key
    int64_t vacated_in  # the number of the last search that treated it as evicted
    bint has_bound  # the `bound` in its row may be less than UNBOUNDED

cdef struct Row:
    Key key
    Room bound  # an upper bound on the free room of any of its nodes, if it and all jobs before it were evicted
    int32_t op_id

cdef struct Most:  # a block's summary of its bounds
    int64_t memory
    int32_t processors[GPU_CLASSES]  # by GPU class: the most in a bound that has at least so many GPUs

cdef Room UNBOUNDED = Room(INT32_MAX, INT32_MAX, INT64_MAX)


@cython.final
cdef class PreemptionOrder:
    """The running jobs, sorted for eviction: the lowest tier first, and within a tier the most recently started.

    Speed: evicting a job is of no use if jobs later in this order hold too much of its node. On a large machine that
    is true of thousands of jobs. So a search stores a `bound` in the job's row, which lets later searches skip the
    job, or its whole block. The bound is valid until one of those later jobs leaves the node.
    """

    def __init__(self, Allocator allocator):
        self.allocator, self.rows = allocator, SortedRows(sizeof(Row))
        self.jobs, self.victim_table = Table(sizeof(Job)), Table(sizeof(Victim))

    cdef int add(self, int32_t op_id, Key key) except -1:
        cdef Job* job = <Job*>self.jobs.at(op_id)
        cdef Row* row = <Row*>self.rows.insert(key)
        job.key, job.has_bound, row.bound, row.op_id = key, False, UNBOUNDED, op_id
        return 0

    cdef void remove(self, int32_t op_id) noexcept:
        """The job must still hold its nodes."""
        cdef const Share* shares = self.allocator.shares
        cdef Key key = _job(self, op_id).key
        cdef Place place = self.rows.find(key)
        cdef int32_t other, own = self.allocator.holdings[op_id].first_share
        cdef Job* job
        self.rows.remove(&place)
        while own != NOTHING_MORE:
            other = self.allocator.nodes[shares[own].node].first_share
            while other != NOTHING_MORE:
                job = _job(self, shares[other].job)
                if job.has_bound and comes_before(job.key, key):
                    job.has_bound, place = False, self.rows.find(job.key)
                    (<Row*>self.rows.at(place)).bound = UNBOUNDED
                    self.rows.refs[place.block].block.has_summary = False
                other = shares[other].next_on_node
            own = shares[own].next

    cdef bint choose(self, Forecast forecast) except -1:
        """Removes jobs of lower tiers from the forecast, in order, until its request fits. Returns whether it does.

        Those that turn out not to be needed are spared, the last first. The others are the `victims`.
        """
        cdef int32_t place, count, op_id
        self.searches += 1
        self.victim_count = 0
        _make_room(self, forecast)
        count, self.victim_count = self.victim_count, 0
        if not forecast.fits():
            return False
        if count > 1:
            qsort(self.victims, count, sizeof(Victim), _later_first)
        for place in range(count):
            op_id = self.victims[place].op_id
            forecast.vacate(op_id, -1)
            if not forecast.fits():
                forecast.vacate(op_id, 1)
                self.victims[self.victim_count] = self.victims[place]
                self.victim_count += 1
        return True


cdef inline Job* _job(PreemptionOrder order, int32_t op_id) noexcept:
    return <Job*>order.jobs.data + op_id


cdef int _later_first(const void* a, const void* b) noexcept nogil:
    cdef const Key* first = <Key*>a
    cdef const Key* second = <Key*>b
    if first.major != second.major:
        return -1 if first.major > second.major else 1
    return (first.minor < second.minor) - (first.minor > second.minor)


cdef int _make_room(PreemptionOrder order, Forecast forecast) except -1:
    """Vacates jobs of lower tiers in the forecast, in order, until its request fits.

    Jobs that were already chosen for pre-emption (WARNED) will go in any case, so the search never stops among those.
    """
    cdef Need need = Need(forecast.least_offer, gpu_class(forecast.request.gpus), forecast.request.memory, 0)
    cdef int64_t tier = forecast.request.tier
    cdef Py_ssize_t index
    cdef Block* block
    cdef Row* row
    for index in range(order.rows.blocks):
        block = order.rows.refs[index].block
        if _may_hold_one(block, &need):
            for row in (<Row*>(block + 1))[:block.count]:
                if row.key.major >= tier:
                    return 0
                if _is_enough(row.bound, &need):
                    if row.key.major != WARNED and forecast.fits():
                        return 0
                    _visit(order, forecast, block, row)
        if order.rows.refs[index].bound.major >= tier:
            break
    return 0


cdef inline bint _is_enough(Room room, const Need* need) noexcept:
    return room.processors >= need.processors and room.gpus >= need.gpu_class and room.memory >= need.memory


cdef inline bint _may_hold_one(Block* block, const Need* need) noexcept:
    """Whether some row of the block may have a bound that meets the need."""
    cdef Most* most = <Most*>block.summary
    cdef const Row* row
    cdef int32_t gpus
    if not block.has_summary:
        block.has_summary = True
        memset(most, 0, sizeof(Most))
        for row in (<Row*>(block + 1))[:block.count]:
            gpus = gpu_class(row.bound.gpus)
            most.processors[gpus] = max(most.processors[gpus], row.bound.processors)
            most.memory = max(most.memory, row.bound.memory)
        for gpus in range(GPU_CLASSES - 1, 0, -1):
            most.processors[gpus - 1] = max(most.processors[gpus - 1], most.processors[gpus])
    return most.processors[need.gpu_class] >= need.processors and most.memory >= need.memory


cdef int _visit(PreemptionOrder order, Forecast forecast, Block* block, Row* row) except -1:
    """Calls `_clear` on each of the job's nodes that would then help the request, and tightens the row's bound."""
    cdef Allocator allocator = order.allocator
    cdef int32_t node, own = allocator.holdings[row.op_id].first_share
    cdef Room room, bound = Room(0, 0, 0)
    while own != NOTHING_MORE:
        node, own = allocator.shares[own].node, allocator.shares[own].next
        room = allocator.capacity[node]
        if forecast.offer(&room, node):
            room = _room_after(order, node, row.key)
            if forecast.offer(&room, node):
                _clear(order, forecast, node, row.key)
        bound = Room(max(bound.processors, room.processors), max(bound.gpus, room.gpus), max(bound.memory, room.memory))
    if bound.processors != row.bound.processors or bound.gpus != row.bound.gpus or bound.memory != row.bound.memory:
        row.bound, block.has_summary, _job(order, row.op_id).has_bound = bound, False, True
    return 0


cdef inline Room _room_after(PreemptionOrder order, int32_t node, Key last) noexcept:
    """The node's free room if its jobs with keys up to `last` were evicted."""
    cdef Room room = order.allocator.rooms[node]
    cdef int32_t index = order.allocator.nodes[node].first_share
    cdef const Share* share
    while index != NOTHING_MORE:
        share = &order.allocator.shares[index]
        if not comes_before(last, _job(order, share.job).key):
            room.processors += share.room.processors
            room.gpus += share.room.gpus
            room.memory += share.room.memory
        index = share.next_on_node
    return room


cdef int _clear(PreemptionOrder order, Forecast forecast, int32_t node, Key last) except -1:
    """Removes the node's jobs with keys up to `last` from the forecast, and lists the unwarned ones as victims."""
    cdef int32_t op_id, index = order.allocator.nodes[node].first_share
    cdef Job* job
    cdef Victim* victim
    while index != NOTHING_MORE:
        op_id, index = order.allocator.shares[index].job, order.allocator.shares[index].next_on_node
        job = _job(order, op_id)
        if job.vacated_in != order.searches and not comes_before(last, job.key):
            job.vacated_in = order.searches
            forecast.vacate(op_id, 1)
            if job.key.major != WARNED:
                victim = <Victim*>order.victim_table.at(order.victim_count)
                victim.key, victim.op_id = job.key, op_id
                order.victims, order.victim_count = <Victim*>order.victim_table.data, order.victim_count + 1
    return 0
