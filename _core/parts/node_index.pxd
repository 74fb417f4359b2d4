cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t

from chaos._core.base.table cimport Arena
from chaos._core.kernel.calendar cimport Calendar

cdef enum:
    GPU_CLASSES = 9  # 0 to 7 GPUs, and 8 or more
    ALL_PROCESSORS = 9  # this and the next are further indices into `Summary.sums`
    CLEAR_PROCESSORS = 10  # processors on nodes that have no announced window ahead

cdef struct Room:  # an amount of a node's processors, GPUs and memory
    int32_t processors, gpus
    int64_t memory

# A summary of some nodes that are in service and have a free processor. The arrays are padded, so that their
# loops vectorise.
cdef struct Summary:
    # `most` and `second` are whole numbers. Floats hold them exactly, and any CPU has a vector maximum for floats.
    float most[12]  # by GPU class: the most free processors on a node that has at least so many free GPUs
    float second[12]  # likewise, the second most
    int32_t sums[12]  # by GPU class: how many nodes have at least that many free GPUs
    int64_t memory  # the most that one node has free
    int64_t closes_ns  # the latest start of a node's next window, among those that have one

cdef struct Need:  # what a job needs on one node
    int32_t processors, gpu_class
    int64_t memory
    int64_t until_ns  # its estimated end, before which no window of the node may begin


@cython.final
cdef class NodeIndex:
    cdef Arena arena
    cdef Calendar calendar  # None unless it has windows for single nodes
    cdef Py_ssize_t ended_windows  # how many rows of `calendar.by_end` the tree already reflects
    cdef int32_t count, leaves
    cdef Room* usable  # for each node: what a new job could take
    cdef Summary* tree  # the root is at 1, and the nodes from `leaves`
    cdef int32_t* stale  # positions in the tree that must be recomputed, in order
    cdef int32_t stale_count
    cdef uint8_t* is_stale

    cdef void follow_calendar(self) noexcept
    cdef void refresh(self) noexcept
    cdef void summarise(self, int32_t first, int32_t last, Summary* summary) noexcept
    cdef int32_t next_node(self, int32_t node, const Need* need) noexcept

    cdef inline void put(self, int32_t node, Room room) noexcept:
        self.usable[node] = room
        self.mark(self.leaves + node)

    cdef inline void mark(self, int32_t place) noexcept:
        if not self.is_stale[place]:
            self.is_stale[place], self.stale[self.stale_count] = True, place
            self.stale_count += 1


cdef inline int32_t gpu_class(int32_t gpus) noexcept:
    return min(gpus, GPU_CLASSES - 1)
