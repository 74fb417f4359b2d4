"""The base class for a system written in Python. A subclass overrides the `on_` methods, and names operations by id.

A host for users' code leaves the hooks for operations to a compiled `delegate`. The hooks are those that
system.pyx explains. An id is valid from `open` until `on_settle` returns or `cancel` is called, and is then
reused.
"""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.draws cimport BEYOND_NS, draw, later, mix, sample
from chaos._core.kernel.clock cimport FIRST_TIMER, NORMAL
from chaos._core.records.faults cimport EFFECT_CRASH, EFFECT_DELAY, FOR_AMOUNT, Fault, Visit
from chaos._core.records.ledger cimport EFFECT_MASK, TOOK_EFFECT
from chaos._core.records.operation cimport FREE, NO_TEXT, NOBODY, OPEN, RUNNING, WAITING, WHOLE, Op
from chaos._core.records.site cimport Site

FATES = ("succeeded", "substituted", "isolated", "set aside", "unanswered", "unhandled")
DAMAGES = (None, "replaced", "outdated", "cut", "missing")


cdef class Bridge(System):
    """Offers the kernel to Python. For the life cycle of resources, call `k` itself: see resources.pyx."""

    def __cinit__(self):
        self.running, self.aims_faults = {}, True

    cdef Op* record(self, int op_id) except NULL:
        if not 0 <= op_id < self.k.op_table.rows or self.k.ops[op_id].phase == FREE:
            raise ValueError(f"no operation has the id {op_id}")
        return self.k.ops[op_id]

    def open(self, Site site not None, int32_t item=-1, int32_t serial=0):
        _check(item, self.ledger.items, "item")
        return self.k.open(site, item, serial).id

    def attempt(self, int op_id, int32_t resource=-1, duration_ns=None):
        """Begins an attempt.

        Without a duration, the caller decides when it ends: if this returns true, do the work and call `complete`.
        """
        _check(resource, self.ledger.resource_table.rows, "resource")
        return self.begin_attempt(self.record(op_id), resource, OPEN if duration_ns is None else clamped(duration_ns))

    cdef bint begin_attempt(self, Op* op, int32_t resource, int64_t length_ns) except -1:
        if resource >= 0:
            self.running.setdefault(resource, {})[op.id] = None
            if (<Site>op.site).runs_on is not None:
                self.k.belongs(resource, (<Site>op.site).runs_on)
        return self.k.attempt(op, resource, length_ns)

    def write_effect(self, int op_id):
        """Records that an operation's work took place, although its attempt did not last until the end."""
        cdef Op* op = self.record(op_id)
        op.result = WHOLE
        if (<Site>op.site).main and op.item >= 0:
            self.ledger.take_effect(op.item)
        self.k.trace_op(TOOK_EFFECT, op, 0, 0, op.id)

    def complete(self, int op_id, str error=None):
        self.k.complete(self.record(op_id), NO_TEXT if error is None else self.ledger.intern(error))

    def cancel(self, int op_id):
        cdef Op* op = self.record(op_id)
        cdef bint waiting = op.phase == WAITING
        self.k.cancel(op)
        if waiting:
            self.k.wanted(op)

    def wanted(self, int op_id):
        """Whether a launch that the system queued should still be attempted."""
        return self.k.wanted(self.record(op_id))

    def look(self, int op_id):
        """The operation's item, resource, attempt number, error cause, and the error's `Names` bits (ledger.pxd)."""
        cdef Op* op = self.record(op_id)
        return op.item, op.resource, op.attempt, self.ledger.texts[op.now.cause], op.now.names

    def payload(self, int op_id):
        """How the payload differs from the true one: one of DAMAGES, the value put in, the share kept.

        The last element is the index of the fault that crashed the attempt, or else of the last to hit it; or -1.
        """
        cdef Op* op = self.record(op_id)
        text = None if op.now.text == NO_TEXT else self.ledger.texts[op.now.text]
        return DAMAGES[op.now.damage], text, op.now.kept, op.now.fault - 1

    def offer(self, Fault fault not None, Site site not None, int32_t resource=-1, int32_t attempt=1):
        """Offers one fault something that is not an operation, such as a connection, and counts the hit.

        Returns None if the fault does not select it, and else the time that a delay adds, or 0. The caller
        applies the effect, except the crash of a resource.
        """
        _check(resource, self.ledger.resource_table.rows, "resource")
        cdef Visit visit = Visit(self.k.now_ns, site.key, NOBODY, resource, attempt, <int32_t>fault.visits, -1)
        site.visits += 1
        if not fault.selects(&visit, NULL):
            return None
        self.k.hits.hit_resource(self.k, fault, site, resource)
        if fault.effect == EFFECT_CRASH and site.is_resource:
            self.k.crash(
                site, resource, site.crashed_text if fault.message == NO_TEXT else fault.message,
                fault.down_ns(resource, fault.visits, self.k.now_ns),
            )
        if fault.effect != EFFECT_DELAY:
            return 0
        return sample(&fault.by, draw(mix(fault.stream + <int>FOR_AMOUNT), NOBODY, 0, visit.serial))

    def due_ns(self, Fault fault not None):
        """When a fault with `every` is next ready to select something."""
        return fault.due_ns

    def after(self, delay_ns, int timer, int32_t arg=0):
        """Sets a timer. Returns a ticket with which `cancel_timer` can cancel it until it has fired."""
        # An event's kind must fit in one byte.
        if not 0 <= timer < 256 - FIRST_TIMER:
            raise ValueError(f"no timer has the number {timer}")
        return self.k.schedule(clamped(delay_ns), NORMAL, FIRST_TIMER + timer, arg)

    def cancel_timer(self, uint32_t ticket):
        self.k.queue.cancel(ticket)

    def claim(self, int32_t item, int claim, str cause not None=""):
        _check(item, self.ledger.items, "item", 0)
        # 3 is the ledger's CLAIM_MASK.
        self.k.claim(item, claim & 3, self.ledger.intern(cause))

    def state(self, int32_t item):
        """The item's byte in the ledger."""
        _check(item, self.ledger.items, "item", 0)
        return self.ledger.state[self.ledger.row(item)]

    def mark(self, int32_t item, int bits):
        """Sets `ItemState` bits of the item, except WAS_EARLY (128) and those that count its effects."""
        _check(item, self.ledger.items, "item", 0)
        self.ledger.mark(item, bits & 127 & ~EFFECT_MASK)

    def begin(self, int32_t item):
        """Records that an item's work began, for work that is not an operation at a main site."""
        _check(item, self.ledger.items, "item", 0)
        self.ledger.begin(item, self.k.now_ns)

    def take_effect(self, int32_t item):
        """Records that an item's work took place, for work that is not an operation at a main site."""
        _check(item, self.ledger.items, "item", 0)
        self.ledger.take_effect(item)

    def note_ahead(self, int64_t time_ns, str remark):
        """Adds a remark to the trace at `time_ns`, since real code's clock may run ahead of the kernel's."""
        cdef int64_t now_ns = self.k.now_ns
        self.k.now_ns = max(now_ns, time_ns)
        try:
            self.k.note(-1, -1, remark)
        finally:
            self.k.now_ns = now_ns

    def make_progress(self):
        """Tells the livelock detector that something was achieved."""
        self.k.progress += 1

    def expect(self, delay_ns):
        """Tells the livelock detector that something is coming within that time, so waiting is fine."""
        self.k.expect(later(self.k.now_ns, clamped(delay_ns)))

    def next_event_ns(self):
        """The time of the kernel's next step, or None if it has none."""
        if self.k.wants_dispatch:
            return self.k.now_ns
        return self.k.queue.peek().time_ns if self.k.queue.pending else None

    def is_quiet(self):
        """Whether the only pending events are timed faults, none of which could free any stuck work."""
        return not self.k.wants_dispatch and self.k.is_exhausted()

    def ends_ns(self, int op_id):
        """When a running attempt's work will end; None if it has hung, or if the caller decides its end."""
        cdef Op* op = self.record(op_id)
        if op.phase != RUNNING or not op.ticket or op.now.committed or op.nominal_ns == OPEN:
            return None
        return self.k.now_ns if op.now.killed else later(op.now.started_ns, op.now.duration_ns)

    cdef int start(self) except -1:
        self.on_start()
        return 0

    cdef int ring(self, int timer, int32_t arg) except -1:
        self.on_ring(timer, arg)
        return 0

    cdef int launch(self, Op* op) except -1:
        if self.delegate is not None:
            return self.delegate.launch(op)
        self.on_launch(op.id)
        return 0

    cdef int apply(self, Op* op) except -1:
        if self.delegate is not None:
            return self.delegate.apply(op)
        self.on_apply(op.id, op.now.work == WHOLE)
        return 0

    cdef int release(self, Op* op) except -1:
        if op.resource >= 0 and op.resource in self.running:
            self.running[op.resource].pop(op.id, None)
        if self.delegate is not None:
            return self.delegate.release(op)
        self.on_release(op.id)
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        if self.delegate is not None:
            return self.delegate.settle(op, fate)
        self.on_settle(op.id, FATES[fate])
        return 0

    cdef list work_on(self, int32_t resource):
        return list(self.running.get(resource, ()))

    cdef int crash(self, int32_t resource, int32_t cause) except -1:
        self.on_crash(resource, self.ledger.texts[cause])
        return System.crash(self, resource, cause)

    cdef int restore(self, int32_t resource) except -1:
        self.on_restore(resource)
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        self.on_withhold(resource)
        return 0

    def on_start(self):
        pass

    def on_ring(self, timer, arg):
        pass

    def on_launch(self, op_id):
        System.launch(self, self.record(op_id))

    def on_apply(self, op_id, whole):
        pass

    def on_release(self, op_id):
        pass

    def on_settle(self, op_id, fate):
        pass

    def on_crash(self, resource, cause):
        """A resource has gone down. Whatever still runs on it after this call is killed."""

    def on_restore(self, resource):
        pass

    def on_withhold(self, resource):
        pass


cdef int64_t clamped(delay_ns) except -1:
    """A Python number as a valid delay, from 0 to BEYOND_NS."""
    cdef int overflow
    if type(delay_ns) is not int:
        return max(0, min(delay_ns, BEYOND_NS))
    cdef int64_t exact_ns = PyLong_AsLongLongAndOverflow(delay_ns, &overflow)
    return BEYOND_NS if overflow > 0 else max(0, min(exact_ns, BEYOND_NS))


cdef int _check(int64_t index, int64_t count, str what, int64_t least=-1) except -1:
    if not least <= index < count:
        raise IndexError(f"there is no {what} {index}")
    return 0
