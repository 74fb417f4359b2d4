"""The ledger, which the checks judge: the items owed, what really happened to them, and the system's claims."""

cimport cython
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from chaos._core.base.invariants cimport CHECKED, require
from chaos._core.base.table cimport Table

LOG_LIMIT = 100_000  # the most fault hits that a run keeps


@cython.final
cdef class Log:
    """An append-only list of entries. Past the `limit` they are only counted."""

    def __cinit__(self, int64_t limit):
        self.table = Table(sizeof(Entry))
        self.limit = limit

    def __reduce__(self):
        return Log, (self.limit,), (self.count, bytes(self.table))

    def __setstate__(self, state):
        cdef bytes rows
        self.count, rows = state
        self.table.extend(len(rows) // sizeof(Entry))
        memoryview(self.table)[:] = rows

    cdef int add(self, const Entry* entry) except -1:
        if self.count < self.limit:
            (<Entry*>self.table.at(self.count))[0] = entry[0]
        self.count += 1
        return 0

    cdef void retract(self, int64_t row) noexcept:
        """Marks the entry that was added at that `count` as not having happened. `compact` removes it."""
        self.retracted += 1
        if row < self.table.rows:
            (<Entry*>self.table.data)[row].what = -1

    cdef void compact(self) noexcept:
        """Removes the retracted entries, at the end of the run."""
        cdef Entry* entries = <Entry*>self.table.data
        cdef Py_ssize_t row, kept = 0
        if not self.retracted:
            return
        for row in range(self.table.rows):
            entries[kept] = entries[row]
            kept += entries[row].what >= 0
        self.table.rows, self.count, self.retracted = kept, self.count - self.retracted, 0


@cython.final
cdef class Gauge:
    """A count of things in use, such as running jobs. It should end at zero, and never exceed its cap (-1: none)."""

    def __cinit__(self, str name, int64_t cap):
        self.name = name
        self.cap = cap

    def adjust(self, int64_t amount):
        self.add(amount)


@cython.final
cdef class Ledger:
    """The record of one run, from which the checks give their verdict. ledger.pxd explains its fields."""

    def __cinit__(self, int64_t items, int64_t resources, int64_t kept=-1):
        self.items = self.open = items
        self.kept = items if kept < 0 else min(kept, items)
        self.passing = self.last_hit_ns = self.recovered_ns = -1
        self.state_table = Table(sizeof(uint8_t), self.kept + 1)
        self.retry_table = Table(sizeof(uint8_t), self.kept + 1)
        self.more_retry_table = Table(sizeof(int32_t), self.kept + 1)
        self.cause_table = Table(sizeof(int32_t), self.kept + 1)
        self.resource_table = Table(sizeof(uint8_t))
        self.resize(self.kept + 1)
        self.add_resources(resources)
        self.hits = Log(LOG_LIMIT)
        self.report_table, self.last_report = Table(sizeof(Entry)), Table(sizeof(int32_t))
        self.gauges = []
        self.texts = [""]
        self.text_ids = {"": 0}

    cdef int resize(self, int64_t rows) except -1:
        cdef Table table
        for table in (self.state_table, self.retry_table, self.more_retry_table, self.cause_table):
            table.extend(rows)
        self.state = <uint8_t*>self.state_table.data
        self.retries = <uint8_t*>self.retry_table.data
        self.more_retries = <int32_t*>self.more_retry_table.data
        self.cause = <int32_t*>self.cause_table.data
        if self.time_table is not None:
            self.time_table.extend(rows)
            self.times = <Times*>self.time_table.data
        return 0

    def keep_times(self):
        """Starts keeping when each item began and ended.

        No built-in check needs that, so only replays ask.
        """
        self.time_table = Table(sizeof(Times))
        self.resize(self.kept + 1)

    cpdef int owe(self, int64_t count) except -1:
        """Takes on more items, for a system that learns of them as it runs. Each gets a row."""
        self.resize(self.kept + count + 1)
        self.items += count
        self.open += count
        self.kept += count
        return 0

    cdef void write_off(self, int64_t first, int64_t count, int32_t cause, int64_t now_ns) noexcept:
        """Claims a range of items that never began as skipped. Those without a row cost no time."""
        # Items without a row are only counted. The first is claimed in any case, which records the time and cause.
        cdef int64_t item, unrowed = max(first + count - max(first + 1, self.kept), 0)
        for item in range(first, first + count - unrowed):
            self.claim(item, SKIPPED, cause, now_ns)
        if unrowed and self.counted[<int>SKIPPED] == 0:
            self.first_counted[<int>SKIPPED] = first + count - unrowed
        self.counted[<int>SKIPPED] += unrowed
        self.open -= unrowed

    cdef void forgive(self, int64_t count) noexcept:
        """Stops owing the last `count` items, which turn out not to exist: a finite source has run out."""
        self.items -= count
        self.open -= count
        self.kept = min(self.kept, self.items)

    cpdef int add_resources(self, int64_t count) except -1:
        self.resource_table.extend(self.resource_table.rows + count)
        self.resources = <uint8_t*>self.resource_table.data
        return 0

    cdef int64_t turn_over(self, int64_t item) noexcept:
        """Gives the shared last row to this item. The item that had it is counted by its state."""
        cdef uint8_t state = self.state[self.kept]
        if item != self.passing:
            if self.passing >= 0:
                if self.counted[state] == 0:
                    self.first_counted[state] = self.passing
                self.counted[state] += 1
            self.passing = item
            self.state[self.kept] = self.retries[self.kept] = self.more_retries[self.kept] = 0
        return self.kept

    cdef int report(self, Entry entry) except -1:
        """Counts a failure report. Of those that differ only in time, item and resource, it keeps just the first."""
        if entry.item >= 0 and entry.resource >= 0 and not self.resources[entry.resource] & WAS_HIT:
            if self.state[self.row(entry.item)] & IS_TOUCHED:
                entry.detail |= SPARED_RESOURCE
        cdef int32_t* newest = <int32_t*>self.last_report.at(entry.text)
        cdef int32_t row = newest[0]
        cdef Entry* sort
        while row:
            sort = <Entry*>self.report_table.at(row - 1)
            if (
                sort.site == entry.site and sort.detail == entry.detail and sort.number == entry.number
                and (sort.item < 0) == (entry.item < 0) and (sort.resource < 0) == (entry.resource < 0)
            ):
                sort.repeats += sort.repeats < INT32_MAX
                return 0
            row = sort.attempt  # in a report, `attempt` links the sorts of one cause
        entry.attempt, entry.repeats = newest[0], 1
        newest[0] = self.report_table.rows + 1
        (<Entry*>self.report_table.at(newest[0] - 1))[0] = entry
        return 0

    cpdef int32_t intern(self, object text) except -1:
        """An id for a message or a scalar value. The empty text is 0."""
        key = text if type(text) is str else (type(text), text)
        found = self.text_ids.get(key)
        if found is None:
            found = self.text_ids[key] = len(self.texts)
            self.texts.append(text)
        return found

    cpdef Gauge gauge(self, str name, int64_t cap):
        cdef Gauge gauge = Gauge(name, cap)
        self.gauges.append(gauge)
        return gauge

    def counts(self, dict tally):
        """The first metrics of every run, from the ledger's own `tally`."""
        cdef int64_t[4] claimed = [0, 0, 0, 0]
        cdef int state
        for state, entry in tally.items():
            claimed[state & CLAIM_MASK] += <int64_t>entry[0]
        return {
            "items": self.items,
            "succeeded": claimed[<int>DONE],
            "failed": claimed[<int>FAILED],
            "skipped": claimed[<int>SKIPPED],
            "lost": claimed[<int>UNCLAIMED],
            "attempts": self.all_attempts,
            "duplicates": self.duplicates,
        }

    def tally(self):
        """For each state byte that occurs: how many items have it, and the first of them."""
        cdef int64_t counts[256]
        cdef int64_t first[256]
        cdef int64_t end, item = 0, unseen = self.items - self.kept
        cdef int state
        self.turn_over(-1)
        memset(counts, 0, sizeof(counts))
        memcpy(first, self.first_counted, sizeof(first))
        while item < self.kept:
            state, end = self.state[item], item + 1
            while end < self.kept and self.state[end] == state:
                end += 1
            if counts[state] == 0:
                first[state] = item
            counts[state] += end - item
            item = end
        for state in range(256 if unseen else 0):
            counts[state] += self.counted[state]
            unseen -= self.counted[state]
        if unseen and counts[0] == 0:
            first[0] = self.items - unseen
        counts[0] += unseen
        if CHECKED:
            # The claim is a state's lowest two bits, so every fourth state has none.
            unclaimed = sum([counts[state] for state in range(0, 256, <int>CLAIM_MASK + 1)])
            require(unclaimed == self.open, "the open items are those without a claim")
            repeated = sum([counts[state] for state in range(256) if state & MANY_EFFECTS])
            require(repeated <= self.duplicates and (repeated or not self.duplicates), "the tally has every duplicate")
        return {state: (counts[state], first[state]) for state in range(256) if counts[state]}
