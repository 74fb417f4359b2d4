# cython: binding=False
"""SimPy's events on the kernel's clock and queue.

The kernel counts whole nanoseconds, and SimPy's times are numbers of any kind and size. So the kernel's
queue only sorts the events into instants. Those of the present instant wait in a small heap, keyed as
SimPy keys them, and a model sees exactly SimPy's times and order. Two times that the kernel cannot tell
apart, being too close or too far off, merely share an instant.
"""

from cpython.object cimport Py_TYPE, PyTypeObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from chaos._core.bridge cimport Bridge
from chaos._core.clock cimport FIRST_TIMER, LOOK_EVERY, UNDER_WAY, URGENT
from chaos._core.draws cimport BEYOND_NS, HORIZON_NS, whole
from chaos._core.kernel cimport Kernel
from chaos._core.queue cimport Event
from chaos._core.table cimport Fifo

from heapq import heappop, heappush

from simpy.core import EmptySchedule, Infinity, StopSimulation
from simpy.events import Interruption
from simpy.resources.resource import Request

cdef extern from "Python.h":
    bint PyType_IsSubtype(PyTypeObject*, PyTypeObject*)  # isinstance would ask an abstract base, slowly

cdef enum:
    SIMPY_EVENT = 200  # the timer; a subclass may use the lower numbers


class RunOver(BaseException):
    """The kernel has ended the run. A model's `except Exception` must not catch this."""


cdef class Agenda(Bridge):
    """A SimPy event is held as SimPy holds it: a tuple of time, priority, serial number and the event."""

    cdef list due  # a heap of those at the present instant
    cdef list slots  # the later ones; the kernel's queue holds their places here
    cdef Fifo free_slots
    cdef int64_t serial
    cdef int64_t unseen  # events that were due at once, and which the kernel has yet to count
    cdef object time  # SimPy's
    cdef int64_t time_ns  # the kernel's, when `time` was set
    cdef double origin, unit_ns
    cdef int64_t last_ns
    cdef readonly bint has_stepped
    # The mere passing of SimPy's time is progress if this is set, or if the model has no other measure of it.
    cdef public bint patient
    cdef public bint endless  # there is no verdict to give, so nothing counts as spinning
    cdef readonly dict requested  # as an ordered set: each SimPy resource that has given out a slot

    def __init__(self, Kernel kernel not None, origin, double unit_ns):
        super().__init__(kernel)
        self.due, self.slots, self.free_slots, self.requested = [], [], Fifo(), {}
        self.time, self.origin, self.unit_ns = origin, _rough(origin), unit_ns
        self.last_ns = HORIZON_NS if kernel.limit_ns == HORIZON_NS else BEYOND_NS
        kernel.step()  # starts it

    cdef inline int64_t instant_of(self, time) except -1:
        return whole((_rough(time) - self.origin) * self.unit_ns)

    def instant(self, time):
        """The kernel's time for one of SimPy's."""
        return self.instant_of(time)

    cdef object time_at(self, int64_t time_ns):
        """For the kernel's own events, which have no exact time."""
        return max(self.time, self.origin + time_ns / self.unit_ns)

    cdef inline object now(self):
        if self.time_ns != self.k.now_ns:
            self.time, self.time_ns = self.time_at(self.k.now_ns), self.k.now_ns
        return self.time

    def arrive(self, time):
        """If the kernel has come to this time's instant by an event of its own, that is the exact time."""
        if self.instant_of(time) == self.k.now_ns:
            self.time, self.time_ns = max(self.time, time), self.k.now_ns

    cdef int add(self, event, priority, delay) except -1:
        cdef int32_t slot
        time = self.now() + delay
        cdef int64_t time_ns = min(self.instant_of(time), self.last_ns) if delay else 0
        self.serial += 1
        entry = (time, priority, self.serial, event)
        if time_ns <= self.k.now_ns:
            if not self.endless and PyType_IsSubtype(Py_TYPE(event), <PyTypeObject*>Request):
                self.requested[event.resource] = None
            elif Py_TYPE(event) is <PyTypeObject*>Interruption and self.k.sites:
                self.on_interruption(event)
            self.unseen += 1
            heappush(self.due, entry)
            return 0
        if self.free_slots.empty():
            slot = len(self.slots)
            self.slots.append(entry)
        else:
            slot = self.free_slots.pop()
            self.slots[slot] = entry
        # Urgent, so that all of an instant's come out together, ahead of the kernel's own.
        return self.k.queue.push(time_ns, URGENT, FIRST_TIMER + SIMPY_EVENT, slot, 0)

    cdef int ring(self, int timer, int32_t arg) except -1:
        if timer != SIMPY_EVENT:
            return Bridge.ring(self, timer, arg)
        heappush(self.due, self.slots[arg])
        self.slots[arg] = None
        return self.free_slots.push(arg)

    cdef inline bint comes_next(self, int64_t time_ns) except -1:
        """Whether the kernel's next event is one of SimPy's, at that time."""
        if not self.k.queue.has_event_at(time_ns):
            return False
        return self.k.queue.nearest().order & 255 == FIRST_TIMER + SIMPY_EVENT

    cdef object take(self):
        """The next SimPy event, once the kernel has dealt with all of its own that come first."""
        cdef Kernel k = self.k
        self.has_stepped = True
        k.progress += self.endless
        while k.ending == UNDER_WAY and (not self.due or self.comes_next(k.now_ns)):
            if k.queue.pending == k.background:
                raise EmptySchedule
            k.step()
        if k.ending != UNDER_WAY:
            raise RunOver
        time, _, _, event = <tuple>heappop(self.due)
        if not self.endless and (self.patient or not (self.ledger.items or k.sites)):
            k.progress += bool(time != self.time)
        self.time, self.time_ns = time, k.now_ns
        k.fold(_bits(_rough(time)))
        if self.unseen:
            self.unseen -= 1
            k.events += 1
            if k.events & 4095 == 0:
                k.keep_watch(LOOK_EVERY)
        return event

    cdef object next_time(self):
        cdef Event event
        cdef int64_t time_ns
        if self.due:
            return self.due[0][0]
        if self.k.queue.pending == self.k.background:
            return Infinity
        time_ns, slots = self.k.queue.peek().time_ns, []
        while self.comes_next(time_ns):
            self.k.queue.pop(&event)
            slots.append(event.arg)
        for slot in slots:
            self.k.queue.push(time_ns, URGENT, FIRST_TIMER + SIMPY_EVENT, slot, 0)
        return min([self.slots[slot] for slot in slots])[0] if slots else self.time_at(time_ns)

    def is_empty(self):
        """Whether nothing more can happen. The event that stopped a run is left behind, and does not count."""
        waited_for = any([entry[3].callbacks for entry in self.due])
        return not waited_for and self.k.queue.pending == self.k.background

    def on_interruption(self, interruption):
        """A process is about to be interrupted, by this event."""

    def forgives(self, error):
        """Whether the run goes on although a process has died of this."""
        return False


cdef class Stepper:
    """The methods of `simpy.Environment` that touch its clock or its queue."""

    cdef public Agenda _agenda
    cdef public object _active_proc  # SimPy sets this twice for each event

    @property
    def active_process(self):
        """The process that is running, or None."""
        return self._active_proc

    @property
    def now(self):
        """The current simulation time."""
        return self.agenda().now()

    @property
    def _now(self):
        return self.agenda().now()

    @_now.setter
    def _now(self, time):
        self.agenda().time = time

    @property
    def _queue(self):
        """A copy, for the monitoring code that looks into SimPy's heap."""
        return tuple(sorted([*self.agenda().due, *filter(None, self.agenda().slots)]))

    @_queue.setter
    def _queue(self, entries):
        if entries:
            raise AttributeError("the queue is the kernel's; add to it with schedule()")

    cdef inline Agenda agenda(self):
        if self._agenda is None:
            raise RuntimeError("Environment.__init__ has not been called")
        return self._agenda

    def schedule(self, event, priority=1, delay=0):
        """Schedule an event with a priority and a delay."""
        self.agenda().add(event, priority, delay)

    def peek(self):
        """The time of the next event, or infinity if there is none."""
        return self.agenda().next_time()

    def step(self):
        """Process the next SimPy event. Raises EmptySchedule if there is none."""
        cdef Py_ssize_t called = 0
        event = self.agenda().take()
        callbacks = event.callbacks
        event.callbacks = None
        try:
            for callback in callbacks:
                called += 1
                callback(event)
        except StopSimulation:
            # The callbacks that are left come first when the run is resumed.
            event.callbacks = callbacks[called:]
            self.schedule(event, -1)
            raise
        if not event._ok and not hasattr(event, "_defused") and not self._agenda.forgives(event._value):
            raise type(event._value)(*event._value.args) from event._value


cdef inline double _rough(time) except? -1:
    if type(time) is float:
        return time
    try:
        return time
    except OverflowError:
        return INFINITY if time > 0 else -INFINITY


cdef inline uint64_t _bits(double number) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &number, sizeof(bits))
    return bits
