"""A test runner in ReFrame's manner: it builds each test, submits it to a cluster, and polls.

The runner does one thing at a time. It keeps at most `max_jobs` tests under way and holds the rest.
Whenever a test ends it starts a held one, and if that test failed, it does so inside its failure handler.
"""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from chaos._core.base.draws cimport CONSTANT, HORIZON_NS, Dist, dist_of, draw, later, sample
from chaos._core.base.table cimport Fifo, Table, unlikely
from chaos._core.kernel.clock cimport PROGRESS_ATTEMPTS
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.parts.allocator cimport WIDE
from chaos._core.parts.cluster cimport Cluster
from chaos._core.parts.graph cimport Graph
from chaos._core.records.ledger cimport Gauge
from chaos._core.records.operation cimport (
    CUT, MISSING, NOBODY, NO_TEXT, OPEN, REMOTE, REPLACED, RUNNING, SUBSTITUTED, SUCCEEDED, UNANSWERED, WATCHED, WHOLE,
    Op, Terms, serial_of,
)
from chaos._core.records.site cimport Site

cdef enum:
    ARRIVAL = 1
    POLL_DUE

cdef enum JobState:
    UNKNOWN_TO_CLUSTER
    PENDING
    UNDER_WAY
    COMPLETED
    BROKEN

cdef dict STATE_NAMES = {
    **dict.fromkeys(["PENDING", "CONFIGURING", "REQUEUED", "SUSPENDED"], PENDING),
    **dict.fromkeys(["RUNNING", "COMPLETING", "UNKNOWN"], UNDER_WAY),
    "COMPLETED": COMPLETED,
    **dict.fromkeys(["FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED"], BROKEN),
}

cdef Terms NO_TERMS

# One attempt at running a test: the runner's view of its job, and the job's true state in the cluster.
cdef struct Job:
    Op* watched  # the runner's view of the job; NULL once the runner has stopped waiting for it
    Op* remote  # the job itself; NULL before it is submitted and after it ends
    int32_t item, cause, resource, attempt, polls  # `cause` is the text id to give if a poll says that it failed
    uint8_t state, submitted  # its true `JobState`; and whether the runner believes that the cluster has it
    # Whether `terms_table` has the job's `Terms`. They are copied there since the submission may reach the cluster
    # after `watched` has gone.
    uint8_t has_terms


@cython.final
cdef class Runner(Cluster):
    """The client, together with the cluster that it submits to. chaos/_models/runner.py explains the settings."""

    # A build is at `recovery` if it starts inside the failure handler, and otherwise at `direct`.
    cdef Site direct, recovery, submit, poll, cancel_site, report
    cdef Graph graph
    cdef int32_t max_jobs, failed_text
    cdef Dist build, submit_time
    cdef int64_t poll_every_ns
    cdef uint64_t build_stream, submit_stream
    cdef Gauge under_way
    cdef Table job_table, terms_table
    cdef int32_t jobs
    cdef Table job_of  # for each remote operation's id, its row of `job_table`
    # `held` has items, and the others have rows of `job_table`. Jobs wait in `to_poll` for the next round of polling,
    # and in `to_check` for their turn in the present round.
    cdef Fifo held, to_submit, to_cancel, to_poll, to_check
    cdef uint8_t* was_held
    cdef int64_t* held_after_ns  # for each test, the time from its arrival until it was held
    cdef uint8_t* badly_built
    cdef bint busy  # the runner is in a build, a submission, a poll, a cancellation or the report
    cdef bint handling_failure, has_timer, reported
    cdef int64_t poll_due_ns  # when the next round of polling begins; 0 if no job waits for one
    cdef bint is_undisturbed  # the scenario has no fault or policy, so no test's end needs an event of its own
    # Speed: if there is also no trace or time limit, nothing looks at the WATCHED operations (the runner's views of its
    # jobs). The one record `stand_in` then serves for them all.
    cdef bint is_unobserved
    cdef Op stand_in
    cdef int64_t most_held
    cdef bint skips_records  # builds and submissions may take the fast path `Kernel.perform`
    cdef int32_t spare_job  # the first free row of `job_table`, from 1; its `item` links to the next

    def __init__(self, Kernel kernel, workload, *, max_jobs, serial, build, submit, poll_every, **cluster):
        Cluster.__init__(self, kernel, workload, **cluster)
        self.direct, self.recovery = kernel.sites["build.direct"], kernel.sites["build.recovery"]
        self.submit, self.poll = kernel.sites["submit"], kernel.sites["poll"]
        self.cancel_site, self.report = kernel.sites["cancel"], kernel.sites["report"]
        self.graph = Graph(kernel, workload)
        self.failed_text = self.ledger.intern("the job is reported as failed")
        self.max_jobs = 1 if serial else max_jobs
        self.build, self.submit_time, self.poll_every_ns = dist_of(build), dist_of(submit), poll_every
        self.build_stream, self.submit_stream = self.stream("build"), self.stream("submit")
        self.under_way = self.ledger.gauge("tests under way", self.max_jobs)
        self.job_table, self.job_of = Table(sizeof(Job), self.count), Table(sizeof(int32_t))
        self.terms_table = Table(sizeof(Terms))
        # A serial runner takes each test to its end before it looks at the next, so it holds none.
        self.held = None if serial else Fifo()
        self.to_submit, self.to_cancel, self.to_poll, self.to_check = Fifo(), Fifo(), Fifo(), Fifo()
        self.was_held = <uint8_t*>self.arena.zeros(self.count, 1)
        self.held_after_ns = <int64_t*>self.arena.zeros(self.count, sizeof(int64_t))
        self.badly_built = <uint8_t*>self.arena.zeros(self.count, 1)

    cdef inline Job* job(self, int32_t index) noexcept:
        return <Job*>self.job_table.data + index

    cdef int start(self) except -1:
        cdef int32_t item
        self.is_undisturbed = all([(<Site>site).is_quiet() for site in self.k.sites.values()])
        # Skipping records changes the jobs' ids, which can affect a wide job's nodes, and hedges.
        self.skips_records = self.job_site.is_quiet() and self.job_site.runs_on.is_quiet() and self.k.trace is None
        for item in range(self.count if self.size != NULL else 0):
            self.skips_records &= self.size[item] < WIDE  # see WIDE in parts/allocator.pxd
        self.is_unobserved = self.is_undisturbed and self.skips_records and self.k.limit_ns == HORIZON_NS
        self.stand_in.phase = RUNNING
        return self.graph.admit(ARRIVAL)

    cdef int ring(self, int timer, int32_t arg) except -1:
        self.k.wants_dispatch = True
        if timer == POLL_DUE:
            self.has_timer = False
            return 0
        return self.graph.admit(ARRIVAL) if timer == ARRIVAL else Cluster.ring(self, timer, arg)

    cdef int dispatch(self) except -1:
        """Takes the runner's next steps.

        A busy runner cannot poll, so only an idle one needs a timer for that.
        """
        cdef int64_t events
        cdef bint is_new_instant = True
        while is_new_instant:
            self.k.wants_dispatch = False
            if self.could_start():
                self.schedule()
            self.begin_round_if_due()
            events = self.k.events
            while not self.busy and self.k.events == events and self.next_step():
                pass
            is_new_instant = self.k.events != events  # `Kernel.perform` has moved the clock
            if is_new_instant and self.k.queue.has_event_at(self.k.now_ns):
                self.k.wants_dispatch = True
                return 0
        if self.poll_due_ns and not (self.busy or self.has_timer):
            self.has_timer = True
            self.k.after(self.poll_due_ns - self.k.now_ns, POLL_DUE, 0)
        return 0

    cdef inline int begin_round_if_due(self) except -1:
        if not 0 < self.poll_due_ns <= self.k.now_ns:
            return 0
        self.poll_due_ns = 0
        if self.to_check.empty():
            self.to_check, self.to_poll = self.to_poll, self.to_check
        while not self.to_poll.empty():
            self.to_check.push(self.to_poll.pop())
        return 0

    cdef inline int await_round(self, int32_t index) except -1:
        """Puts the job on the list for the next round of polling."""
        self.begin_round_if_due()
        self.poll_due_ns = self.poll_due_ns or later(self.k.now_ns, self.poll_every_ns)
        return self.to_poll.push(index)

    cdef inline bint next_step(self) except -1:
        """Starts the most urgent task. Returns whether there was one."""
        cdef bint has_room = self.under_way.level < self.max_jobs
        if unlikely(not self.to_cancel.empty()):
            self.ask(self.cancel_site, self.to_cancel.pop(), 0)
        elif not self.to_submit.empty():
            self.begin_submit(self.to_submit.pop())
        elif has_room and self.held is not None and not self.held.empty():
            self.begin_build(self.recovery if self.handling_failure else self.direct, self.held.pop())
        elif has_room and not self.graph.ready.empty():
            self.begin_build(self.direct, self.graph.ready.pop())
        elif self.held is not None and not self.graph.ready.empty():
            self.hold_ready_tests()
        elif not self.to_check.empty():
            self.check_jobs()
            self.k.wants_dispatch &= not self.is_undisturbed
        elif self.ledger.open == 0 and not self.reported:
            self.reported = self.busy = True
            self.k.attempt(self.k.open(self.report, NOBODY, 0), NOBODY, 0)
        else:
            self.handling_failure = False
            return False
        return True

    cdef int hold_ready_tests(self) except -1:
        cdef Fifo ready = self.graph.ready
        cdef int64_t place
        cdef int32_t item
        for place in range(ready.head, ready.tail):
            item = ready.ring[place & ready.mask]
            self.was_held[item] = True
            if self.k.now_ns != self.submitted_ns(item):  # Speed: a page that is never written costs nothing
                self.held_after_ns[item] = self.k.now_ns - self.submitted_ns(item)
            if self.k.trace is not None:
                self.k.note(item, NOBODY, "held, as max_jobs are under way")
        if self.held.empty():
            self.held, self.graph.ready = ready, self.held
        while not self.graph.ready.empty():
            self.held.push(ready.pop())
        self.most_held = max(self.most_held, self.held.tail - self.held.head)
        return 0

    cdef inline int begin_build(self, Site site, int32_t item) except -1:
        cdef int64_t build_ns = _time_ns(&self.build, self.build_stream, item)
        self.handling_failure = False
        self.under_way.add(1)
        if self.skips_records and self.k.perform(site, item, 0, NOBODY, build_ns):
            return self.watch(item)
        self.busy = self.badly_built[item] = True  # until the build has really taken place
        self.k.attempt(self.k.open(site, item, 0), NOBODY, build_ns)
        return 0

    cdef inline int watch(self, int32_t item) except -1:
        """Opens the watched operation of a test that is built, and whose job is to be submitted."""
        if self.is_unobserved:
            return self.to_submit.push(self.add_job(&self.stand_in, item, 0))
        cdef Op* watched = self.k.open(self.job_site, item, 0)
        watched.role = WATCHED
        return self.launch(watched)

    cdef int ask(self, Site site, int32_t index, int64_t duration_ns) except -1:
        """Begins a submission, a poll or a cancellation for that job. A poll's number goes into its serial."""
        cdef Job* job = self.job(index)
        cdef Op* op = self.k.open(site, job.item, _serial(job) | (job.polls & 0xFFFFF if site is self.poll else 0))
        op.tag, op.value = index, job.state
        self.busy = True
        self.k.attempt(op, NOBODY, duration_ns)
        return 0

    cdef inline int begin_submit(self, int32_t index) except -1:
        cdef Job* job = self.job(index)
        if job.watched == NULL or job.watched.phase != RUNNING:
            return 0
        cdef int64_t submit_ns = _time_ns(&self.submit_time, self.submit_stream, job.item)
        if not (self.skips_records and self.k.perform(self.submit, job.item, _serial(job), NOBODY, submit_ns)):
            return self.ask(self.submit, index, submit_ns)
        self.create_job(index)
        return self.was_submitted(index)

    cdef inline int was_submitted(self, int32_t index) except -1:
        self.job(index).submitted = True
        return self.to_cancel.push(index) if self.job(index).watched == NULL else self.await_round(index)

    cdef int check_jobs(self) except -1:
        """Polls the jobs in `to_check`, and stops at the first poll that needs an operation of its own."""
        cdef bint is_quiet = self.poll.is_quiet(), goes_on
        cdef int64_t place, first = self.to_check.head, end = self.to_check.tail, polled = 0
        self.to_poll.reserve(end - first)
        # Speed: a test is polled many times, so the loop works on the two rings directly.
        cdef int32_t* due = self.to_check.ring
        cdef int32_t* again = self.to_poll.ring
        cdef int64_t due_mask = self.to_check.mask, again_mask = self.to_poll.mask, tail = self.to_poll.tail
        cdef Job* jobs = self.job(0)
        cdef int32_t index, asked = NOBODY
        if self.is_unobserved:  # Speed: jobs that are still PENDING go straight to the next round, without a branch
            end = first
            for place in range(first, self.to_check.tail):
                again[tail & again_mask] = due[end & due_mask] = index = due[place & due_mask]
                goes_on = jobs[index].state == PENDING
                tail, end = tail + goes_on, end + 1 - goes_on
            polled, self.to_check.tail = self.to_check.tail - end, end
        for place in range(first, end):
            index = due[place & due_mask]
            if unlikely(jobs[index].watched == NULL):
                continue
            jobs[index].polls += 1
            if unlikely(jobs[index].state == UNKNOWN_TO_CLUSTER or not is_quiet):
                asked, end = index, place + 1
                break
            polled += 1
            if jobs[index].state == COMPLETED and self.is_undisturbed:
                self.passes_at_once(&jobs[index])
            elif jobs[index].state >= COMPLETED:
                self.learn(index, jobs[index].state)
            else:
                jobs[index].watched.resource = jobs[index].resource
                again[tail & again_mask] = index
                tail += 1
        self.to_check.head, self.to_poll.tail = end, tail
        self.poll.visits += polled
        if not self.poll_due_ns and not self.to_poll.empty():
            self.poll_due_ns = later(self.k.now_ns, self.poll_every_ns)
        return self.ask(self.poll, asked, 0) if asked >= 0 else 0

    cdef inline int passes_at_once(self, Job* job) except -1:
        """Fast path, for a run without faults or policies: ends a completed job's test without an event."""
        job.submitted, job.watched.resource = False, job.resource
        if not self.is_unobserved:
            return self.k.complete_at_once(job.watched)
        cdef int32_t item = job.item
        self.k.fold_success(self.job_site, item, job.resource)
        memset(job, 0, sizeof(Job))  # nothing refers to it any more
        job.item, self.spare_job = self.spare_job, job - self.job(0) + 1
        return self.test_ends(item, True, 0)

    cdef int learn(self, int32_t index, int state) except -1:
        """Acts on what a poll said, true or not."""
        cdef Job* job = self.job(index)
        cdef Op* watched = job.watched
        if watched == NULL:
            return 0
        watched.resource = job.resource
        if state < COMPLETED:
            return self.await_round(index)
        job.submitted = False  # as far as the runner knows, there is nothing left to cancel
        return self.k.complete(watched, NO_TEXT if state == COMPLETED else job.cause)

    cdef inline int32_t add_job(self, Op* watched, int32_t item, int32_t attempt) except -1:
        cdef int32_t index = self.spare_job - 1 if self.spare_job else self.jobs
        cdef Job* job = <Job*>self.job_table.at(index)
        self.jobs += not self.spare_job
        self.spare_job = job.item
        job.watched, job.item, job.resource, job.attempt, job.cause = watched, item, NOBODY, attempt, self.failed_text
        self.k.wants_dispatch = True
        return index

    cdef int launch(self, Op* op) except -1:
        cdef Terms* terms
        if op.site == <void*>self.poll:
            op.value = self.job(op.tag).state
        if op.role != WATCHED:
            return System.launch(self, op)
        op.tag = self.add_job(op, op.item, op.attempt)
        cdef Job* job = self.job(op.tag)
        if self.k.attempt(op, NOBODY, OPEN):
            job.has_terms = op.once or op.atomic or op.checkpoints.every_ns != 0
            if job.has_terms:
                terms = <Terms*>self.terms_table.at(op.tag)
                terms.once, terms.atomic, terms.checkpoints = op.once, op.atomic, op.checkpoints
            self.to_submit.push(op.tag)
        return 0

    cdef int apply(self, Op* op) except -1:
        cdef Job* job
        if op.site == <void*>self.direct or op.site == <void*>self.recovery:
            self.badly_built[op.item] = op.now.work != WHOLE
        elif op.site == <void*>self.submit:
            self.create_job(op.tag)
        elif op.site == <void*>self.cancel_site:
            job = self.job(op.tag)
            if job.remote != NULL:
                self.cancel_job(job.remote)
                job.remote, job.state = NULL, BROKEN
        return 0

    cdef inline int create_job(self, int32_t index) except -1:
        """Puts the job in the cluster.

        If a submission takes effect twice, the runner knows only the later job.
        """
        cdef Job* job = self.job(index)
        cdef const Terms* terms = <Terms*>self.terms_table.data + index if job.has_terms else &NO_TERMS
        cdef Op* op = self.k.open_remote(self.job_site, job.item, terms)
        op.tainted = self.badly_built[job.item]
        (<int32_t*>self.job_of.at(op.id))[0] = index
        job.remote, job.state = op, PENDING
        return self.enqueue(~op.id)

    cdef int job_starts(self, Op* op) except -1:
        cdef Job* job = self.job((<int32_t*>self.job_of.data)[op.id])
        if job.remote == op and not self.is_unobserved:  # otherwise only its end matters
            job.state, job.resource = UNDER_WAY, self.allocator.first_node(op.id)
        return 0

    cdef int release(self, Op* op) except -1:
        cdef bint wants_dispatch = self.k.wants_dispatch
        if op.role != WATCHED:
            Cluster.release(self, op)
            if self.is_unobserved and not self.could_start():  # Speed: nothing follows until the next poll
                self.k.wants_dispatch = wants_dispatch
            return 0
        cdef Job* job = self.job(op.tag)
        job.watched = NULL
        if job.submitted:
            self.to_cancel.push(op.tag)
        self.k.wants_dispatch = True
        return 0

    cdef Op* work_behind(self, Op* op) noexcept:
        return self.job(op.tag).remote if op.role == WATCHED else op

    cdef int32_t inspect(self, Op* op) except -2:
        """Reads a poll's reply."""
        text = str(self.ledger.texts[op.now.text]).strip() if op.now.damage == REPLACED else None
        if op.now.damage == MISSING or text == "" or (text is None and <int>op.value == UNKNOWN_TO_CLUSTER):
            return self.ledger.intern("no record of the job")
        if op.now.damage == CUT:
            return self.ledger.intern("the reply is cut short")
        if text is not None:
            if text.upper() not in STATE_NAMES:
                return self.ledger.intern(f"unknown job state {text!r}")
            op.value = STATE_NAMES[text.upper()]
        return NO_TEXT

    cdef int settle(self, Op* op, int fate) except -1:
        cdef Op* watched
        self.k.wants_dispatch |= not (op.role == REMOTE and self.is_unobserved)
        if op.role == REMOTE:
            return self.job_ends(op, fate)
        if op.role == WATCHED:
            return self.test_ends(op.item, fate == SUCCEEDED, op.now.cause)
        self.busy = False
        if op.site == <void*>self.report:
            return self.k.finish()
        if op.site == <void*>self.cancel_site:
            return 0
        if op.site == <void*>self.direct or op.site == <void*>self.recovery:
            if fate != SUCCEEDED:
                return self.test_ends(op.item, False, op.now.cause)
            return self.watch(op.item)
        watched = self.job(op.tag).watched
        # Every fate after SUCCEEDED and SUBSTITUTED means that the submission or the poll has failed for good.
        if fate > SUBSTITUTED:
            if watched != NULL:
                self.k.cancel(watched.sibling if watched.is_hedge else watched)
                self.test_ends(op.item, False, op.now.cause)
        elif op.site == <void*>self.poll:
            self.learn(op.tag, <int>op.value)
        else:
            self.was_submitted(op.tag)
        return 0

    cdef inline int job_ends(self, Op* op, int fate) except -1:
        cdef Job* job = self.job((<int32_t*>self.job_of.data)[op.id])
        if job.remote != op:
            return 0
        job.remote, job.resource = NULL, op.resource
        job.state = COMPLETED if fate == SUCCEEDED else UNKNOWN_TO_CLUSTER if fate == UNANSWERED else BROKEN
        if job.state == BROKEN:
            job.cause = op.now.cause
        if job.watched != NULL:
            if not self.is_unobserved:
                self.k.remote_ends(op, fate, job.watched)
            if job.attempt < PROGRESS_ATTEMPTS:  # the next round of polling will bring the news
                self.k.expect(later(self.k.now_ns, self.poll_every_ns))
        return 0

    cdef inline int test_ends(self, int32_t item, bint passed, int32_t cause) except -1:
        self.under_way.add(-1)
        self.handling_failure = not passed
        return self.graph.succeed(item) if passed else self.graph.fail(item, cause)

    def metrics(self):
        return {"most_held": self.most_held, **Cluster.metrics(self)}

    def whereabouts(self, int32_t item):
        if self.was_held[item]:
            return "held since", self.submitted_ns(item) + self.held_after_ns[item]
        return self.graph.whereabouts(item)


cdef inline int64_t _time_ns(const Dist* time, uint64_t stream, int32_t item) noexcept:
    return sample(time, 0) if time.shape == CONSTANT else sample(time, draw(stream, item, 0, 0))


cdef inline int32_t _serial(const Job* job) noexcept:
    return serial_of(job.attempt, 0)  # a poll adds its number
