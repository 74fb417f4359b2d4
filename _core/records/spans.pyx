"""Two passes over a trace that NumPy cannot do: pairing attempts' starts with their ends, and laying them out."""

from libc.stdint cimport int32_t, int64_t

from chaos._core.base.table cimport Arena, Table
from chaos._core.records.ledger cimport BEGAN, ERRED, REPLIED, STOPPED, TOOK_EFFECT, Entry, Log

cdef struct Pair:
    int32_t began, ended  # rows of the log; equal if the attempt never ended
    int32_t is_damaged

# One row of the timeline. The free lanes of each thread form a linked list.
cdef struct Lane:
    int32_t thread, next_free  # `next_free` is the next lane in that list, from 1; 0 ends it


def pair(Log log not None):
    """A table with three int32 for each attempt: its first row, its last, and whether it left something flawed."""
    cdef const Entry* rows = <Entry*>log.table.data
    cdef const Entry* row
    # `latest` has, for each operation id, the row in `pairs` of its latest attempt, from 1; 0 once that is over.
    cdef Table pairs = Table(sizeof(Pair)), latest = Table(sizeof(int32_t))
    cdef int32_t* number
    cdef int32_t place
    cdef Pair* found
    for place in range(log.table.rows):
        row = &rows[place]
        if row.what == BEGAN:
            (<Pair*>pairs.at(pairs.rows))[0] = Pair(place, place, False)
            (<int32_t*>latest.at(row.number))[0] = pairs.rows
        elif row.what == REPLIED or row.what == ERRED or row.what == STOPPED or row.what == TOOK_EFFECT and row.detail:
            number = <int32_t*>latest.at(row.number)
            found = <Pair*>pairs.data + (number[0] - 1)
            if not number[0] or rows[found.began].item != row.item:
                number[0] = 0
            elif found.ended != found.began:  # it has replied, so only a policy's rejection can follow
                found.ended, number[0] = place if row.what == ERRED else found.ended, 0
            elif row.what == TOOK_EFFECT:
                found.is_damaged = True
            else:
                found.ended, number[0] = place, number[0] if row.what == REPLIED else 0
    return pairs


def lanes(threads, starts, ends, by_end):
    """Assigns time spans to lanes (rows of a timeline) so that none overlap. Returns each span's lane, as int32.

    All four are arrays of int64. `threads` has the number of each span's thread in the exported timeline (a thread is a
    Perfetto track). Spans of different threads never share a lane. The spans must be sorted by start, and `by_end` is
    their stable argsort by end. Lanes are numbered from 0 over all the threads, in the order of their first use.
    """
    cdef Arena arena = Arena()
    cdef const int64_t* thread = arena.int64s(threads)
    cdef const int64_t* start = arena.int64s(starts)
    cdef const int64_t* end = arena.int64s(ends)
    cdef const int64_t* ending = arena.int64s(by_end)
    cdef Py_ssize_t span, ended = 0, count = len(threads)
    cdef Table result = Table(sizeof(int32_t), count), made = Table(sizeof(Lane)), first_free = Table(sizeof(int32_t))
    cdef int32_t* lane_of = <int32_t*>result.data
    cdef int32_t* free
    cdef Lane* lane
    for span in range(count):
        while ending[ended] < span and end[ending[ended]] <= start[span]:
            lane = <Lane*>made.data + lane_of[ending[ended]]
            free = <int32_t*>first_free.at(lane.thread)
            lane.next_free, free[0] = free[0], lane_of[ending[ended]] + 1
            ended += 1
        free = <int32_t*>first_free.at(thread[span])
        lane_of[span] = free[0] - 1 if free[0] else made.rows
        lane = <Lane*>made.at(lane_of[span])
        lane.thread, free[0] = thread[span], lane.next_free
    return result
