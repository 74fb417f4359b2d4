"""A multiplexer over many sources, feeding a consumer through a prefetch buffer.

An item is a sample that the consumer is owed, and a source is a resource. One sample is read at a time.
"""

cimport cython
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
    cdef int32_t item, prefetch
    cdef readonly Table delivered_table  # int64, for each source
    cdef int64_t* taken_ns  # a ring: when the consumer takes each of the last `prefetch` samples
    cdef int64_t delivered, consumer_free_ns, stalls, stalled_ns, pruned, quarantined
    # Samples that activations cut short would have given: those that the user was told of, and the rest.
    cdef int64_t forgone, vanished
    cdef bint has_ended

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
        return self.k.finish() if self.has_ended else self.pull()

    cdef int pull(self) except -1:
        cdef int32_t slot
        cdef Activation* active
        cdef int64_t room_at_ns = self.taken_ns[self.delivered % self.prefetch]
        if room_at_ns > self.k.now_ns and self.item < self.ledger.items:
            return self.k.after(room_at_ns - self.k.now_ns, 0, 0)
        while self.item < self.ledger.items:
            slot = self.mux.choose()
            if slot < 0:
                self.run_dry()
                break
            active = &self.mux.active[slot]
            if self.ledger.resources[active.source] & IS_QUARANTINED:
                self.cut_short(slot, True)
            elif not active.is_open:
                return self.begin(self.opening, slot)
            elif active.left:
                return self.begin(self.reading, slot)
            else:
                self.end(slot)
        self.has_ended = True
        return self.k.after(max(self.consumer_free_ns - self.k.now_ns, 0), 0, 0)

    cdef int begin(self, Site site, int32_t slot) except -1:
        cdef int32_t source = self.mux.active[slot].source, activation = self.mux.activations_of[source]
        cdef bint reads = site is self.reading
        cdef Op* op = self.k.open(site, self.item if reads else NOBODY, 0 if reads else activation)
        op.tag = slot
        self.k.attempt(op, source, sample(&self.read_time, draw(self.read_stream, self.item, 0, 0)) if reads
                       else sample(&self.open_time, draw(self.open_stream, source, activation, 0)))
        return 0

    cdef int settle(self, Op* op, int fate) except -1:
        cdef int32_t slot = op.tag
        if op.site == <void*>self.reading and fate <= ISOLATED:
            self.k.claim(self.item, FAILED if fate == ISOLATED else DONE, op.now.cause)
            self.item += 1
        if fate == ISOLATED or fate == SET_ASIDE:  # a generator that has raised is finished
            self.mux.active[slot].left -= fate == ISOLATED and op.item >= 0
            self.cut_short(slot, True)
        elif op.site == <void*>self.reading:
            self.mux.yielded(slot)
            self.deliver(op.resource)
        elif op.result != WHOLE:  # it opened without a word, and has nothing in it
            self.cut_short(slot, False)
        else:
            self.mux.active[slot].is_open = True
            if self.mux.active[slot].left:
                return self.begin(self.reading, slot)
            self.end(slot)
        return self.pull()

    cdef void deliver(self, int32_t source) noexcept:
        """The consumer needs no events: when it takes a sample follows from when it took the last."""
        if self.delivered and self.k.now_ns > self.consumer_free_ns:
            self.stalls += 1
            self.stalled_ns += self.k.now_ns - self.consumer_free_ns
        cdef int64_t taken_ns = max(self.k.now_ns, self.consumer_free_ns)
        self.taken_ns[self.delivered % self.prefetch] = taken_ns
        self.consumer_free_ns = later(taken_ns, sample(&self.use_time, draw(self.use_stream, self.delivered, 0, 0)))
        self.delivered += 1
        (<int64_t*>self.delivered_table.data)[source] += 1

    cdef int cut_short(self, int32_t slot, bint was_told) except -1:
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
        """No source is left. That is the end of a finite stream, but an endless one still owes the rest."""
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
