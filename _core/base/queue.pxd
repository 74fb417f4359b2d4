# The event queue's layout and hot paths; queue.pyx gives the overview. A *ticket* is a handle for cancelling an event.

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.table cimport Arena, Table, likely, unlikely

cdef extern from *:
    int leading_zeros "__builtin_clzll"(uint64_t) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil

cdef enum:
    LEVELS = 11  # levels of 6 bits each, covering a 63-bit time
    CHUNK = 42  # the events in one chunk of a bucket, which makes a chunk just under 1 KiB
    FRONT = 48  # the most events in the sorted front
    CANCELLED = 1
    MOST_UPCOMING = 12 * CHUNK  # the most events that `Queue.upcoming` lists

cdef struct Event:
    int64_t time_ns
    uint64_t order  # priority (4 bits), sequence (52), kind (8): one comparison settles a tie
    int32_t arg
    uint32_t ticket  # 0 if the event cannot be cancelled

cdef struct Chunk:
    Chunk* next
    Event events[CHUNK]

cdef struct Bucket:
    Chunk* chunk  # the only chunk that may be partly filled; the full ones follow it
    int64_t room  # free slots in that chunk, which fills from its end


@cython.final
cdef class Queue:
    # Events up to `front_until_ns` are in the front; all later ones are in buckets. A bucket's level is
    # the highest 6-bit digit in which its times differ from `base_ns`, and its place is that digit.
    cdef Event front[FRONT + 1]  # sorted, the next event last
    cdef Py_ssize_t front_count
    cdef int64_t front_until_ns
    cdef int64_t base_ns
    cdef Bucket buckets[LEVELS * 64]
    cdef uint64_t occupied[LEVELS]  # one bit for each bucket
    cdef uint64_t levels  # a bit for each level with an occupied bucket
    cdef Chunk* spare
    cdef Py_ssize_t chunks
    cdef Arena arena
    # A heap for front events that have no room in `front`, as when thousands fall on one instant.
    cdef Table heap_table
    cdef Event* heap
    cdef Py_ssize_t heap_count

    # A ticket's entry is 0 while its event is pending, CANCELLED until the event is met and dropped,
    # and then a link in the list of free tickets.
    cdef Table ticket_table
    cdef uint32_t* tickets
    cdef uint32_t free_ticket
    cdef readonly int64_t pending
    cdef int64_t cancelled
    cdef uint64_t sequence  # counts pushes in steps of 256, which leaves the low byte of `Event.order` for the kind

    # With `looks_ahead`, `upcoming` lists the arguments of the next events of kind 0, a bucket at a time, so
    # that the queue's user can prefetch what they will need. The user resets `upcoming_count`.
    cdef bint looks_ahead
    cdef int upcoming_count
    cdef int64_t listed_until_ns  # the end of the last bucket that was listed
    cdef int32_t upcoming[MOST_UPCOMING]

    cdef int add_chunk(self, Bucket* bucket) except -1
    cdef int add_tickets(self) except -1
    cdef int crowd(self, const Event* event) except -1
    cdef int heap_push(self, const Event* event) except -1
    cdef void heap_pop(self) noexcept
    cdef int refill(self) except -1
    cdef int sweep(self) except -1
    cdef Chunk* take_bucket(self, int level, int place, int64_t* room) noexcept

    cdef inline int file(self, const Event* event) except -1:
        """Puts the event into its bucket."""
        cdef size_t bit = 63 ^ leading_zeros(<uint64_t>(event.time_ns ^ self.base_ns) | 1)
        cdef size_t level = bit * 43 >> 8  # bit // 6
        cdef size_t place = (event.time_ns >> (6 * level)) & 63
        cdef Bucket* bucket = &self.buckets[64 * level + place]
        if unlikely(bucket.room == 0):
            self.add_chunk(bucket)
        bucket.room -= 1
        bucket.chunk.events[bucket.room] = event[0]
        return 0

    cdef inline int place(self, const Event* event) except -1:
        """Puts the event into the front, or into a bucket if it is later than the front reaches."""
        cdef Event copy
        cdef Py_ssize_t position = self.front_count
        if event.time_ns > self.front_until_ns:
            return self.file(event)
        if unlikely(position == FRONT or self.heap_count):
            copy = event[0]  # Speed: passing `event` itself on would force the caller's copy out of registers
            return self.crowd(&copy)
        while position and precedes(&self.front[position - 1], event):
            self.front[position] = self.front[position - 1]
            position -= 1
        self.front[position] = event[0]
        self.front_count += 1
        return 0

    cdef inline int push(self, int64_t time_ns, int priority, int kind, int32_t arg, uint32_t ticket) except -1:
        """Adds an event, not earlier than the last one popped. `ticket` is 0 or from `new_ticket`."""
        cdef Event event
        self.sequence += 256
        self.pending += 1
        event.time_ns = time_ns
        event.order = <uint64_t>priority << 60 | self.sequence | <uint64_t>kind
        event.arg = arg
        event.ticket = ticket
        return self.place(&event)

    cdef inline uint32_t new_ticket(self) except 0:
        if unlikely(self.free_ticket == 0):
            self.add_tickets()
        cdef uint32_t ticket = self.free_ticket
        self.free_ticket = self.tickets[ticket]
        self.tickets[ticket] = 0
        return ticket

    cdef inline void return_ticket(self, uint32_t ticket) noexcept:
        self.tickets[ticket] = self.free_ticket
        self.free_ticket = ticket

    cdef inline int cancel(self, uint32_t ticket) except -1:
        """Cancels the ticket's event. It must be pending: callers clear a ticket once its event has fired."""
        self.tickets[ticket] = CANCELLED
        self.pending -= 1
        self.cancelled += 1
        # Far-off timeouts are nearly all cancelled. Left in place, they would fill the memory.
        if self.cancelled > 2 * self.pending + 2048:
            self.sweep()
        return 0

    cdef inline const Event* nearest(self) noexcept:
        """The next event of the front, or NULL if it has none."""
        cdef const Event* event
        while self.front_count or self.heap_count:
            event = &self.front[self.front_count - 1] if self.front_count else self.heap
            if likely(not self.cancelled or self.tickets[event.ticket] != CANCELLED):
                return event
            self.return_ticket(event.ticket)
            self.cancelled -= 1
            self.drop_nearest()
        return NULL

    cdef inline void drop_nearest(self) noexcept:
        if self.front_count:
            self.front_count -= 1
        else:
            self.heap_pop()

    cdef inline const Event* peek(self) except NULL:
        """The next event, without removing it. There must be one pending."""
        cdef const Event* event = self.nearest()
        while event == NULL:
            self.refill()
            event = self.nearest()
        return event

    cdef inline int pop(self, Event* event) except -1:
        if likely(self.front_count and not self.cancelled):
            self.front_count -= 1
            event[0] = self.front[self.front_count]
        else:
            event[0] = self.peek()[0]
            self.drop_nearest()
        self.pending -= 1
        if event.ticket:
            self.return_ticket(event.ticket)
        return 0

    cdef inline bint is_clear_until(self, int64_t time_ns) except -1:
        """Whether every pending event is later."""
        return not self.pending or self.peek().time_ns > time_ns

    cdef inline bint has_event_at(self, int64_t now_ns) noexcept:
        if likely(self.front_count and self.front[self.front_count - 1].time_ns != now_ns):
            return False
        cdef const Event* event = self.nearest()
        return event != NULL and event.time_ns == now_ns


cdef inline bint precedes(const Event* a, const Event* b) noexcept nogil:
    return a.time_ns < b.time_ns or (a.time_ns == b.time_ns and a.order < b.order)
