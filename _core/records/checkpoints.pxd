# The timetable of an attempt with checkpoints: it restores, then alternates stretches of work with saves.
#
# Speed trick: where nothing can go wrong in a save, the saves get no events, and this arithmetic says
# afterwards how far the attempt got. Elsewhere parts/saver.pyx follows the same timetable step by step.

from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport later, whole
from chaos._core.records.operation cimport Op

# One attempt's checkpoint totals: the time spent on saving and restoring, and how much work is saved.
cdef struct Savings:
    int64_t saving_ns, restoring_ns
    int64_t resumed_ns  # the work that earlier attempts had saved
    int64_t saved_ns  # `resumed_ns`, plus what this attempt has saved
    int32_t newest  # the latest checkpoint's row in `Saver.storage` (parts/saver.pyx); 0 if there is none


cdef inline int64_t saves_left(const Op* op) noexcept:
    """How many saves the remaining work needs. None is needed after the last stretch."""
    return max(op.nominal_ns - op.checkpoints.saved_ns - 1, 0) // op.checkpoints.every_ns


cdef inline int64_t restore_ns(const Op* op) noexcept:
    """The time to restore, which every attempt but the first spends."""
    return op.checkpoints.restore_ns if op.ordinal > 1 else 0


cdef inline int64_t with_checkpoints(const Op* op) noexcept:
    """How long the attempt takes: the restore, the work that is not yet saved, and its saves."""
    cdef int64_t saving_ns = whole(<double>saves_left(op) * op.checkpoints.cost_ns)
    return later(later(op.nominal_ns - op.checkpoints.saved_ns, saving_ns), restore_ns(op))


cdef inline int64_t timetable_ns(const Op* op, int64_t now_ns) noexcept:
    """How far the attempt has come in its timetable, without the delays that have slowed it."""
    return now_ns - op.now.started_ns - op.now.slowed_ns


cdef inline void count_saves(const Op* op, int64_t now_ns, Savings* savings) noexcept:
    """Adds what the attempt has spent and saved by then."""
    cdef int64_t every_ns = op.checkpoints.every_ns, cost_ns = op.checkpoints.cost_ns
    cdef int64_t reached_ns = max(timetable_ns(op, now_ns), 0)
    cdef int64_t worked_ns = max(reached_ns - restore_ns(op), 0)
    cdef int64_t saves = min(worked_ns // (every_ns + cost_ns), saves_left(op))
    savings.restoring_ns, savings.saving_ns = reached_ns - worked_ns, saves * cost_ns
    if saves < saves_left(op):  # a save may be under way
        savings.saving_ns += max(worked_ns - saves * (every_ns + cost_ns) - every_ns, 0)
    savings.saved_ns += saves * every_ns
