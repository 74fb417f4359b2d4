cimport cython
from libc.stdint cimport int64_t

from chaos._core.base.draws cimport whole
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.simpy.timeline cimport Timeline


@cython.final
cdef class Agenda:
    cdef Kernel k
    cdef Timeline timeline
    cdef readonly object host
    # The host's `Entries` (hosting/entries.pyx), which map the model's names to the ledger's rows.
    cdef readonly object entries
    cdef int64_t last_ns  # where the kernel's clock stops, however far SimPy's goes
    cdef bint endless  # the model runs without being judged, so livelock detection is off
    cdef readonly bint has_stepped
    cdef bint patient  # `run` was given a time as `until`, so the run is sure to end
    # For `look_ahead`: the event count at which it is next due; and the kernel's progress and time when it last looked.
    cdef int64_t next_look, seen_progress, looked_ns

    cdef bint kernel_is_idle(self) except -1
    cdef int step_kernel(self) except -1
    cdef int look_ahead(self) except -1
    cdef object take(self)
    cdef object next_time(self)
    cpdef int arrive(self, object time) except -1

    cdef inline int64_t instant_of(self, double time) noexcept:
        return whole((time - self.timeline.origin) * self.timeline.unit_ns)
