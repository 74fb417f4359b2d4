# The arithmetic of checkpoints. An attempt restores, then alternates stretches of work with saves.

from libc.stdint cimport int64_t

from chaos._core.draws cimport later, whole
from chaos._core.operation cimport Op


cdef inline int64_t saves_left(const Op* op) noexcept:
    """No save is needed after the last stretch."""
    return max(op.nominal_ns - op.checkpoints.saved_ns - 1, 0) // op.checkpoints.every_ns


cdef inline int64_t restore_ns(const Op* op) noexcept:
    return op.checkpoints.restore_ns if op.ordinal > 1 else 0


cdef inline int64_t with_checkpoints(const Op* op) noexcept:
    """How long the attempt takes: the restore, the work that is not yet saved, and its saves."""
    cdef int64_t saving_ns = whole(<double>saves_left(op) * op.checkpoints.cost_ns)
    return later(later(op.nominal_ns - op.checkpoints.saved_ns, saving_ns), restore_ns(op))


cdef inline int64_t saved_by(const Op* op, int64_t now_ns) noexcept:
    """The work that this attempt has saved by then."""
    cdef int64_t worked_ns = max(now_ns - op.now.started_ns - op.now.slowed_ns - restore_ns(op), 0)
    cdef int64_t saves = worked_ns // (op.checkpoints.every_ns + op.checkpoints.cost_ns)
    return min(saves, saves_left(op)) * op.checkpoints.every_ns
