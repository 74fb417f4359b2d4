"""The event queue: radix buckets behind a small sorted front.

An event is filed by its time's digits without a comparison, and moves down a level or two before it
is due. So its cost hardly depends on how many are pending. The hot paths are inline in queue.pxd.
"""

cimport cython
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from chaos._core.base.table cimport Arena, Table, prefetch

cdef enum:
    SORTABLE = 32  # a bucket of at most this many events goes to the front whole
    FIRST_TICKET = 2  # 0 means none, and a link to ticket 1 would read as CANCELLED


@cython.final
cdef class Queue:
    """Events in order of time, then priority, then the order in which they were pushed."""

    def __cinit__(self):
        self.arena = Arena()
        self.front_until_ns = INT64_MAX  # Speed: a short run with few events pending needs no bucket
        self.heap_table = Table(sizeof(Event))
        self.ticket_table = Table(sizeof(uint32_t), FIRST_TICKET)
        self.tickets = <uint32_t*>self.ticket_table.data

    cdef int add_chunk(self, Bucket* bucket) except -1:
        cdef Chunk* chunk
        cdef Py_ssize_t i, count, index = bucket - self.buckets
        self.occupied[index // 64] |= 1ULL << index % 64
        self.levels |= 1ULL << index // 64
        if self.spare == NULL:
            count = max(16, self.chunks // 2)
            self.spare = <Chunk*>self.arena.zeros(count, sizeof(Chunk))
            self.chunks += count
            for i in range(count - 1):
                self.spare[i].next = &self.spare[i + 1]
        chunk, self.spare = self.spare, self.spare.next
        chunk.next = bucket.chunk
        bucket.chunk, bucket.room = chunk, CHUNK
        return 0

    cdef int add_tickets(self) except -1:
        cdef Py_ssize_t ticket, first = self.ticket_table.rows
        self.ticket_table.extend(2 * first + 30)
        self.tickets = <uint32_t*>self.ticket_table.data
        for ticket in range(self.ticket_table.rows - 1, first - 1, -1):
            self.return_ticket(ticket)
        return 0

    cdef Chunk* take_bucket(self, int level, int place, int64_t* room) noexcept:
        cdef Bucket* bucket = &self.buckets[64 * level + place]
        cdef Chunk* chunk = bucket.chunk
        room[0] = bucket.room
        bucket.chunk, bucket.room = NULL, 0
        self.occupied[level] &= ~(1ULL << place)
        self.levels &= ~(<uint64_t>(self.occupied[level] == 0) << level)
        return chunk

    cdef int refill(self) except -1:
        """Empties the earliest bucket: into the front if it is small, else into the levels below."""
        cdef int level = trailing_zeros(self.levels)
        cdef int place = trailing_zeros(self.occupied[level])
        cdef int64_t i, room, span = (1LL << (6 * level)) - 1
        cdef Chunk* chunk = self.take_bucket(level, place, &room)
        cdef Chunk* done
        self.base_ns = chunk.events[room].time_ns & ~span
        self.front_until_ns = self.base_ns | span
        if self.looks_ahead and self.base_ns > self.listed_until_ns:
            _list_upcoming(self, chunk, room)
        if level and chunk.next == NULL and CHUNK - room <= SORTABLE:
            # The shift leaves at most 25 bits of a time within the bucket, so that a sort key fits an int32.
            _sort_into_front(self, &chunk.events[room], CHUNK - room, max(6 * level - 25, 0))
            room = CHUNK
        elif level:
            self.front_until_ns = self.base_ns - 1
        while chunk != NULL:
            for i in range(room, CHUNK):
                self.place(&chunk.events[i])
            done, chunk, room = chunk, chunk.next, 0
            done.next, self.spare = self.spare, done
        return 0

    cdef int crowd(self, const Event* event) except -1:
        """Makes room for an event that belongs in a full front.

        The front may be full only because its time range is wide, as after a lone far-off event. So the range is
        first cut to the earliest instant. Later events go to buckets, and those of that instant to the heap.
        """
        cdef int i
        cdef int64_t earliest_ns
        if self.heap_count == 0:
            earliest_ns = min(event.time_ns, self.front[FRONT - 1].time_ns)
            self.base_ns = max(self.base_ns, earliest_ns)
            self.front_until_ns = min(self.front_until_ns, self.base_ns)
            self.front_count = 0
            for i in range(FRONT):
                if self.front[i].time_ns > self.front_until_ns:
                    self.file(&self.front[i])
                else:
                    self.heap_push(&self.front[i])
        return self.file(event) if event.time_ns > self.front_until_ns else self.heap_push(event)

    cdef int heap_push(self, const Event* event) except -1:
        """Adds to the heap, in which each entry has four children."""
        cdef Py_ssize_t hole = self.heap_count
        self.heap_table.at(hole)
        self.heap = <Event*>self.heap_table.data
        self.heap_count += 1
        while hole and precedes(event, &self.heap[(hole - 1) // 4]):
            self.heap[hole] = self.heap[(hole - 1) // 4]
            hole = (hole - 1) // 4
        self.heap[hole] = event[0]
        return 0

    cdef void heap_pop(self) noexcept:
        self.heap_count -= 1
        cdef Event last = self.heap[self.heap_count]
        cdef Py_ssize_t child, least, hole = 0
        while 4 * hole + 1 < self.heap_count:
            least = 4 * hole + 1
            for child in range(least + 1, min(least + 4, self.heap_count)):
                if precedes(&self.heap[child], &self.heap[least]):
                    least = child
            if not precedes(&self.heap[least], &last):
                break
            self.heap[hole] = self.heap[least]
            hole = least
        self.heap[hole] = last

    cdef int sweep(self) except -1:
        """Drops the cancelled events. The few in the sorted front are left until they come up."""
        cdef int level, place
        cdef int64_t i, room
        cdef Chunk* chunk
        cdef Chunk* done
        cdef Event event
        for level in range(LEVELS):
            for place in range(64):
                chunk = self.take_bucket(level, place, &room) if self.occupied[level] >> place & 1 else NULL
                while chunk != NULL:
                    for i in range(room, CHUNK):
                        if _survives(self, &chunk.events[i]):
                            self.file(&chunk.events[i])
                    done, chunk, room = chunk, chunk.next, 0
                    done.next, self.spare = self.spare, done
        room, self.heap_count = self.heap_count, 0
        for i in range(room):
            event = self.heap[i]
            if _survives(self, &event):
                self.heap_push(&event)
        return 0

    def use_buckets(self, int64_t now_ns):
        """Speed: starts to use the buckets, which are quicker in a long run. Until then all events go to the front."""
        cdef Py_ssize_t i, count = self.front_count
        cdef Event events[FRONT]
        if self.front_until_ns == INT64_MAX:
            memcpy(events, self.front, count * sizeof(Event))
            self.front_count, self.front_until_ns, self.base_ns = 0, now_ns, now_ns
            for i in range(count):
                self.place(&events[i])

    def schedule(self, int64_t time_ns, int priority, int32_t arg):
        """`push`, for tests. Returns the ticket."""
        cdef uint32_t ticket = self.new_ticket()
        self.push(time_ns, priority, 0, arg, ticket)
        return ticket

    def unschedule(self, uint32_t ticket):
        self.cancel(ticket)

    def take(self, bint keep=False):
        """`pop` for tests, or `peek` with `keep`. Returns the time and the argument."""
        if self.pending == 0:
            raise IndexError("no event is pending")
        cdef Event event = self.peek()[0]
        if not keep:
            self.pop(&event)
        return event.time_ns, event.arg


cdef void _list_upcoming(Queue queue, const Chunk* chunk, int64_t room) noexcept:
    """Fills `upcoming` from the bucket being emptied. One that is too large is listed later, part by part."""
    cdef const Chunk* further = chunk
    cdef int i, _chunk, count = 0
    for _chunk in range(MOST_UPCOMING // CHUNK):
        further = further.next if further != NULL else NULL
    if further != NULL:
        return
    while chunk != NULL:
        for i in range(room, CHUNK):
            prefetch(&queue.tickets[chunk.events[i].ticket])
            queue.upcoming[count] = chunk.events[i].arg
            count += chunk.events[i].order & 255 == 0
        chunk, room = chunk.next, 0
    queue.upcoming_count, queue.listed_until_ns = count, queue.front_until_ns


cdef inline void _sort_into_front(Queue queue, const Event* events, int count, int shift) noexcept:
    """A rank sort by the times' leading bits, which vectorises and has no branches.

    A key is the time without its last `shift` bits, and then five bits from the event's index, so that no two keys
    are equal. An insertion sort then orders the events whose times the keys could not tell apart.
    """
    cdef int32_t keys[SORTABLE]
    cdef int i, j, rank
    cdef Event event
    cdef Event* front = queue.front
    queue.front_count = count
    if count == 1:
        front[0] = events[0]
        return
    for i in range(SORTABLE):
        keys[i] = -1
    for i in range(count):
        keys[i] = (events[i].time_ns - queue.base_ns) >> shift << 5 | (SORTABLE - 1 - i)
    for i in range(count):
        rank = 0
        for j in range(SORTABLE):
            rank += keys[j] > keys[i]
        front[rank] = events[i]
    for i in range(1, count):
        if precedes(&front[i - 1], &front[i]):
            event, j = front[i], i
            while j and precedes(&front[j - 1], &event):
                front[j] = front[j - 1]
                j -= 1
            front[j] = event


cdef inline bint _survives(Queue queue, const Event* event) noexcept:
    """Whether the event is still pending. If it was cancelled, its ticket is freed."""
    if queue.tickets[event.ticket] != CANCELLED:
        return True
    queue.return_ticket(event.ticket)
    queue.cancelled -= 1
    return False
