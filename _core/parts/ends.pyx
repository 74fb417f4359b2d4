"""The estimated end times of running jobs, from which EASY backfilling works out its reservation."""

cimport cython
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from chaos._core.base.table cimport Table


@cython.final
cdef class Ends:
    """A B-tree of estimated ends, with the processors summed at each branch. Its nodes are called forks.

    On a small machine it is one sorted array. Forks are split when full and dropped when empty, never merged.
    """

    def __cinit__(self):
        self.table, self.spare = Table(sizeof(Fork)), -1
        self.root = self.new_fork()

    cdef int add(self, int64_t time_ns, int32_t processors) except -1:
        cdef int32_t place, index, _level
        cdef Fork* fork
        if self.forks[self.root].count == FAN_OUT:
            index = self.new_fork()
            self.forks[index].count, self.forks[index].branches[0] = 1, Branch(time_ns, self.processors, self.root)
            self.root, self.height = index, self.height + 1
        self.processors += processors
        index = self.root
        for _level in range(self.height):
            place = _branch_for(&self.forks[index], time_ns)
            if self.forks[self.forks[index].branches[place].child].count == FAN_OUT:
                self.split(index, place)
                place += self.forks[index].branches[place].time_ns < time_ns
            self.forks[index].branches[place].processors += processors
            index = self.forks[index].branches[place].child
        fork = &self.forks[index]
        place = _open_gap(fork, time_ns)
        if place and fork.branches[place - 1].time_ns == time_ns:
            fork.branches[place - 1].processors += processors
            _close_gap(fork, place)
        else:
            fork.branches[place] = Branch(time_ns, processors, 0)
        return 0

    cdef void remove(self, int64_t time_ns, int32_t processors) noexcept:
        """Undoes an `add`."""
        cdef int32_t place, child, index = self.root, _level
        cdef Fork* fork
        self.processors -= processors
        for _level in range(self.height + 1):
            fork = &self.forks[index]
            place = _branch_for(fork, time_ns)
            child = fork.branches[place].child
            fork.branches[place].processors -= processors
            if fork.branches[place].processors == 0:
                _close_gap(fork, place)
            if fork.count == 0 and index != self.root:
                fork.next_spare, self.spare = self.spare, index
            index = child
        while self.height and self.forks[self.root].count == 1:
            fork = &self.forks[self.root]
            fork.next_spare, self.spare = self.spare, self.root
            self.root, self.height = fork.branches[0].child, self.height - 1

    cdef int64_t when_freed(self, int32_t needed, int32_t* freed) noexcept:
        """The time by which `needed` processors will be freed, or -1 if never. `freed` gets the total by then."""
        cdef const Branch* branch = NULL
        cdef int32_t before = 0, index = self.root, _level
        if self.processors < needed:
            return -1
        for _level in range(self.height + 1):
            branch = self.forks[index].branches
            while before + branch.processors < needed:
                before += branch.processors
                branch += 1
            index = branch.child
        freed[0] = before + branch.processors
        return branch.time_ns

    cdef int32_t freed_by(self, int64_t time_ns) noexcept:
        cdef const Fork* fork = &self.forks[self.root]
        cdef int32_t place, end, freed = 0, _level
        for _level in range(self.height):
            end = _branch_for(fork, time_ns)
            for place in range(end):
                freed += fork.branches[place].processors
            fork = &self.forks[fork.branches[end].child]
        for place in range(fork.count):
            freed += fork.branches[place].processors if fork.branches[place].time_ns <= time_ns else 0
        return freed

    cdef int32_t new_fork(self) except -1:
        """Allocates a fork. This may move all the others in memory."""
        cdef int32_t index = self.spare
        if index >= 0:
            self.spare = self.forks[index].next_spare
            return index
        self.table.extend(self.table.rows + 1)
        self.forks = <Fork*>self.table.data
        return self.table.rows - 1

    cdef int split(self, int32_t parent, int32_t place) except -1:
        """Halves a full child of a fork that has room."""
        cdef int32_t index, moved = 0, added = self.new_fork()
        cdef Fork* above = &self.forks[parent]
        cdef Fork* lower = &self.forks[above.branches[place].child]
        cdef Fork* upper = &self.forks[added]
        lower.count = upper.count = FAN_OUT // 2
        memcpy(upper.branches, &lower.branches[lower.count], upper.count * sizeof(Branch))
        for index in range(upper.count):
            moved += upper.branches[index].processors
        for index in range(above.count, place, -1):
            above.branches[index] = above.branches[index - 1]
        above.count += 1
        above.branches[place + 1].processors, above.branches[place + 1].child = moved, added
        above.branches[place].processors -= moved
        above.branches[place].time_ns = lower.branches[lower.count - 1].time_ns
        return 0


cdef inline int32_t _branch_for(const Fork* fork, int64_t time_ns) noexcept:
    cdef int32_t place = 0
    while place < fork.count - 1 and fork.branches[place].time_ns < time_ns:
        place += 1
    return place


cdef inline int32_t _open_gap(Fork* fork, int64_t time_ns) noexcept:
    """Makes room for a branch after those whose times are not later, and returns its index."""
    cdef int32_t place = fork.count
    fork.count += 1
    while place and fork.branches[place - 1].time_ns > time_ns:
        fork.branches[place] = fork.branches[place - 1]
        place -= 1
    return place


cdef inline void _close_gap(Fork* fork, int32_t place) noexcept:
    cdef int32_t index
    fork.count -= 1
    for index in range(place, fork.count):
        fork.branches[index] = fork.branches[index + 1]
