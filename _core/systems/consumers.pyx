"""Consumers that fetch batches of records into a buffer, process them and commit their positions.

An item is a record, and a consumer is a resource. Each consumer has a fetcher, which fills its buffer, and `in_flight`
workers, which process the records of one batch at a time. The setting `commit` only says when the position is
committed, and whether effects wait for that. Losses and duplicates are not modelled explicitly: a partition's new owner
starts at the committed position, and the ledger records which records are missed or repeated.
"""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport INT32_MAX, UINT8_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memset

from chaos._core.base.draws cimport Dist, dist_of, draw, later, sample
from chaos._core.base.table cimport prefetch as preload
from chaos._core.kernel.clock cimport FIRST_TIMER, NORMAL
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.parts.group cimport FIRST_OWN_TIMER, STABLE, Group, Member, drop
from chaos._core.parts.sink cimport Sink, Write
from chaos._core.parts.topic cimport BUFFERED, Batch, Topic
from chaos._core.records.ledger cimport DONE, FAILED, IS_TOUCHED, UNCLAIMED
from chaos._core.records.operation cimport (
    CUT, FLAWED, INTACT, ISOLATED, MISSING, NEVER, NOBODY, NOTHING, RUNNING, SUCCEEDED, Op,
)
from chaos._core.records.site cimport Site

cdef enum:
    WAKE = FIRST_OWN_TIMER

cdef struct Worker:
    Op* op  # the operation for its record, whose `tag` is this worker's number; NULL while idle
    int32_t position  # of that record
    int32_t next_idle

cdef struct Consumer:
    Op* fetcher  # a fetch, or the commit that comes before processing; NULL while there is none
    Op* committer  # the commit that comes after processing, or NULL
    Worker* workers
    int32_t busy, first_idle  # the number of busy workers, and the first idle one
    Batch* buffer  # a ring
    int32_t head, held  # the index of the current batch, and the number of batches in the buffer
    int32_t position  # of the next record to begin, in the current batch
    int32_t fetches, commits  # counts so far, to key their draws
    uint32_t wake_ticket  # while the fetcher waits for a record to arrive
    uint8_t died_busy  # it stopped with a batch held or on its way, and has been given no partitions since
    uint8_t has_done_last, has_committed  # the current batch's last record is done; and its commit has ended
    Batch incoming  # the batch that the fetcher is bringing


@cython.final
cdef class Consumers(Group):
    """The system of `kind = "consumers"`."""

    cdef Site fetching, processing, committing
    cdef Topic topic
    cdef readonly Sink sink
    cdef Consumer* all
    cdef int32_t batch, room  # the most records in a batch, and batches in a buffer
    cdef int32_t in_flight
    cdef bint commits_early  # it commits once the batch's last record is done, though earlier ones may not be
    # With `commits_first`, a consumer commits a batch before it processes it.
    cdef bint commits_first, is_transactional, awaits_commit, fences_commits, fences_writes
    cdef Dist fetch_time, commit_time
    cdef uint64_t fetch_stream, commit_stream
    cdef int32_t allowed_deaths  # a record fails if more consumers than this have crashed while processing it
    cdef dict deaths_by_record
    cdef int32_t last_busy  # where the search for a consumer with work left resumes
    cdef int64_t deaths, fenced, finished, max_lag_ns
    cdef double lag_ns  # summed over the finished records

    def __init__(self, Kernel kernel, workload, *, skew, retention, batch, prefetch, commit, await_commit, fence,
                 fetch_time, commit_time, replace, allowed_deaths, in_flight, **group):
        Group.__init__(self, kernel, workload, **group)
        self.fetching, self.committing = kernel.sites["fetch"], kernel.sites["commit"]
        self.processing = kernel.sites["process"]
        self.batch, self.room = min(batch, self.count), prefetch + 1
        self.commits_first, self.is_transactional = commit == "before", commit == "transactional"
        self.awaits_commit, self.commits_early = await_commit, commit == "after"
        self.in_flight = min(in_flight, self.batch)
        self.fences_commits, self.fences_writes = fence != "nothing", fence == "writes"
        self.fetch_time, self.fetch_stream = dist_of(fetch_time), self.stream("fetch")
        self.commit_time, self.commit_stream = dist_of(commit_time), self.stream("commit")
        self.repairs_take(replace)
        self.reassigns = True
        self.allowed_deaths, self.deaths_by_record = INT32_MAX if allowed_deaths is None else allowed_deaths, {}
        self.topic = Topic(kernel, self.count, self.partitions, self.consumers, retention)
        self.topic.fill(self.submit_ns, skew)
        self.sink = Sink(self.ledger, self.partitions, self.consumers, self.batch if self.is_transactional else 0)
        self.all = <Consumer*>self.arena.zeros(self.consumers, sizeof(Consumer))
        cdef Batch* buffers = <Batch*>self.arena.zeros(<int64_t>self.consumers * self.room, sizeof(Batch))
        cdef Worker* workers = <Worker*>self.arena.zeros(<int64_t>self.consumers * self.in_flight, sizeof(Worker))
        cdef int64_t index
        for index in range(self.consumers):
            self.all[index].buffer = buffers + index * self.room
            self.all[index].workers = workers + index * self.in_flight
        for index in range(<int64_t>self.consumers * self.in_flight):
            workers[index].next_idle = index % self.in_flight + 1

    cdef int assign(self, int32_t consumer, int32_t first, int32_t end) except -1:
        self.all[consumer].died_busy = False
        self.stop_waiting(&self.all[consumer])
        return self.topic.assign(consumer, first, end)

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer != WAKE:
            return Group.ring(self, timer, arg)
        self.all[arg].wake_ticket = 0
        return self.advance(arg)

    # A consumer's steps.

    cdef int advance(self, int32_t consumer) except -1:
        cdef Consumer* it = &self.all[consumer]
        cdef Member* member = &self.members[consumer]
        self.k.wants_dispatch = True
        if not member.is_alive:
            return 0
        if it.held and it.busy < self.in_flight:
            self.work(consumer)
        if it.fetcher != NULL:
            return 0
        if not member.must_rejoin:
            return self.fetch(consumer) if it.held < self.room and not it.wake_ticket else 0
        # It rejoins once its buffer is empty, or all that is left is a commit that it does not wait for.
        if not it.held or (it.held == 1 and it.committer != NULL and not it.busy and not self.awaits_commit):
            self.stop_waiting(it)
            self.rejoin(consumer)
        return 0

    cdef int fetch(self, int32_t consumer) except -1:
        cdef Consumer* it = &self.all[consumer]
        cdef int64_t wait_ns = self.topic.wait_ns(consumer)
        if wait_ns == NEVER:
            return 0
        if wait_ns:
            self.k.expect(later(self.k.now_ns, wait_ns))
            it.wake_ticket = self.k.schedule(wait_ns, NORMAL, FIRST_TIMER + WAKE, consumer)
            return 0
        self.topic.read(consumer, self.batch, &it.incoming)
        it.incoming.generation = self.members[consumer].generation
        it.fetches += 1
        it.fetcher = self.k.open(self.fetching, NOBODY, it.fetches)
        cdef int64_t duration_ns = sample(&self.fetch_time, draw(self.fetch_stream, consumer, it.fetches, 0))
        self.k.attempt(it.fetcher, consumer, duration_ns)
        return 0

    cdef int stop_waiting(self, Consumer* it) except -1:
        if it.wake_ticket:
            self.k.queue.cancel(it.wake_ticket)
            it.wake_ticket = 0
        return 0

    cdef int work(self, int32_t consumer) except -1:
        """Begins further records of the current batch, or else its commit, or else the next batch."""
        cdef Consumer* it = &self.all[consumer]
        cdef Batch* batch
        while it.held:
            batch = &it.buffer[it.head]
            if it.position == batch.end and batch.repeats and not it.busy:
                batch.repeats, it.position = batch.repeats - 1, batch.first
            while it.position < batch.end and it.busy < self.in_flight:
                self.begin_next(consumer, batch)
            if it.committer != NULL:
                break
            if not (self.commits_first or it.has_committed):
                if not it.busy or self.commits_early and it.has_done_last:
                    self.commit(consumer, &it.committer)
                break
            if it.busy:
                break
            self.put_down(consumer)
        return 0

    cdef inline int begin_next(self, int32_t consumer, const Batch* batch) except -1:
        """Starts an idle worker on the batch's next record."""
        cdef Consumer* it = &self.all[consumer]
        cdef Worker* worker = &it.workers[it.first_idle]
        cdef int32_t record = self.topic.records[it.position]
        if it.position + 1 < batch.end:  # Speed: a partition's records lie far apart in the workload's columns.
            preload(&self.duration_ns[self.topic.records[it.position + 1]])
        worker.op, worker.position = self.k.open(self.processing, record, 0), it.position
        worker.op.tainted, worker.op.tag = batch.is_damaged, it.first_idle
        it.first_idle, it.busy, it.position = worker.next_idle, it.busy + 1, it.position + 1
        return self.begin_record(worker.op, consumer, self.duration_ns[record])

    cdef int begin_record(self, Op* op, int32_t consumer, int64_t duration_ns) except -1:
        if self.deaths and self.deaths_by_record.get(op.item, 0) > self.allowed_deaths:
            op.resource = consumer
            return self.k.kill(op, self.ledger.intern("its consumers died more often than allowed_deaths"))
        self.k.attempt(op, consumer, duration_ns)
        return 0

    cdef bint is_frozen(self, int32_t consumer) noexcept:
        """Whether a fault has stalled the consumer's whole process now.

        A hang stalls it for good. A delay lengthens the processing of a record by `slowed_ns`, and that stall is placed
        last: the consumer works normally for the record's usual duration, and is frozen for the rest.
        """
        cdef const Op* op
        cdef int32_t place
        for place in range(self.in_flight):
            op = self.all[consumer].workers[place].op
            if op != NULL and op.phase == RUNNING and op.now.frozen and (
                op.now.duration_ns == NEVER
                or self.k.now_ns - op.now.started_ns >= op.now.duration_ns - op.now.slowed_ns
            ):
                return True
        return False

    cdef int commit(self, int32_t consumer, Op** thread) except -1:
        """Begins a commit. `thread` is the consumer's `fetcher` or its `committer`, whichever makes it."""
        cdef Consumer* it = &self.all[consumer]
        it.commits += 1
        thread[0] = self.k.open(self.committing, NOBODY, it.commits)
        cdef int64_t duration_ns = sample(&self.commit_time, draw(self.commit_stream, consumer, it.commits, 0))
        self.k.attempt(thread[0], consumer, duration_ns)
        return 0

    cdef void take_in(self, int32_t consumer) noexcept:
        """Adds the fetcher's batch to the buffer."""
        cdef Consumer* it = &self.all[consumer]
        it.buffer[(it.head + it.held) % self.room] = it.incoming
        it.held += 1
        if it.held == 1:
            self.pick_up(consumer)

    cdef void pick_up(self, int32_t consumer) noexcept:
        """Makes the buffer's first batch the current one."""
        cdef Consumer* it = &self.all[consumer]
        it.position, self.members[consumer].batch_since_ns = it.buffer[it.head].first, self.k.now_ns
        it.has_done_last = it.has_committed = False
        if self.is_transactional:
            memset(self.sink.transaction(consumer), 0, (it.buffer[it.head].end - it.position) * sizeof(Write))

    cdef void put_down(self, int32_t consumer) noexcept:
        """Removes the finished batch from the buffer, and makes the next one current."""
        cdef Consumer* it = &self.all[consumer]
        it.head, it.held = (it.head + 1) % self.room, it.held - 1
        self.members[consumer].batch_since_ns = NEVER
        if it.held:
            self.pick_up(consumer)

    cdef int empty_buffer(self, int32_t consumer) except -1:
        """Drops all that the consumer has fetched and not finished."""
        cdef Consumer* it = &self.all[consumer]
        cdef Op* fetcher = it.fetcher
        cdef Batch* batch
        cdef Op* committer = it.committer
        cdef int32_t place, unfinished = it.position
        for place in range(self.in_flight if it.busy else 0):
            if it.workers[place].op != NULL:
                unfinished = min(unfinished, it.workers[place].position)
                drop(self.k, _rest(it, place))
        it.committer = NULL
        drop(self.k, committer)
        if self.commits_first:
            for place in range(it.held):
                batch = &it.buffer[(it.head + place) % self.room]
                self.topic.add_gap(batch.first if place else unfinished, batch.end, BUFFERED)
            if fetcher != NULL and self.topic.partitions[it.incoming.partition].committed >= it.incoming.next:
                self.topic.add_gap(it.incoming.first, it.incoming.end, BUFFERED)
        it.held, it.fetcher, self.members[consumer].batch_since_ns = 0, NULL, NEVER
        return drop(self.k, fetcher)

    # The true effects of operations, which the consumer may never hear of.

    cdef int apply(self, Op* op) except -1:
        cdef Consumer* it = &self.all[op.resource]
        cdef Batch* batch = &it.buffer[it.head]
        cdef Write* write
        if op.site == <void*>self.processing:
            if self.fences_writes and self.is_stale(op.resource, batch.generation):
                batch.is_refused = True
            elif self.is_transactional:
                write = &self.sink.transaction(op.resource)[it.workers[op.tag].position - batch.first]
                write.is_flawed, write.is_keyed = op.now.work == FLAWED, op.once
                write.copies += not write.is_flawed and write.copies < UINT8_MAX
            else:
                self.sink.write(op.item, batch.partition, op.now.work == FLAWED)
        elif op.site == <void*>self.committing:
            self.store(op.resource, &it.incoming if self.commits_first else batch)
        elif op.site == <void*>self.beating:
            self.members[op.resource].heard_ns = self.k.now_ns
        return 0

    cdef int store(self, int32_t consumer, Batch* batch) except -1:
        """A commit reaches the broker. A transaction's writes take effect with it, and only once."""
        cdef int32_t place
        cdef Write* writes = self.sink.transaction(consumer)
        if self.fences_commits and self.is_stale(consumer, batch.generation):
            batch.is_refused = True
            return 0
        self.topic.commit(batch)
        if self.is_transactional:
            for place in range(batch.end - batch.first):
                self.sink.publish(&writes[place], self.topic.records[batch.first + place], batch.partition)
                writes[place].copies = writes[place].is_flawed = 0
            self.claim_transaction(consumer, batch)
        return 0

    # The replies that the consumer gets, and how it reacts.

    cdef bint is_orphan(self, Op* op) noexcept:
        """Whether its consumer was restarted or quarantined while the policies were deciding about its failure."""
        cdef const Op* own = op.sibling if op.is_hedge else op
        cdef Consumer* it = &self.all[op.resource]
        if op.site == <void*>self.processing:
            return own != it.workers[op.tag].op
        return own != it.committer and own != it.fetcher and own != self.members[op.resource].heartbeat

    cdef int launch(self, Op* op) except -1:
        if self.is_orphan(op):
            self.k.close(op)
        elif op.site == <void*>self.processing:
            self.begin_record(op, op.resource, self.duration_ns[op.item])
        else:
            self.k.attempt(op, op.resource, op.nominal_ns)
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        cdef int32_t consumer = op.resource
        cdef Consumer* it = &self.all[consumer]
        if fate == ISOLATED and op.item >= 0 and self.ledger.claim_of(op.item) != DONE:
            self.k.progress -= self.ledger.claim_of(op.item) == FAILED  # a repeated failure is not progress
            self.k.claim(op.item, FAILED, op.now.cause)
        if op == it.workers[op.tag].op:
            _rest(it, op.tag)
            self.processed(op, fate == SUCCEEDED)
        elif op == it.committer:
            it.committer = NULL
            self.committed(consumer, fate == SUCCEEDED)
        elif op == it.fetcher:
            it.fetcher = NULL
            if op.site == <void*>self.fetching:
                self.fetched(op, fate == SUCCEEDED)
            elif it.incoming.is_refused:
                self.give_up(consumer, it.incoming.generation)
            else:
                self.take_in(consumer)
        elif op == self.members[consumer].heartbeat:
            self.members[consumer].heartbeat = NULL
            self.k.wants_dispatch = True
            return self.answer_beat(consumer) if fate == SUCCEEDED and op.result else 0
        return self.advance(consumer)

    cdef int fetched(self, Op* op, bint succeeded) except -1:
        """Handles the end of a fetch. One that failed for good is made again after a heartbeat interval."""
        cdef Consumer* it = &self.all[op.resource]
        cdef Batch* batch = &it.incoming
        if not succeeded:
            it.wake_ticket = self.k.schedule(self.heartbeat_ns, NORMAL, FIRST_TIMER + WAKE, op.resource)
            return 0
        if op.result == NOTHING or op.now.damage == MISSING:
            batch.end = batch.first
        elif op.now.damage == CUT:
            batch.end = batch.first + <int32_t>((batch.next - batch.first) * op.now.kept)
        else:
            batch.is_damaged = op.now.damage != INTACT
        batch.repeats = 0 if op.once else op.now.extra_copies
        self.topic.deliver(op.resource, batch)
        if op.now.fault:
            self.touch(batch.first, batch.next)
        if self.commits_first:
            return self.commit(op.resource, &it.fetcher)
        self.take_in(op.resource)
        return 0

    cdef void touch(self, int32_t first, int32_t end) except *:
        """Marks the records at these positions as hit by a fault, since one has hit their fetch."""
        cdef int32_t position
        for position in range(first, end):
            self.ledger.mark(self.topic.records[position], IS_TOUCHED)
            self.k.note(self.topic.records[position], NOBODY, "a fault has hit its batch")

    cdef int processed(self, Op* op, bint succeeded) except -1:
        cdef Consumer* it = &self.all[op.resource]
        cdef Batch* batch = &it.buffer[it.head]
        cdef int32_t position = it.workers[op.tag].position
        if batch.is_refused and it.committer == NULL and not it.has_committed:
            self.empty_buffer(op.resource)
            return self.give_up(op.resource, batch.generation)
        if self.is_transactional:
            self.sink.transaction(op.resource)[position - batch.first].succeeded |= succeeded
        elif succeeded:
            self.claim_done(op.item)
        it.has_done_last |= position == batch.end - 1 and not batch.repeats
        return 0

    cdef int committed(self, int32_t consumer, bint succeeded) except -1:
        """Handles the end of a commit.

        A failed plain commit is ignored, since the next one supersedes it. A failed transaction must be redone.
        """
        cdef Consumer* it = &self.all[consumer]
        cdef Batch* batch = &it.buffer[it.head]
        cdef bint is_aborted = self.is_transactional and not succeeded
        if self.is_transactional and succeeded and not batch.is_refused:
            self.claim_transaction(consumer, batch)
        if batch.is_refused:
            self.give_up(consumer, batch.generation)
        if is_aborted or (batch.is_refused and batch.generation == self.members[consumer].generation):
            self.members[consumer].must_rejoin = True
            return self.empty_buffer(consumer)
        it.has_committed = True
        return 0

    cdef int give_up(self, int32_t consumer, int32_t generation) except -1:
        """The broker refused a stale commit or write (fencing). The consumer must rejoin, unless it already has."""
        self.fenced += 1
        self.members[consumer].must_rejoin |= generation == self.members[consumer].generation
        return self.k.note(NOBODY, consumer, "is fenced off, as the partition is no longer its own")

    cdef int claim_transaction(self, int32_t consumer, const Batch* batch) except -1:
        cdef int32_t place
        for place in range(batch.end - batch.first):
            if self.sink.transaction(consumer)[place].succeeded:
                self.claim_done(self.topic.records[batch.first + place])
        return 0

    cdef int claim_done(self, int32_t record) except -1:
        cdef int64_t lag_ns = self.k.now_ns - self.submitted_ns(record)
        if self.ledger.claim_of(record) == DONE:
            return 0
        self.finished += 1
        self.lag_ns += lag_ns
        self.max_lag_ns = max(self.max_lag_ns, lag_ns)
        return self.k.claim(record, DONE, 0)

    # Deaths, and the end of the run.

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        self.deaths += 1
        return self.stop(resource)

    cdef int restore(self, int32_t resource) except -1:
        self.come_up(resource)
        return self.advance(resource)

    cdef list work_on(self, int32_t resource):
        cdef const Consumer* it = &self.all[resource]
        cdef const Op* op
        cdef int32_t place
        found = []
        for place in range(self.in_flight + 1):
            op = it.workers[place].op if place < self.in_flight else it.committer
            if op != NULL:
                found += [op.id] if op.sibling == NULL else [op.id, op.sibling.id]
        return found

    cdef list records_in_flight(self, int32_t consumer):
        cdef const Worker* workers = self.all[consumer].workers
        cdef int32_t place
        return [workers[place].op.item for place in range(self.in_flight) if workers[place].op != NULL]

    cdef int withhold(self, int32_t resource) except -1:
        self.stop(resource)
        return self.expel(resource, "leaves the group")

    cdef int stop(self, int32_t consumer) except -1:
        cdef Consumer* it = &self.all[consumer]
        if not self.members[consumer].is_alive:
            return 0
        # The records are blamed here and not in `crash`. If the crash leads to a quarantine, `withhold` is
        # called first, and leaves no record in flight.
        if self.k.is_crashed(consumer):
            for record in self.records_in_flight(consumer):
                self.deaths_by_record[record] = self.deaths_by_record.get(record, 0) + 1
                self.ledger.mark(record, IS_TOUCHED)
        it.died_busy = it.held or it.fetcher != NULL
        self.claim_unanswered(it)
        self.empty_buffer(consumer)
        self.stop_waiting(it)
        self.k.wants_dispatch = True
        return self.go_down(consumer)

    cdef int claim_unanswered(self, const Consumer* it) except -1:
        """Claims as done the records in flight that took effect and are committed, though no reply came."""
        cdef const Worker* worker
        cdef int32_t place
        for place in range(self.in_flight if it.busy and (self.commits_first or it.has_done_last) else 0):
            worker = &it.workers[place]
            if worker.op != NULL and self.ledger.is_whole(worker.op.item) and (
                self.commits_first or worker.position < self.topic.partitions[it.buffer[it.head].partition].committed
            ) and self.ledger.claim_of(worker.op.item) == UNCLAIMED:
                self.claim_done(worker.op.item)
        return 0

    cdef int dispatch(self) except -1:
        """Ends the run once every partition is committed to its end, or read to its end by a living owner."""
        cdef bint is_consumed = self.topic.consumed == self.count
        cdef int32_t consumer, _step
        if not is_consumed and (self.stage != STABLE or not self.enrolled):
            return 0
        for _step in range(self.consumers):
            if self.has_work_left(self.last_busy, is_consumed):
                return 0
            self.last_busy = (self.last_busy + 1) % self.consumers
        for consumer in range(self.consumers):
            self.claim_unanswered(&self.all[consumer])
        return self.k.finish()

    cdef bint has_work_left(self, int32_t consumer, bint is_consumed) noexcept:
        """Whether the consumer has work left.

        An expelled consumer that still runs (a zombie) counts unless it hangs, as it can still repeat a record.
        """
        cdef Consumer* it = &self.all[consumer]
        cdef int32_t place
        if not self.members[consumer].is_enrolled:
            for place in range(self.in_flight):
                if _moves(it.workers[place].op):
                    return True
            return _moves(it.committer) or _moves(it.fetcher)
        if it.held or it.fetcher != NULL:
            return True
        return not is_consumed and (it.died_busy or self.topic.readers[consumer].count)

    def metrics(self):
        self.topic.measure_lag()
        return Group.metrics(self) | {
            "max_lag": self.topic.max_lag,
            "mean_lag_s": self.lag_ns / self.finished / 1e9 if self.finished else 0.0,
            "max_lag_s": self.max_lag_ns / 1e9,
            "redelivered": self.topic.redelivered,
            "expired": self.topic.expired(),
            "out_of_order": self.sink.out_of_order,
            "fenced": self.fenced,
            "consumer_deaths": self.deaths,
        }

    def whereabouts(self, int32_t item):
        return self.topic.whereabouts(item)


cdef inline Op* _rest(Consumer* it, int32_t worker) noexcept:
    """Makes the worker idle, and returns the operation that it had."""
    cdef Op* op = it.workers[worker].op
    it.workers[worker].op, it.workers[worker].next_idle = NULL, it.first_idle
    it.first_idle, it.busy = worker, it.busy - 1
    return op


cdef inline bint _moves(const Op* op) noexcept:
    """Whether the operation or its hedge has an event to come, and so does not hang."""
    return op != NULL and (op.ticket or (op.sibling != NULL and op.sibling.ticket))
