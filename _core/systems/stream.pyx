"""A multiplexer over many sources, feeding a consumer through a prefetch buffer.

An item is a sample that the consumer is owed, and a source is a resource. One sample is read at a time.
"""

cimport cython
cimport chaos._core.base.inlining  # no-cython-lint
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.base.draws cimport Dist, dist_of, draw, later, sample
from chaos._core.base.table cimport Table
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.kernel.system cimport System
from chaos._core.records.ledger cimport DONE, FAILED, IS_QUARANTINED, SKIPPED, WAS_HARMED
from chaos._core.records.operation cimport ISOLATED, NOBODY, SET_ASIDE, WHOLE, Op
from chaos._core.records.site cimport Site
from chaos._core.systems.mux cimport Activation, Mux


@cython.final
cdef class Stream(System):
    """Reads the samples that the mux chooses. chaos/_models/stream.py explains the settings."""

    cdef Site opening, reading
    cdef Mux mux
    cdef Dist read_time, open_time, use_time
    cdef uint64_t read_stream, open_stream, use_stream
    cdef int32_t item, prefetch  # the next sample to read, and the size of the buffer
    cdef readonly Table delivered_table  # for each source, how many samples it has delivered (int64)
    cdef int64_t* taken_ns  # a ring: when the consumer takes each of the last `prefetch` samples
    cdef int32_t next_place  # the next index in that ring
    cdef int64_t delivered, consumer_free_ns, stalls, stalled_ns, pruned, quarantined
    # Samples lost because a source's activation (see mux.pxd) was cut short: with an error reported, and silently.
    cdef int64_t forgone, vanished
    cdef bint has_ended
    cdef bint awaits_crash  # the kernel has yet to crash the source of the operation that is being settled

    def __init__(self, Kernel kernel, workload, *, read, open, consume, prefetch, **mux):
        System.__init__(self, kernel)
        self.opening, self.reading = kernel.sites["open"], kernel.sites["read"]
        self.mux, self.prefetch = Mux(kernel.seed, **mux), prefetch
        self.read_time, self.open_time, self.use_time = dist_of(read), dist_of(open), dist_of(consume)
        self.read_stream, self.open_stream = self.stream("duration"), self.stream("open")
        self.use_stream = self.stream("consume")
        self.delivered_table = Table(sizeof(int64_t), self.mux.sources)
        self.taken_ns = <int64_t*>self.arena.zeros(prefetch, sizeof(int64_t))
        kernel.add_resources(self.mux.sources)

    cdef int start(self) except -1:
        return self.pull()

    cdef int ring(self, int timer, int32_t arg) except -1:
        self.awaits_crash = False
        return self.k.finish() if self.has_ended else self.pull()

    cdef int pull(self) except -1:
        """Opens and reads until an operation is under way, or the buffer is full."""
        cdef Activation* active
        cdef int32_t slot
        cdef int64_t room_at_ns
        while self.item < self.ledger.items:
            room_at_ns = self.taken_ns[self.next_place]
            if room_at_ns > self.k.now_ns:
                return self.k.after(room_at_ns - self.k.now_ns, 0, 0)
            slot = self.mux.choose()
            if slot < 0:
                self.run_dry()
                break
            active = &self.mux.active[slot]
            if self.ledger.resources[active.source] & IS_QUARANTINED:
                self.cut_short(slot, True)
            elif not (active.is_open or self.open(slot)) or not self.read(slot):
                return 0
        self.has_ended = True
        return self.k.after(max(self.consumer_free_ns - self.k.now_ns, 0), 0, 0)

    cdef bint open(self, int32_t slot) except -1:
        """Opens the slot's source. Like `read`, it returns whether that is done already."""
        cdef int32_t source = self.mux.active[slot].source, activation = self.mux.activations_of[source]
        cdef int64_t open_ns = sample(&self.open_time, draw(self.open_stream, source, activation, 0))
        # A stream has no `dispatch`. Setting `wants_dispatch` only makes `perform` decline, so that the clock does not
        # move before the pending crash.
        self.k.wants_dispatch = self.awaits_crash
        if self.k.perform(self.opening, NOBODY, activation, source, open_ns):
            self.mux.active[slot].is_open = True
            return True
        return self.begin(self.k.open(self.opening, NOBODY, activation), slot, open_ns)

    cdef inline bint read(self, int32_t slot) except -1:
        """Reads the slot's next sample, or ends its activation. Returns false if an operation is left under way."""
        if not self.mux.active[slot].left:
            self.end(slot)
            return True
        cdef int64_t read_ns = sample(&self.read_time, draw(self.read_stream, self.item, 0, 0))
        self.k.wants_dispatch = self.awaits_crash
        if self.k.perform(self.reading, self.item, 0, self.mux.active[slot].source, read_ns):
            return self.deliver(slot)
        return self.begin(self.k.open(self.reading, self.item, 0), slot, read_ns)

    cdef bint begin(self, Op* op, int32_t slot, int64_t duration_ns) except -1:
        op.tag = slot
        self.k.attempt(op, self.mux.active[slot].source, duration_ns)
        return False

    cdef int settle(self, Op* op, int fate) except -1:
        cdef int32_t slot = op.tag
        self.awaits_crash = op.now.crashes
        if fate == ISOLATED and op.item >= 0:
            self.k.claim(self.item, FAILED, op.now.cause)
            self.item += 1
            self.mux.active[slot].left -= 1
        if fate == ISOLATED or fate == SET_ASIDE:  # as with a Python generator, a source that has raised gives no more
            self.cut_short(slot, True)
        elif op.site == <void*>self.reading:
            self.deliver(slot)
        elif op.result != WHOLE:  # it opened without an error, and has nothing in it
            self.cut_short(slot, False)
        else:
            self.mux.active[slot].is_open = True
            if not self.read(slot):
                return 0
        return self.pull()

    cdef inline bint deliver(self, int32_t slot) except -1:
        """Delivers a sample.

        The consumer needs no events: the time at which it takes a sample follows from when it finished the last.
        """
        cdef int64_t waited_ns = max(self.k.now_ns - self.consumer_free_ns, 0) if self.delivered else 0
        cdef int64_t taken_ns = max(self.k.now_ns, self.consumer_free_ns)
        self.k.claim(self.item, DONE, 0)
        self.item += 1
        self.mux.yielded(slot)
        self.stalls += waited_ns > 0
        self.stalled_ns += waited_ns
        self.taken_ns[self.next_place] = taken_ns
        self.next_place = self.next_place + 1 if self.next_place + 1 < self.prefetch else 0
        self.consumer_free_ns = later(taken_ns, sample(&self.use_time, draw(self.use_stream, self.delivered, 0, 0)))
        self.delivered += 1
        (<int64_t*>self.delivered_table.data)[self.mux.active[slot].source] += 1
        return True

    cdef int cut_short(self, int32_t slot, bint was_told) except -1:
        """Ends the slot's activation early, and counts its unread samples. `was_told`: the user got an error."""
        cdef int64_t left = min(self.mux.active[slot].left, self.ledger.items)
        if was_told:
            self.forgone = min(self.forgone + left, self.ledger.items)
        else:
            self.vanished = min(self.vanished + left, self.ledger.items)
        return self.end(slot)

    cdef int end(self, int32_t slot) except -1:
        cdef int32_t source = self.mux.active[slot].source
        if self.mux.end(slot):
            self.pruned += 1
            self.ledger.resources[source] |= WAS_HARMED
            self.k.note(NOBODY, source, "pruned for good, as it yielded nothing")
        return 0

    cdef int withhold(self, int32_t resource) except -1:
        self.quarantined += 1
        self.mux.retire(resource)
        return 0

    cdef int run_dry(self) except -1:
        """Handles running out of sources.

        A finite stream just ends, and owes only the samples that it lost. An endless one still owes all the rest.
        """
        cdef int64_t skipped, rest = self.ledger.items - self.item
        self.k.note(NOBODY, NOBODY, "no source is left, so the stream ends")
        if self.mux.is_endless:
            skipped = rest if self.quarantined == self.mux.sources else 0
        else:
            skipped = min(self.forgone, rest)
            self.ledger.forgive(max(rest - skipped - self.vanished, 0))
        cdef int32_t cause = self.ledger.intern("its source failed")
        if skipped:  # the first may have begun, so it gets its row in the trace
            self.k.claim(self.item, SKIPPED, cause)
        if skipped > 1:
            self.ledger.write_off(self.item + 1, skipped - 1, cause, self.k.now_ns)
        return 0

    def metrics(self):
        return {
            "throughput_per_s": self.delivered / (self.k.now_ns / 1e9) if self.k.now_ns else 0.0,
            "stalls": self.stalls,
            "stalled_s": self.stalled_ns / 1e9,
            "pruned": self.pruned,
            "quarantined": self.quarantined,
        }
