"""The kernel: it runs the event loop, and hands each event to the part that it concerns.

`Kernel` inherits its hot paths, so that they compile inline:

    Clock             time, the queue of events, the digest and the trace
    Resources         their life cycle: crashes, restarts, repairs and quarantine
    Attachments       an attempt's checkpoints, and its transfer over the shared link
    Operations        the life of an attempt
    Decisions         what the policies do about it

And it owns:

    Hits              which faults really had an effect
    TimedFaults       faults that fire at a time of their own, and recorded outages
    MtbfFaults        each resource's time to failure
    LivelockDetector  tells a livelock from a long wait
    Link, Calendar    shared bandwidth and announced maintenance, if the scenario has them
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport stream_key
from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.queue cimport MOST_UPCOMING, Event, Queue
from chaos._core.base.table cimport likely, prefetch, unlikely
from chaos._core.kernel.clock cimport (
    BACKOFF_ENDS, CHECK_EVERY, DEADLOCKED, FAULT_FIRES, FIRST_TIMER, FLOW_ENDS, MTBF_EXPIRES, OUT_OF_TIME,
    OUTAGE_BEGINS, QUARANTINE_ENDS, REMINDER, REPLY_ARRIVES, RESOURCE_RETURNS, SAVE_IS_DUE, UNDER_WAY, WORK_ENDS,
)
from chaos._core.kernel.decisions cimport Decisions
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.kernel.livelock cimport LivelockDetector
from chaos._core.kernel.mtbf_faults cimport MtbfFaults
from chaos._core.kernel.timed_faults cimport TimedFaults
from chaos._core.records.fault_screen cimport SCREENED_FAULTS, FaultScreen
from chaos._core.records.faults cimport Fault
from chaos._core.records.ledger cimport ERRED
from chaos._core.records.operation cimport (
    ABANDONED, BACKING_OFF, DECIDING, FREE, INQUIRING, PARKED, RUNNING, WAITING, Op,
)
from chaos._core.records.policy cimport Attempt
from chaos._core.records.site cimport Site

cdef dict _WAITING_FOR = {
    WAITING: "waiting for capacity",
    RUNNING: "running",
    BACKING_OFF: "backing off",
    INQUIRING: "being checked",
}


@cython.final
cdef class Kernel(Decisions):
    """One run. Add sites and faults, `attach` a system, `run`, and read the ledger."""

    def __cinit__(self):
        self.livelock = LivelockDetector.__new__(LivelockDetector)

    @property
    def events_since_progress(self):
        return self.livelock.events_since_progress

    def attach(self, Hooks system):
        self.system = system

    def end(self):
        """Drops the hits that are still pending, and whatever refers back to the kernel, to free its memory."""
        cdef Py_ssize_t index
        cdef Op* op
        for index in range(self.op_table.rows):
            op = self.ops[index]
            self.hits.resolve(self, op, False)
            if op.phase == RUNNING and op.now.killed:  # the run ended in that instant, before it could reply
                self.trace_op(ERRED, op, op.now.names, op.now.cause, op.id)
        self.ledger.hits.compact()
        if self.condenser is not None:
            self.condenser.close()
        if self.trace is not None:
            self.trace.compact()
        self.system = self.saver = self.link = self.calendar = self.timed_faults = self.mtbf_faults = None

    cdef int begin(self) except -1:
        cdef Site site
        cdef Fault fault
        cdef bint has_mtbf = False
        self.started = True
        self.view = Attempt()
        self.policy_stream = stream_key(self.seed, "policy")
        met = set()  # the faults seen so far; one that several sites share needs a `site_mask`
        for site in self.sites.values():
            site.starts_fast = self.trace is None and not site.observes_start and not (
                site.runs_on is not None and site.runs_on.has_faults
            )
            site.needs_fault_check = site.simple_fault != NULL or site.by_resource
            site.ends_fast = self.trace is None and not site.observes_success
            for fault in [] if site.is_resource else site.faults + (site.runs_on.faults if site.runs_on else []):
                fault.site_mask = ~<uint64_t>0 if fault in met else 0
                met.add(fault)
            if site.timed_faults and self.timed_faults is None:
                self.timed_faults = TimedFaults(self)
            for fault in site.timed_faults:
                has_mtbf |= fault.has_mtbf
        for site in self.sites.values():
            if len(site.faults) >= SCREENED_FAULTS and not (site.is_resource or self.system.aims_faults):
                site.screen = FaultScreen(site.faults)
        if has_mtbf:
            self.mtbf_faults = MtbfFaults(self.timed_faults)
        self.wants_dispatch = True
        return self.system.start()

    cpdef int run(self) except -1:
        self.paused = False
        return self.loop()

    cpdef int step(self) except -1:
        """Handles one event, or the dispatch at the end of an instant."""
        self.paused = True
        return self.loop()

    cdef int loop(self) except -1:
        if not self.started and self.ending == UNDER_WAY:
            self.begin()
            if self.paused:
                return 0
        cdef Queue queue = self.queue
        while likely(self.ending == UNDER_WAY):
            _advance(self, queue)
            if unlikely(self.paused):
                break
        return 0

    cdef int handle(self, int kind, int32_t arg) except -1:
        """Handles the kernel's own events, except the end of work, which `_advance` handles itself."""
        cdef Op* op
        if kind == FAULT_FIRES:
            return self.timed_faults.fire(arg)
        if kind == RESOURCE_RETURNS or kind == QUARANTINE_ENDS:
            return self.timer_ends(kind, arg)
        if kind >= MTBF_EXPIRES:
            return self.handle_rare(kind, arg)
        op = self.ops[arg]
        if kind == REPLY_ARRIVES:
            return self.reply(op)
        if kind == BACKOFF_ENDS:
            if CHECKED:
                require(op.phase == BACKING_OFF, "only an operation that backs off is launched again")
            op.ticket, op.phase, op.now.started_ns = 0, WAITING, self.now_ns
            return self.owner(op).launch(op)
        return self.alarm_is_due(op, kind)

    cdef int handle_rare(self, int kind, int32_t arg) except -1:
        """Handles the events of the features that most runs do not use."""
        if kind == MTBF_EXPIRES:
            return self.mtbf_faults.expire(arg)
        if kind == OUTAGE_BEGINS:
            return self.timed_faults.outage_begins(arg)
        if kind == SAVE_IS_DUE:
            return self.saver.ring(0, arg)
        if kind == FLOW_ENDS:
            return self.transfer_ends(self.ops[self.link.first_done()])
        self.wants_dispatch |= kind == REMINDER
        return 0

    # The methods through which the base classes notify the objects that the kernel owns.

    cdef int check_progress(self, int64_t events) except -1:
        """Runs after each batch of that many events. It also handles Ctrl-C, and feeds the progress display."""
        PyErr_CheckSignals()
        self.queue.use_buckets(self.now_ns)
        if self.on_progress is not None:
            self.on_progress(self.ledger.items - self.ledger.open, self.ledger.items)
        return self.livelock.check(self, self.timed_faults, events, self.event_budget)

    cdef bint may_terminate(self, const Op* op) noexcept:
        return self.livelock.may_terminate(self, op)

    cdef int note_retry(self, Op* op) except -1:
        return self.livelock.note_retry(self, op)

    cdef int window_opens(self, Fault fault) except -1:
        return 0 if self.timed_faults is None else self.timed_faults.window_opens(fault)

    cpdef int add_resources(self, int64_t count) except -1:
        Decisions.add_resources(self, count)
        if self.timed_faults is not None:
            self.timed_faults.resources_added()
        if self.mtbf_faults is not None:
            self.mtbf_faults.resources_added(self.ledger.resource_table.rows - count)
        return 0

    cpdef int switch_on(self, int32_t resource) except -1:
        if self.mtbf_faults is not None:
            self.mtbf_faults.renew(resource)
        return Decisions.switch_on(self, resource)

    cdef int uptime_changes(self, int32_t resource) except -1:
        return 0 if self.mtbf_faults is None else self.mtbf_faults.uptime_changes(resource)

    cdef int came_up(self, int32_t resource) except -1:
        """Clears what a sticky fault did to the resource, now that it is up again."""
        cdef Fault fault
        for fault in self.faults:
            if fault.broken is not None and fault.broken.flagged(resource):
                fault.broken.data[resource] = False
        return Decisions.came_up(self, resource)

    def unfinished(self, Py_ssize_t most):
        """How many operations are under way, and the first `most`: site, item, resource, since, state, fault.

        Those that a fault has selected come first, and then the oldest.
        """
        cdef Op* op
        cdef Py_ssize_t index
        found = []
        for index in range(self.op_table.rows):
            op = self.ops[index]
            if op.phase not in (FREE, ABANDONED, PARKED, DECIDING):
                state = "waiting for a reply" if op.phase == RUNNING and not op.ticket else _WAITING_FOR[op.phase]
                found.append((not op.now.fault, op.now.started_ns, (<Site>op.site).name, op.item, op.resource,
                              state, op.now.fault - 1))
        found.sort()
        return len(found), [(site, item, resource, since_ns, state, fault)
                            for _, since_ns, site, item, resource, state, fault in found[:most]]


cdef inline int _advance(Kernel k, Queue queue) except -1:
    """One turn of the loop: the dispatch that ends an instant, if that is due, and the next event."""
    cdef Event event
    cdef Op* op
    cdef int kind
    if k.wants_dispatch and not queue.has_event_at(k.now_ns):
        k.wants_dispatch = False
        k.system.dispatch()
        if unlikely(k.ending | k.paused | k.wants_dispatch):
            return 0
    if unlikely(queue.pending == k.background) and k.is_exhausted() and not k.wants_dispatch:
        k.ending = DEADLOCKED
        return 0
    queue.pop(&event)
    if unlikely(event.time_ns > k.limit_ns):
        k.now_ns, k.ending = k.limit_ns, OUT_OF_TIME
        return 0
    if CHECKED:
        require(event.time_ns >= k.now_ns, "time never runs backwards")
    k.now_ns, kind = event.time_ns, event.order & 255
    k.events += 1
    if k.has_many_records:
        if queue.upcoming_count:
            _anticipate(k)
        _fetch(k.ending_in(1))
    k.fold(<uint64_t>event.time_ns << 1 ^ <uint64_t>kind << 56 ^ (event.arg if kind >= FIRST_TIMER else 0))
    if kind == WORK_ENDS:
        op = k.ops[event.arg]
        if k.is_uneventful(op):
            k.succeed(op)
        else:
            k.work_ends(op)
    elif kind >= FIRST_TIMER:
        k.system.ring(kind - FIRST_TIMER, event.arg)
    else:
        k.handle(kind, event.arg)
    if unlikely(k.events & (CHECK_EVERY - 1) == 0):
        k.check_progress(CHECK_EVERY)
    return 0


cdef inline void _fetch(const Op* op) noexcept:
    """Speed: prefetches a record's three cache lines, if there is a record."""
    if op != NULL:
        prefetch(op)
        prefetch(<const char*>op + 64)
        prefetch(<const char*>op + 128)


cdef void _anticipate(Kernel k) noexcept:
    """Speed: prefetches the records of the attempts that are about to end, and has the system prefetch too.

    A run with very many operations mostly waits for memory, and overlapping those waits is far quicker.
    """
    cdef Op* ops[MOST_UPCOMING]
    cdef int index, count = k.queue.upcoming_count
    k.queue.upcoming_count = 0
    for index in range(count):
        ops[index] = k.ops[k.queue.upcoming[index]]
        _fetch(ops[index])
    k.system.anticipate(ops, count)
