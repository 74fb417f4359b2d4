cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

# What an `Action` asks of the kernel.
cdef enum ActionKind:
    # After one of these actions, no further policy is asked.
    RETRY
    ISOLATE
    FAIL
    ACCEPT
    FALL_BACK
    QUARANTINE
    RESTART
    INQUIRE
    # After one of these, the next policy is asked too.
    ALARM
    HEDGE
    ANNOTATE
    CHECKPOINT
    ATOMIC
    DEDUPLICATE

cdef enum Hook:
    ON_START = 1
    ON_ALARM = 2
    ON_SUCCESS = 4
    ON_FAILURE = 8
    ON_REPLY = 16


@cython.final
cdef class Action:
    cdef int kind
    cdef int hooks  # the hooks that may return it
    cdef readonly str name


@cython.final
cdef class Attempt:
    # These fields are copies, so that a policy which keeps this object has no pointer into the kernel's records.
    cdef readonly str site
    cdef readonly int number
    cdef readonly double now, elapsed, last_pause
    cdef readonly bint is_hedge, refused
    cdef readonly object error, finding  # an inquiry finds "done", "running", "flawed" or "absent"
    cdef int32_t item_index, resource_index
    cdef int64_t now_ns, started_ns
    cdef object item_ids  # `Kernel.item_ids`
    cdef bint is_restarting  # its resource is restarting
    cdef int32_t subject  # the item or resource whose payload this is, counted from 1; 0 for neither
    cdef int64_t stalled_ns  # at an alarm: for how long the work has shown no progress
    cdef double value  # this and `text` are the payload, as in `Op.value` and `Try.text`
    cdef int32_t text
    cdef uint64_t key  # keys the draws of `random`
    cdef uint32_t draws  # calls of `random` so far
    # The arguments of the action last asked for.
    cdef double seconds, cost, restore
    cdef object argument
    cdef void* chosen  # that action, to detect a hook that forgets to return it

    cdef Action choose(self, Action action)
    cpdef double random(self)
    cpdef Action retry(self, double after=*)
    cpdef Action isolate(self)
    cpdef Action fail(self, str cause)
    cpdef Action accept(self)
    cpdef Action fall_back(self, object value)
    cdef Action fall_back_to_earlier(self, double value, int32_t text)
    cpdef Action quarantine(self, double lasts=*)
    cpdef Action restart(self, double after=*)
    cpdef Action inquire(self, double cost=*)
    cpdef Action alarm(self, double after)
    cpdef Action hedge(self)
    cpdef Action annotate(self, str cause=*)
    cpdef Action checkpoint(self, double every, double cost=*, double restore=*)
    cpdef Action atomic(self, double cost=*)
    cpdef Action deduplicate(self, double cost=*)


cdef class Policy:
    cdef int64_t most_retries(self) noexcept
    cpdef Action on_start(self, Attempt attempt)
    cpdef Action on_alarm(self, Attempt attempt)
    cpdef Action on_success(self, Attempt attempt)
    cpdef Action on_failure(self, Attempt attempt)
    cpdef on_reply(self, Attempt attempt)


cdef int hooks_of(Policy policy) except -1
cdef Action ask(Policy policy, int hook, Attempt attempt)
