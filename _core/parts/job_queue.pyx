"""A cluster's job queues: a plain first-come-first-served one, and one with priorities and EASY backfilling."""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t

from chaos._core.base.draws cimport BEYOND_NS
from chaos._core.base.sorted_rows cimport comes_before
from chaos._core.base.table cimport Fifo, Table
from chaos._core.kernel.calendar cimport WHOLE_MACHINE
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.allocator cimport Allocator
from chaos._core.parts.arrival_backlog cimport ArrivalBacklog
from chaos._core.parts.backlog cimport ENDLESS_NS, NONE, Backlog, Limits
from chaos._core.parts.capacity cimport Capacity, Head, ProcessorCount
from chaos._core.parts.ranked_backlog cimport RankedBacklog
from chaos._core.parts.requests cimport Request, Requests


cdef class JobQueue:
    """Decides which waiting job starts next, and where. A job is an item, or ~id of an operation."""

    def __init__(self, Kernel kernel, Requests requests, Allocator allocator):
        self.k, self.requests, self.allocator = kernel, requests, allocator

    cdef int add(self, int32_t job) except -1:
        raise NotImplementedError

    cdef int32_t next_job(self) except? -1:
        """Takes out a job that may start now, or one that was cancelled. NONE ends the pass."""
        raise NotImplementedError

    cdef int seat(self, int32_t op_id) except -1:
        """Allocates processors to the job that `next_job` chose."""
        return self.allocator.take_any(op_id, self.request.size)

    cdef void leave(self, int32_t op_id) noexcept:
        """A job that was seated has ended, and is about to give back its nodes."""

    cdef bint drop(self, int32_t job) noexcept:
        """Removes a cancelled job. If this returns false, the job stays until `next_job` gives it."""
        return False

    cdef list waiting(self):
        """The jobs in the queue, in its order."""
        raise NotImplementedError


@cython.final
cdef class FcfsQueue(JobQueue):
    """Speed: the plain case, in which jobs ask only for processors and none starts before an earlier one."""

    def __cinit__(self):
        self.fifo = Fifo()

    cdef int add(self, int32_t job) except -1:
        return self.fifo.push(job)

    cdef int32_t next_job(self) except? -1:
        return self.first_if_it_fits()

    cdef list waiting(self):
        return [self.fifo.ring[place & self.fifo.mask] for place in range(self.fifo.head, self.fifo.tail)]


@cython.final
cdef class BackfillQueue(JobQueue):
    """The general queue. A scheduling pass tries the waiting jobs in order of rank.

    A partition's first job that cannot start is its *head*. A head may pre-empt running jobs. Without backfilling it
    holds up its partition. With EASY backfilling it gets a reservation, and a later job starts only if every head
    will still fit at the time reserved for it.

    A `Backlog` finds the jobs that are worth trying, and the `Capacity` says what fits and when.
    """

    def __init__(self, Kernel kernel, Requests requests, Capacity capacity, *, backfills, preempts, is_ranked):
        JobQueue.__init__(self, kernel, requests, capacity.allocator)
        self.capacity, self.backfills, self.preempts, self.is_ranked = capacity, backfills, preempts, is_ranked
        self.counts_only, self.longest_ns = isinstance(capacity, ProcessorCount), ENDLESS_NS
        self.backlogs, self.partition_table, self.head_table = [], Table(sizeof(Partition)), Table(sizeof(Head))

    cdef int add(self, int32_t job) except -1:
        self.requests.read(job, &self.request)
        while self.partition_table.rows <= self.request.partition:
            backlog = RankedBacklog() if self.is_ranked else ArrivalBacklog()
            self.backlogs.append(backlog)
            (<Partition*>self.partition_table.at(self.partition_table.rows)).backlog = <void*>backlog
            self.head_table.extend(self.partition_table.rows)
        self.arrivals += 1
        self.length += 1
        if self.request.size <= self.allocator.free:
            self.settled_until_ns = 0
        if not self.counts_only:
            self.capacity.admit(&self.request)
        return (<Backlog>_partition(self, self.request.partition).backlog).add(job, &self.request, self.arrivals)

    cdef int32_t next_job(self) except? -1:
        cdef int32_t index, job, other, leader
        cdef Partition* partitions = _partition(self, 0)
        if self.k.calendar is not None:
            self.longest_ns = self.k.calendar.closes_ns(WHOLE_MACHINE, self.k.now_ns) - self.k.now_ns
            # In the instant in which a window begins, not even a job with an estimate of 0 may start.
            self.longest_ns = min(self.longest_ns, ENDLESS_NS) or -1
        self.changes += 1
        while self.length and (self.allocator.free or self.preempts):
            leader, job = 0, _candidate(self, 0)
            for index in range(1, self.partition_table.rows):
                other = _candidate(self, index)
                if other != NONE and (job == NONE or comes_before(
                    (<Backlog>partitions[index].backlog).rank, (<Backlog>partitions[leader].backlog).rank
                )):
                    leader, job = index, other
            if job == NONE:
                break
            self.requests.read(job, &self.request)
            if self.requests.is_cancelled(job) or _can_start(self):
                (<Backlog>partitions[leader].backlog).take()
                self.length -= 1
                return job
            (<Backlog>partitions[leader].backlog).skip()
            partitions[leader].is_at_candidate = False
            if not partitions[leader].is_blocked:
                self.block(leader)
        self.settled_free, self.settled_until_ns = self.allocator.free, 0
        if self.counts_only and not self.is_ranked and self.k.calendar is None and self.head_count:
            self.settled_until_ns = self.k.now_ns + min(_head(self, 0).room_ns, BEYOND_NS)
        for index in range(self.head_count):
            partitions[_head(self, index).partition].is_blocked = False
        self.head_count = 0
        if self.k.calendar is not None and self.length and self.allocator.free:
            self.k.calendar.remind()
        return NONE

    cdef int32_t backfill_candidate(self, int32_t index) except? -1:
        """The next job behind the partition's head that is within the limits, or NONE."""
        cdef Partition* partition = _partition(self, index)
        cdef int32_t free = self.allocator.free
        if not self.backfills or not free or self.length == self.head_count:
            return NONE
        if self.counts_only and not _head(self, 0).is_reserved:
            self.reserve(_head(self, 0))
        if partition.looked_at != self.changes:
            partition.limits = Limits(free, free, ENDLESS_NS, self.longest_ns, NULL, NULL, self.k.now_ns)
            self.capacity.narrow(&partition.limits, index, _head(self, 0), self.head_count)
            partition.looked_at, partition.is_at_candidate = self.changes, False
        if not partition.is_at_candidate:
            partition.candidate, partition.is_at_candidate = (<Backlog>partition.backlog).seek(&partition.limits), True
        return partition.candidate

    cdef int block(self, int32_t index) except -1:
        """Makes `request` the head of its partition."""
        cdef Head* head = _head(self, self.head_count)
        self.head_count += 1
        _partition(self, index).is_blocked = True
        head.request, head.partition = self.request, index
        head.is_reserved = self.preempts and self.capacity.preempt_for(head)
        head.room_ns = 0 if head.is_reserved else ENDLESS_NS
        self.changes += head.is_reserved
        return 0

    cdef int reserve(self, Head* head) except -1:
        """Reserves room for the head, unless it must wait until after maintenance of the whole machine.

        It then needs no reservation, since any job that starts now has to end before that window.
        """
        head.is_reserved = True
        self.changes += 1
        if head.request.estimate_ns <= self.longest_ns:
            head.room_ns = self.capacity.reserve(head)
            if self.k.calendar is not None and head.room_ns > self.longest_ns - head.request.estimate_ns:
                head.room_ns = ENDLESS_NS
        return 0

    cdef int seat(self, int32_t op_id) except -1:
        return self.capacity.seat(op_id, &self.request, _head(self, 0), self.head_count)

    cdef void leave(self, int32_t op_id) noexcept:
        self.settled_until_ns = 0
        self.capacity.leave(op_id)

    cdef bint drop(self, int32_t job) noexcept:
        self.requests.read(job, &self.request)
        cdef bint is_dropped = (<Backlog>_partition(self, self.request.partition).backlog).drop(job, &self.request)
        self.length -= is_dropped
        return is_dropped

    cdef list waiting(self):
        return [job for backlog in self.backlogs for job in (<Backlog>backlog).jobs()]


cdef inline Partition* _partition(BackfillQueue queue, int32_t index) noexcept:
    return <Partition*>queue.partition_table.data + index


cdef inline Head* _head(BackfillQueue queue, int32_t index) noexcept:
    return <Head*>queue.head_table.data + index


cdef inline int32_t _candidate(BackfillQueue queue, int32_t index) except? -1:
    """The partition's next job that is worth trying in this pass, or NONE."""
    if _partition(queue, index).is_blocked:
        return queue.backfill_candidate(index)
    return (<Backlog>_partition(queue, index).backlog).first()


cdef inline bint _can_start(BackfillQueue queue) except -1:
    """Whether the queue's `request` fits now, and would delay no head."""
    cdef const Request* request = &queue.request
    cdef Head* head
    cdef int32_t index
    if request.size > queue.allocator.free or request.estimate_ns > queue.longest_ns:
        return False
    if queue.counts_only:  # Speed: the limits were exact
        return True
    if not queue.capacity.fits_now(request):
        return False
    for index in range(queue.head_count):
        head = _head(queue, index)
        if not head.is_reserved:
            queue.reserve(head)
        if request.estimate_ns > head.room_ns and not queue.capacity.leaves_enough(head, request):
            return False
    return True
