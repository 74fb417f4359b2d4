# cython: binding=False
"""Events, timeouts and conditions.

A compiled `...Base` class holds the fields and the hot methods. The public class joins it to SimPy's class.
On bad input, and on objects whose class a user has changed, the compiled method calls SimPy's. For such an object
`role_of` is 0; see roles.pyx.
"""

cimport cython
from cpython.object cimport Py_TYPE, PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF

from chaos._core.simpy.roles cimport CONDITION, EVENT, dict_of, has_own, role_of
from chaos._core.simpy.timeline cimport NORMAL, Timeline, is_ours, schedule_now

import copyreg
from types import GetSetDescriptorType

from simpy.events import PENDING, ConditionValue
from simpy.events import AllOf as SimpyAllOf
from simpy.events import AnyOf as SimpyAnyOf
from simpy.events import Condition as SimpyCondition
from simpy.events import Event as SimpyEvent
from simpy.events import Timeout as SimpyTimeout
from simpy.exceptions import Interrupt

from chaos._core.simpy.roles import StandIn, confer, stand_in

cdef extern from *:
    """
    #define chaos_allocate(type, nothing) ((type)->tp_new((type), (nothing), NULL))
    #define chaos_is_weakly_held(thing) (*(PyObject**)((char*)(thing) + Py_TYPE(thing)->tp_weaklistoffset) != NULL)
    """
    object allocate "chaos_allocate"(PyTypeObject*, tuple)
    bint is_weakly_held "chaos_is_weakly_held"(object) noexcept

cdef object all_events = SimpyCondition.all_events, any_events = SimpyCondition.any_events
cdef object _new_exception = Interrupt.__new__
# Properties that are computed from other fields, so `__getstate__` leaves them out.
cdef frozenset _DERIVED = frozenset(["triggered", "processed", "ok", "defused", "value", "is_alive", "target"])


cdef class EventBase:
    """Something that may happen, with the callbacks that wait for it."""

    def __init__(self, env):
        if role_of(self):
            self.begin(env)
        else:
            SimpyEvent.__init__(self, env)

    # Methods for subclasses to override.

    cdef int act(self) except -1:
        """The event's own first callback."""
        return 0

    cdef object act_callback(self):
        """`act`, as the bound method that SimPy would have put in the list."""
        return None

    cdef int notify(self, event) except -1:
        """An event that this one waits for has happened."""
        return 0

    cdef object notify_callback(self):
        """`notify`, as the bound method that SimPy would have put in the list."""
        return None

    cdef int wipe(self) except -1:
        """Resets a processed event for reuse."""
        self.result, self.has_value, self.is_defused = UNSET, False, False
        self.env = None
        if self.payload is not None:
            self.payload = None
        return 0

    # Callbacks.

    cdef object callback_list(self):
        if self.unlisted:
            listed = [self.act_callback()] if self.acts else []
            if self.waiter is not None:
                listed.append(self.waiter.notify_callback())
            for waiter in self.later_waiters or ():
                listed.append((<EventBase>waiter).notify_callback())
            _list_callbacks(self, listed)
        return self.listed

    cdef bint wait_for(self, event) except -1:
        """Asks to be notified of an event. Returns false if it has been processed already."""
        cdef EventBase ours
        if role_of(event) >= EVENT:
            ours = <EventBase>event
            if ours.unlisted:
                if ours.later_waiters is not None:
                    ours.later_waiters.append(self)
                elif ours.waiter is not None:
                    ours.later_waiters = [self]
                else:
                    ours.waiter = self
                return True
            callbacks = ours.listed
        else:
            callbacks = event.callbacks
        if callbacks is None:
            return False
        callbacks.append(self.notify_callback())
        return True

    cdef bint drop_waiter(self, EventBase waiter) except -1:
        """Removes a waiter from an event that is `unlisted`. Returns whether it was waiting."""
        cdef Py_ssize_t place
        if self.waiter is waiter:
            self.waiter = None
            return True
        for place in range(0 if self.later_waiters is None else len(self.later_waiters)):
            if self.later_waiters[place] is waiter:
                del self.later_waiters[place]
                return True
        return False

    @property
    def callbacks(self):
        """The functions to call when the event is processed; None afterwards."""
        return self.callback_list()

    @callbacks.setter
    def callbacks(self, callbacks):
        _list_callbacks(self, callbacks)

    # Triggering.

    cdef int settle(self, int result, value) except -1:
        self.hold(result, value)
        return schedule_now(self.env, self)

    cdef int succeed_with(self, value) except -1:
        """What `self.succeed(value)` does, whether or not somebody has patched it."""
        if not self.has_value and not has_own(self, "succeed"):
            return self.settle(SUCCEEDED, value)
        self.succeed() if value is None else self.succeed(value)
        return 0

    def succeed(self, value=None):
        """Triggers the event with this value, and returns the event."""
        if self.has_value or not role_of(self):
            return SimpyEvent.succeed(self, value)
        self.settle(SUCCEEDED, value)
        return self

    def __and__(self, other):
        return _join(self, all_events, other)

    def __or__(self, other):
        return _join(self, any_events, other)

    # SimPy's attributes.

    @property
    def triggered(self):
        """Whether the event has a value, so that it will be processed or has been."""
        return <bint>self.has_value if role_of(self) else SimpyEvent.triggered.fget(self)

    @property
    def processed(self):
        """Whether its callbacks have been called."""
        return not self.unlisted and self.listed is None if role_of(self) else SimpyEvent.processed.fget(self)

    @property
    def value(self):
        """The value of an event that has been triggered."""
        return self.payload if self.has_value and role_of(self) else SimpyEvent.value.fget(self)

    @property
    def _value(self):
        return self.payload if self.has_value else PENDING

    @_value.setter
    def _value(self, value):
        self.payload, self.has_value = value, value is not PENDING

    @_value.deleter
    def _value(self):
        self.payload, self.has_value = None, False

    @property
    def _ok(self):
        if self.result == UNSET:
            raise _missing(self, "_ok")
        return self.result == SUCCEEDED

    @_ok.setter
    def _ok(self, ok):
        self.result = SUCCEEDED if ok else FAILED

    @_ok.deleter
    def _ok(self):
        self.result = UNSET

    @property
    def _defused(self):
        if not self.is_defused:
            raise _missing(self, "_defused")
        return True

    @_defused.setter
    def _defused(self, _):
        self.is_defused = True  # SimPy asks only whether the attribute exists

    @_defused.deleter
    def _defused(self):
        self.is_defused = False

    # Copying and pickling.

    def __reduce__(self):
        return copyreg.__newobj__, (type(self),), self.__getstate__()

    def __getstate__(self):
        """The attributes that were set on it, and its fields, which `copy` and `pickle` then set by name."""
        fields = {}
        for base in type(self).__mro__:
            for name, field in vars(base).items() if issubclass(base, EventBase) else ():
                if type(field) is GetSetDescriptorType and name[:2] != "__" and name not in _DERIVED:
                    if (value := getattr(self, name, PENDING)) is not PENDING:
                        fields[name] = value
        for name in copyreg._slotnames(type(self)):
            if hasattr(self, name):
                fields[name] = getattr(self, name)
        return vars(self), fields


cdef class TimeoutBase(EventBase):
    """An event that happens after a delay."""

    def __init__(self, env, delay, value=None):
        if role_of(self):
            self.start(env, delay, value)
        else:
            SimpyTimeout.__init__(self, env, delay, value)

    cdef int start(self, env, delay, value) except -1:
        if <double>delay < 0 if type(delay) is float else delay < 0:
            SimpyTimeout.__init__(self, env, delay, value)  # raises SimPy's own error
        self.begin(env)
        self.hold(SUCCEEDED, value)
        self._delay = delay
        if is_ours(env):
            return (<Timeline>env).add(self, NORMAL, delay)
        env.schedule(self, NORMAL, delay)
        return 0


cdef class ConditionBase(EventBase):
    """An event that happens once enough of some others have."""

    def __init__(self, env, evaluate, events):
        if role_of(self):
            self.start(env, evaluate, tuple(events))
        else:
            SimpyCondition.__init__(self, env, evaluate, events)

    cdef int start(self, env, evaluate, tuple events) except -1:
        for event in events:
            if ((<EventBase>event).env if role_of(event) >= EVENT else event.env) is not env:
                break
        else:
            if events:
                self.begin(env)
                self._evaluate, self._events, self._count, self.acts = evaluate, events, 0, True
                for event in events:
                    if not self.wait_for(event):
                        self.notify(event)
                return 0
        SimpyCondition.__init__(self, env, evaluate, events)
        return 0

    cdef int notify(self, event) except -1:
        if self.has_value:
            return 0
        if role_of(event) < EVENT or (<EventBase>event).result != SUCCEEDED:
            SimpyCondition._check(self, event)
            return 0
        self._count += 1
        if self._evaluate is all_events:
            is_met = self._count == len(self._events)
        else:
            is_met = self._evaluate is any_events or self._evaluate(self._events, self._count)
        return self.succeed_with(None) if is_met else 0

    cdef object notify_callback(self):
        return self._check

    @cython.binding(True)  # so that it is a method which `copy` and `pickle` understand
    def _check(self, event):
        if role_of(self):
            self.notify(event)
        else:
            SimpyCondition._check(self, event)

    cdef int act(self) except -1:
        """The condition is being processed: its value is the events that have happened by now."""
        self.stop_listening()
        if self.result == SUCCEEDED:
            happened = []
            self.gather(happened)
            self.payload = ConditionValue.__new__(ConditionValue)
            self.payload.events = happened
        return 0

    cdef object act_callback(self):
        return self._build_value

    cdef int stop_listening(self) except -1:
        """Removes the condition, and any nested ones, from the callbacks of their events."""
        cdef int role
        for event in self._events:
            role = role_of(event)
            if role < EVENT or (<EventBase>event).listed is not None:
                if (callbacks := event.callbacks) and (check := self._check) in callbacks:
                    callbacks.remove(check)
            else:
                (<EventBase>event).drop_waiter(self)
            if role == CONDITION:
                (<ConditionBase>event).stop_listening()
            elif role < EVENT and isinstance(event, SimpyCondition):
                event._remove_check_callbacks()
        return 0

    cdef int gather(self, list happened) except -1:
        """Adds the condition's processed events to `happened`, looking inside nested conditions."""
        cdef int role
        for event in self._events:
            role = role_of(event)
            if role == CONDITION:
                (<ConditionBase>event).gather(happened)
            elif role >= EVENT:
                if not (<EventBase>event).unlisted and (<EventBase>event).listed is None:
                    happened.append(event)
            elif isinstance(event, SimpyCondition):
                value = ConditionValue()
                value.events = happened
                event._populate_value(value)
            elif event.callbacks is None:
                happened.append(event)
        return 0

    cdef int wipe(self) except -1:
        self._evaluate = self._events = None
        return EventBase.wipe(self)


@cython.final
cdef class Maker:
    """Makes the events of one class, without the cost of calling the class.

    Speed trick: it is an object pool. A processed event to which nothing else refers is taken back and reused.
    """

    def __init__(self, cls):
        self.cls = cls

    cdef EventBase allocate(self):
        cdef EventBase event = <EventBase>allocate(<PyTypeObject*>self.cls, ())
        event.maker = <PyObject*>self
        return event

    cdef int take_back(self, EventBase event) except -1:
        if Py_TYPE(event) != <PyTypeObject*>self.cls or dict_of(event) != NULL or is_weakly_held(event):
            return 0
        if not event.unlisted and event.listed is None:
            event.wipe()
            if self.spare_count < MOST_SPARES:
                Py_INCREF(event)
                self.spares[self.spare_count] = <PyObject*>event
                self.spare_count += 1
        return 0


@stand_in
class Event(EventBase, SimpyEvent, metaclass=StandIn):
    pass


@stand_in
class Timeout(TimeoutBase, SimpyTimeout, Event):
    pass


@stand_in
class Condition(ConditionBase, SimpyCondition, Event):
    pass


@stand_in
class AllOf(SimpyAllOf, Condition):
    pass


@stand_in
class AnyOf(SimpyAnyOf, Condition):
    pass


confer(EVENT, EventBase, "env callbacks _value _ok _defused triggered succeed")
confer(EVENT, TimeoutBase, "_delay")
confer(
    CONDITION, ConditionBase,
    "_evaluate _events _count all_events any_events _check _build_value _populate_value _remove_check_callbacks",
)

cdef Maker _events = Maker(Event), _timeouts = Maker(Timeout), _conditions = Maker(Condition)
cdef Maker _all_ofs = Maker(AllOf), _any_ofs = Maker(AnyOf)


cdef object new_event(env):
    if not _events.is_usable():
        return Event(env)
    event = _events.make()
    event.begin(env)
    return event


cdef object new_timeout(env, delay, value):
    if not _timeouts.is_usable():
        return Timeout(env, delay, value)
    timeout = _timeouts.make()
    (<TimeoutBase>timeout).start(env, delay, value)
    return timeout


cdef object new_all_of(env, events):
    return _new_condition(_all_ofs, env, all_events, tuple(events)) if _all_ofs.is_usable() else AllOf(env, events)


cdef object new_any_of(env, events):
    return _new_condition(_any_ofs, env, any_events, tuple(events)) if _any_ofs.is_usable() else AnyOf(env, events)


cdef object _join(EventBase event, evaluate, other):
    """The condition for `event & other` or `event | other`."""
    if _conditions.is_usable() and role_of(event):
        return _new_condition(_conditions, event.env, evaluate, (event, other))
    return Condition((<object>event).env, evaluate, [event, other])


cdef object _new_condition(Maker maker, env, evaluate, tuple events):
    condition = maker.make()
    (<ConditionBase>condition).start(env, evaluate, events)
    return condition


cdef object new_interrupt(cause):
    """Makes an Interrupt. Speed trick: it skips the Python constructor, which only repeats `__new__`."""
    return _new_exception(Interrupt, cause)


cdef object copy_of(error):
    """Copies an exception, so that each process that a failure reaches has its own traceback."""
    args = error.args
    copy = new_interrupt(args[0]) if type(error) is Interrupt and len(args) == 1 else type(error)(*args)
    copy.__cause__ = error
    return copy


cdef inline void _list_callbacks(EventBase event, callbacks) noexcept:
    event.listed, event.unlisted, event.acts = callbacks, False, False
    event.waiter = event.later_waiters = None


cdef object _missing(event, str name):
    return AttributeError(f"{type(event).__name__!r} object has no attribute {name!r}")
