# cython: binding=False
"""SimPy's clock and its pending events, in SimPy's order: by time, then priority, then when they were added.

SimPy's times are numbers of any type and size, and a model sees exactly the ones that SimPy would give it.
Events with an ordinary time and priority wait in a radix queue. The rest wait in a heap like SimPy's, and the
next event is the earlier of the two heads.
"""

from cpython.list cimport PyList_GET_ITEM
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from chaos._core.base.queue cimport Event, Queue
from chaos._core.base.table cimport Fifo, prefetch

from heapq import heappop, heappush

from simpy.core import Infinity

cdef enum:
    SERIAL_STEP = 256  # the queue's sequence counts in steps of this, and its low byte holds the time's form


cdef class Timeline:
    """The state of an environment. Its attributes have the names that SimPy's own code expects."""

    def __cinit__(self):
        self.reset()

    cdef int reset(self) except -1:
        self.queue, self.slots, self.free_slots, self.heap = Queue(), [], Fifo(), []
        self.time, self.form, self.time_object, self.earliest, self.heap_only = 0, INT, None, 0, False
        self.kernel_ns = &self.time_ns
        self.kernel = self._active_proc = self._processes = self._lenders = None
        return 0

    cdef int set_time(self, time) except -1:
        self.time, self.time_object, self.time_ns = rough(time), time, self.kernel_ns[0]
        self.form = FLOAT if type(time) is float else INT if type(time) is int and is_exact(self.time) else OTHER
        return 0

    cdef int catch_up(self) except -1:
        """Moves the clock to the kernel's, after an event whose time is known only to the nanosecond."""
        self.time_ns = self.kernel_ns[0]
        return self.set_time(max(self.current_time(), self.origin + self.time_ns / self.unit_ns))

    cdef int add_any(self, event, priority, delay) except -1:
        """`add`, for any priority and any type of delay."""
        time = self.current_time() + delay
        # The radix queue has four bits for a priority.
        if isinstance(time, float) and type(priority) is int and 0 <= priority < 16 and not self.heap_only:
            if <double>time >= self.earliest:  # such as NumPy's floats, which keep their type
                return self.file((time, event), time, priority, OTHER)
        heappush(self.heap, (time, priority, self._take_serial(), event))
        return 0

    def _take_serial(self):
        """The next serial number for an event, as SimPy's `_eid` gives. It shares the radix queue's counter."""
        self.queue.sequence += SERIAL_STEP
        return self.queue.sequence // SERIAL_STEP - 1

    cdef bint heap_is_next(self) except -1:
        if len(self.heap) == 0 or self.queue.pending == 0:
            return len(self.heap) != 0
        return self.heap[0] < _entry(self, self.queue.peek())

    cdef object next_time(self):
        if self.is_empty():
            return Infinity
        return self.heap[0][0] if self.heap_is_next() else _entry(self, self.queue.peek())[0]

    cdef double next_rough_time(self) except? -1:
        """The next event's time as a double. There must be an event."""
        if len(self.heap) and self.heap_is_next():
            return rough(self.heap[0][0])
        return _number(self.queue.peek().time_ns)

    cdef object take(self):
        """Removes the next event, of which there must be one, and moves the clock to its time."""
        cdef Event filed
        if len(self.heap) and self.heap_is_next():
            time, _, _, event = heappop(self.heap)
            self.set_time(time)
            return event
        self.queue.pop(&filed)
        event = exchange(self.slots, filed.arg, False)
        if self.queue.front_count:  # speed trick: prefetch the next event while this one is processed
            prefetch(PyList_GET_ITEM(self.slots, self.queue.front[self.queue.front_count - 1].arg))
        self.free_slots.push(filed.arg)
        cdef int form = filed.order % SERIAL_STEP
        self.earliest, self.time_ns = _number(filed.time_ns), self.kernel_ns[0]
        if form == OTHER:
            time, event = <tuple>event
            self.set_time(time)
        elif self.earliest != self.time or form != self.form:
            self.time, self.form = self.earliest, form
            if self.time_object is not None:
                self.time_object = None
        return event

    cdef list entries(self):
        """Every pending event, in order, as SimPy holds it."""
        cdef Event filed
        cdef Queue refilled = Queue()
        cdef uint64_t sequence = self.queue.sequence
        entries = self.heap[:]
        while self.queue.pending:  # a queue cannot be iterated, so it is drained into another
            self.queue.pop(&filed)
            entries.append(_entry(self, &filed))
            refilled.sequence = _serial(&filed) * SERIAL_STEP
            refilled.push(filed.time_ns, filed.order >> 60, filed.order % SERIAL_STEP, filed.arg, 0)
        self.queue, refilled.sequence = refilled, sequence
        entries.sort()
        return entries

    def _pending(self):
        """Like `_queue`, but a copy, which leaves the fast queue in use."""
        return self.entries()

    @property
    def now(self):
        """The current simulation time."""
        return self.current_time()

    @property
    def active_process(self):
        """The process that is running, or None."""
        return self._active_proc

    @property
    def _now(self):
        return self.current_time()

    @_now.setter
    def _now(self, time):
        self.set_time(time)

    @property
    def _queue(self):
        """SimPy's heap, which monitoring code reads and some models edit. From now on it holds every event."""
        if not self.heap_only:
            self._queue = self.entries()
        return self.heap

    @_queue.setter
    def _queue(self, list entries not None):
        cdef uint64_t sequence = self.queue.sequence
        self.queue, self.slots, self.free_slots, self.heap = Queue(), [], Fifo(), entries
        self.queue.sequence, self.heap_only = sequence, True

    @property
    def _eid(self):
        return iter(self._take_serial, None)

    @_eid.setter
    def _eid(self, serials):
        self.queue.sequence = max(self.queue.sequence, <uint64_t>next(serials) * SERIAL_STEP)

    def __getstate__(self):
        clock = self.current_time(), self.queue.sequence, self._active_proc
        return vars(self), clock, self.entries()

    def __setstate__(self, state):
        attributes, (time, self.queue.sequence, self._active_proc), self.heap = state
        vars(self).update(attributes)
        self.set_time(time)


cdef tuple _entry(Timeline timeline, const Event* filed):
    """Converts an event of the radix queue to SimPy's tuple of time, priority, serial number and event."""
    cdef int form = filed.order % SERIAL_STEP, priority = filed.order >> 60
    cdef int64_t serial = _serial(filed)
    event = timeline.slots[filed.arg]
    if form == OTHER:
        time, event = <tuple>event
    else:
        time = boxed(_number(filed.time_ns), form)
    return time, priority, serial, event


cdef inline int64_t _serial(const Event* filed) noexcept:
    """SimPy's serial number of the event, from 0. The shifts drop the priority's four bits."""
    return (filed.order << 4 >> 4) // SERIAL_STEP - 1


cdef inline double _number(int64_t bits) noexcept:
    """The inverse of `bits_of`. In this queue, an event's `time_ns` holds the bits of a double."""
    cdef double number
    memcpy(&number, &bits, sizeof(number))
    return number


cdef double rough(time) except? -1:
    """The nearest double to a time of any type."""
    try:
        return time
    except OverflowError:
        return INFINITY if time > 0 else -INFINITY
