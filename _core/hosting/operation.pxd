cimport cython
from libc.stdint cimport int32_t

cdef class Operation


@cython.final
cdef class Attempt:
    cdef readonly Operation operation
    cdef readonly int32_t id  # the kernel's; a hedge has one of its own
    cdef public object handle  # the adapter's own, such as the process that does the work
    cdef public bint is_working  # its function has been started, and has not ended
    cdef readonly int copies  # how often its function is still to run; more than once under `duplicate`
    cdef readonly bint is_whole  # no fault spoils what it does
    cdef readonly bint is_keyed  # `deduplicate` applies to it
    cdef Attempt next  # the next attempt of the same operation


cdef class Operation:
    cdef readonly str site
    cdef public object value  # of the work, once that has run
    cdef public bint is_own_effect  # running its function is the effect; there is no separate `apply`
    # Only the host writes the fields below.
    cdef readonly int32_t id, item, resource  # the kernel's id, and rows in the ledger
    cdef Attempt first_attempt  # the head of the list of attempts under way; there are two with a hedge
    # Completed runs of the function, and how many of them the ledger has recorded.
    cdef readonly int runs, effects
    # `is_open`: it is neither settled nor cancelled. `is_keyed`: the policy `deduplicate` applies to it.
    # `is_repeat`: that policy skipped its work, which an earlier operation had done.
    cdef readonly bint is_open, is_keyed, is_repeat
    cdef public bint is_orphan  # the resource that asked for it has gone down, so it gets no further attempt
    cdef bint has_payload  # its site lets values be damaged

    cpdef duration_ns(self, Attempt attempt)
    cpdef apply(self, Attempt attempt)
    cpdef release(self, Attempt attempt)
    cpdef settle(self, answer)
