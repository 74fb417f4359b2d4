"""The interface for policies: a `Policy` sees an `Attempt` as a real program would, and returns an `Action`."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport draw, unit


@cython.final
cdef class Action:
    """What a policy asks for. Only the methods of an `Attempt` make one."""

    def __init__(self):
        raise TypeError("an Action comes from a method of the attempt, such as attempt.retry()")


cdef Action _action(int kind, str name, int hooks):
    cdef Action action = Action.__new__(Action)
    action.kind, action.name, action.hooks = kind, name, hooks
    return action


# One shared object for each kind of action. Its arguments are stored on the attempt, so deciding allocates
# nothing.
cdef Action _RETRY = _action(RETRY, "retry", ON_FAILURE)
cdef Action _ISOLATE = _action(ISOLATE, "isolate", ON_FAILURE)
cdef Action _FAIL = _action(FAIL, "fail", ON_START | ON_ALARM | ON_SUCCESS)
cdef Action _ACCEPT = _action(ACCEPT, "accept", ON_ALARM | ON_FAILURE)
cdef Action _FALL_BACK = _action(FALL_BACK, "fall_back", ON_FAILURE)
cdef Action _QUARANTINE = _action(QUARANTINE, "quarantine", ON_FAILURE)
cdef Action _RESTART = _action(RESTART, "restart", ON_FAILURE)
cdef Action _INQUIRE = _action(INQUIRE, "inquire", ON_ALARM | ON_SUCCESS | ON_FAILURE)
cdef Action _ALARM = _action(ALARM, "alarm", ON_START | ON_ALARM)
cdef Action _HEDGE = _action(HEDGE, "hedge", ON_ALARM)
cdef Action _ANNOTATE = _action(ANNOTATE, "annotate", ON_FAILURE)
cdef Action _CHECKPOINT = _action(CHECKPOINT, "checkpoint", ON_START)
cdef Action _ATOMIC = _action(ATOMIC, "atomic", ON_START)
cdef Action _DEDUPLICATE = _action(DEDUPLICATE, "deduplicate", ON_START)

cdef dict _HOOK_NAMES = {
    ON_START: "on_start",
    ON_ALARM: "on_alarm",
    ON_SUCCESS: "on_success",
    ON_FAILURE: "on_failure",
    ON_REPLY: "on_reply",
}


@cython.final
cdef class Attempt:
    """One try at an operation. It is valid only during the call that receives it. Times are seconds."""

    @property
    def item(self):
        """The item's place in the workload, from 0, or None."""
        return self.item_index if self.item_index >= 0 else None

    @property
    def item_id(self):
        """The item's own id, as a fault's `items` would name it, or None."""
        if self.item_index < 0 or self.item_ids is None:
            return self.item
        found = self.item_ids[self.item_index]
        return str(found) if isinstance(found, str) else int(found)  # not a NumPy scalar

    @property
    def resource(self):
        return self.resource_index if self.resource_index >= 0 else None

    cdef Action choose(self, Action action):
        if not (self.seconds >= 0 and self.cost >= 0 and self.restore >= 0):
            self.seconds = self.cost = self.restore = 0
            raise ValueError(f"{action.name}() takes times of 0 seconds or more")
        self.chosen = <void*>action
        return action

    cpdef double random(self):
        """A number between 0 and 1 that depends only on the seed and on which attempt this is."""
        self.draws += 1
        return unit(draw(self.key, self.draws, 0, 0))

    cpdef Action retry(self, double after=0):
        """Try again. The new attempt queues for capacity like any other."""
        self.seconds = after
        return self.choose(_RETRY)

    cpdef Action isolate(self):
        """Fail this item alone, name it, and skip what depends on it."""
        return self.choose(_ISOLATE)

    cpdef Action fail(self, str cause):
        """Refuse to start, give up waiting, or reject a result."""
        self.argument = cause or ""
        return self.choose(_FAIL)

    cpdef Action accept(self):
        """Treat the operation as having succeeded."""
        return self.choose(_ACCEPT)

    cpdef Action fall_back(self, object value):
        """Carry on with this text or number in place of the reply."""
        if not isinstance(value, (str, int, float)):
            raise TypeError(f"fall_back takes text or a number, not {value!r}")
        self.argument = value
        return self.choose(_FALL_BACK)

    cdef Action fall_back_to_earlier(self, double value, int32_t text):
        self.value, self.text, self.argument = value, text, None
        return self.choose(_FALL_BACK)

    cpdef Action quarantine(self, double lasts=0):
        """Name the resource, move the work to another, and use it no more: for `lasts` seconds, if that is given."""
        self.seconds = lasts
        return self.choose(_QUARANTINE)

    cpdef Action restart(self, double after=0):
        """Restart the resource, losing all else that runs on it, and try again."""
        self.seconds = after
        return self.choose(_RESTART)

    cpdef Action inquire(self, double cost=0):
        """Find out what really happened. The same hook is then called again, with `finding` set."""
        self.seconds = cost
        return self.choose(_INQUIRE)

    cpdef Action alarm(self, double after):
        """Call `on_alarm` if there is no reply by then."""
        self.seconds = after
        return self.choose(_ALARM)

    cpdef Action hedge(self):
        """Start a second attempt beside this one. The first to succeed calls off the other."""
        return self.choose(_HEDGE)

    cpdef Action annotate(self, str cause=""):
        """Add site, item and resource to the error, and `cause` if it has none."""
        self.argument = cause or ""
        return self.choose(_ANNOTATE)

    cpdef Action checkpoint(self, double every, double cost=0, double restore=0):
        """Save after each stretch of work, so that a later attempt resumes from there."""
        self.seconds, self.cost, self.restore = every, cost, restore
        return self.choose(_CHECKPOINT)

    cpdef Action atomic(self, double cost=0):
        """Write aside and rename, so that an attempt that fails leaves nothing behind."""
        self.seconds = cost
        return self.choose(_ATOMIC)

    cpdef Action deduplicate(self, double cost=0):
        """Give the work a key, so that it takes effect at most once."""
        self.seconds = cost
        return self.choose(_DEDUPLICATE)


cdef class Policy:
    """The base of every policy. A hook returns an action, or None to leave the matter to the next."""

    cdef int64_t most_retries(self) noexcept:
        """The policy's limit on the retries of one operation; 0 if it has no limit, or none that is known."""
        return 0

    cpdef Action on_start(self, Attempt attempt):
        """An attempt is about to begin."""

    cpdef Action on_alarm(self, Attempt attempt):
        """The alarm that this policy set has rung, and there is still no reply."""

    cpdef Action on_success(self, Attempt attempt):
        """The reply says success."""

    cpdef Action on_failure(self, Attempt attempt):
        """The attempt has failed, and no earlier policy has dealt with it."""

    cpdef on_reply(self, Attempt attempt):
        """Every policy is told how each attempt ended: `error` is None for a success."""


cdef dict _hooks_by_class = {}


cdef int hooks_of(Policy policy) except -1:
    """The hooks that the policy's class overrides; the kernel calls no others."""
    kind = type(policy)
    if kind not in _hooks_by_class:
        _hooks_by_class[kind] = sum(
            [hook for hook, name in _HOOK_NAMES.items() if getattr(kind, name) is not getattr(Policy, name)]
        )
    return _hooks_by_class[kind]


cdef Action ask(Policy policy, int hook, Attempt attempt):
    """Calls one hook of the policy, and checks that the action which it returns is allowed there."""
    cdef Action action
    attempt.chosen = NULL
    if hook == ON_START:
        action = policy.on_start(attempt)
    elif hook == ON_FAILURE:
        action = policy.on_failure(attempt)
    elif hook == ON_SUCCESS:
        action = policy.on_success(attempt)
    else:
        action = policy.on_alarm(attempt)
    if action is None and attempt.chosen != NULL:
        name = (<Action>attempt.chosen).name
        raise TypeError(f"{type(policy).__name__}.{_HOOK_NAMES[hook]} called {name}(), and did not return it")
    if action is not None and not action.hooks & hook:
        raise TypeError(f"{type(policy).__name__}.{_HOOK_NAMES[hook]} cannot return {action.name}()")
    return action
