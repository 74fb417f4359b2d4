# cython: binding=False
"""The hot methods of `simpy.Environment`: those that make events, and the loop that processes them."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_TypeCheck, PyTypeObject

from chaos._core.simpy.events cimport (
    FAILED, SUCCEEDED, EventBase, Maker, copy_of, new_all_of, new_any_of, new_event, new_timeout,
)
from chaos._core.simpy.processes cimport new_process
from chaos._core.simpy.resources cimport adopt
from chaos._core.simpy.roles cimport ENVIRONMENT, EVENT, FOREIGN, has_own, role_of
from chaos._core.simpy.timeline cimport NORMAL, URGENT, Timeline

import copyreg

import simpy
from simpy.core import EmptySchedule, Environment, StopSimulation

from chaos._core.simpy.roles import confer

cdef extern from "Python.h":
    Py_ssize_t references_to "Py_REFCNT"(object) noexcept

cdef enum:
    BEFORE_ALL = -1  # a priority that comes before even URGENT

cdef enum Step:
    NO_EVENT
    PROCESSED
    STOPPED

cdef object Request = simpy.resources.resource.Request, Initialize = simpy.events.Initialize
cdef object Event = simpy.Event, Process = simpy.Process, Interruption = simpy.events.Interruption
cdef object _stop = StopSimulation.callback


cdef class Stepper(Timeline):
    """The compiled base of our `Environment`. It comes before `simpy.Environment` among the bases."""

    def __init__(self, initial_time=0):
        if self._agenda is not None or self.queue.sequence:  # some models start over by calling this again
            self._agenda = None
            self.reset()
        self.set_time(initial_time)

    def event(self):
        """A new event, which has yet to be triggered."""
        return new_event(self)

    def timeout(self, delay, value=None):
        """An event that happens after this delay, with this value."""
        return new_timeout(self, delay, value)

    def process(self, generator):
        """Starts a process that runs this generator."""
        return new_process(self, generator)

    def all_of(self, events):
        """An event that happens once all of these have."""
        return new_all_of(self, events)

    def any_of(self, events):
        """An event that happens once any of these has."""
        return new_any_of(self, events)

    def schedule(self, event, priority=NORMAL, delay=0):
        """Schedules the event after this delay. Among events of one time, a lower priority comes first."""
        if role_of(event) < EVENT:
            adopt(event)
        if self._processes is not None:
            _keep_track(self, event)
        if type(priority) is int and (priority == NORMAL or priority == URGENT):
            self.add(event, priority, delay)
        else:
            self.add_any(event, priority, delay)

    def peek(self):
        """The time of the next event, or infinity if there is none."""
        return self.next_time() if self._agenda is None else self._agenda.next_time()

    def step(self):
        """Processes the next event. Raises EmptySchedule if there is none."""
        if _step(self, None) == NO_EVENT:
            raise EmptySchedule

    def run(self, until=None):
        """Processes events until none is left, or until this time or event. Returns that event's value."""
        cdef unsigned char steps = 0  # it wraps round, so signals such as Ctrl-C are checked every 256 steps
        cdef int step
        if self._agenda is not None:
            self._agenda.patient = until is not None and not _is_a(until, Event)
        if until is not None:
            if not _is_a(until, Event):
                until = _event_at(self, until if isinstance(until, int) else float(until))
            elif until.callbacks is None:
                return until.value
            until.callbacks.append(_stop)
        try:
            while True:
                if role_of(self) != ENVIRONMENT or has_own(self, "step"):
                    self.step()
                elif (step := _step(self, until)) == STOPPED:
                    return until.value
                elif step == NO_EVENT:
                    break
                steps += 1
                if steps == 0:
                    PyErr_CheckSignals()
        except StopSimulation as stop:
            return stop.args[0]
        except EmptySchedule:
            pass
        if until is not None:
            raise RuntimeError(f'No scheduled events left but "until" event was not triggered: {until}')

    def __reduce__(self):
        if self._agenda is not None:
            raise TypeError("an environment cannot be copied or pickled in a scenario, or once it has sites or items")
        return copyreg.__newobj__, (type(self),), self.__getstate__()


confer(FOREIGN, Environment, "")
confer(ENVIRONMENT, Stepper, "step schedule now _now active_process _active_proc")


cdef inline bint _is_a(thing, cls) noexcept:
    """A fast `isinstance`, which does not ask the abstract base class."""
    return PyObject_TypeCheck(thing, <PyTypeObject*>cls)


cdef object _event_at(Stepper env, time):
    """Schedules the event that ends `run(until=time)`."""
    now = env.now
    if time <= now:
        Environment.run(env, time)  # raises SimPy's own error
    event = new_event(env)
    event._ok, event._value = True, None
    env.schedule(event, URGENT, time - now)
    return event


cdef int _keep_track(Stepper env, event) except -1:
    """Updates `_processes` and `_lenders` (see timeline.pxd) for an event that came through `schedule`."""
    if _is_a(event, Request):
        env._lenders[event.resource] = None
    elif _is_a(event, Process):
        env._processes.pop(event, None)
    elif _is_a(event, Initialize) and _is_a(process := getattr(event.callbacks[0], "__self__", None), Process):
        env._processes[process] = None
    return 0


cdef inline int _step(Stepper env, until) except -1:
    """Processes the next event, and returns a `Step`. `until` is the event that ends the present run, or None."""
    if env._agenda is not None:
        event = env._agenda.take()
        if event is None:
            return NO_EVENT
    elif env.is_empty():
        return NO_EVENT
    else:
        event = env.take()

    if event is until and role_of(event) >= EVENT and (<EventBase>event).result == SUCCEEDED:
        if event.callbacks == [_stop]:  # speed trick: stop as that callback would, without its exception
            _put_off(env, event, [])
            return STOPPED
    if role_of(event) < EVENT or not (<EventBase>event).unlisted or (<EventBase>event).result != SUCCEEDED:
        _process_any(env, event)
    else:
        _call_unlisted(env, <EventBase>event)
        if (<EventBase>event).result != SUCCEEDED:
            _raise_unless_defused(env, event)
    # If only this function holds the event, it can be reused.
    if references_to(event) == 1 and role_of(event) >= EVENT and (<EventBase>event).maker != NULL:
        (<Maker>(<EventBase>event).maker).take_back(<EventBase>event)
    return PROCESSED


cdef inline int _call_unlisted(Stepper env, EventBase event) except -1:
    """Runs the callbacks of an event that has no `callbacks` list; see `unlisted` in events.pxd."""
    cdef EventBase waiter = event.waiter
    cdef list later_waiters = event.later_waiters
    event.unlisted, event.waiter = False, None
    if later_waiters is not None:
        event.later_waiters = None
    if event.acts:
        event.acts = False
        try:
            event.act()  # a store's filter, say, may stop the run
        except StopSimulation:
            waiters = [one for one in (waiter, *(later_waiters or ())) if one is not None]
            _put_off(env, event, [(<EventBase>one).notify_callback() for one in waiters])
            raise
    if later_waiters is None:
        return 0 if waiter is None else waiter.notify(event)
    return _notify_all(env, event, later_waiters if waiter is None else [waiter, *later_waiters])


cdef int _notify_all(Stepper env, EventBase event, list waiters) except -1:
    cdef Py_ssize_t called = 0
    try:
        for waiter in waiters:
            called += 1
            (<EventBase>waiter).notify(event)
    except StopSimulation:
        _put_off(env, event, [(<EventBase>waiter).notify_callback() for waiter in waiters[called:]])
        raise
    return 0


cdef int _process_any(Stepper env, event) except -1:
    """The general way to process an event, for one that failed, has a list of callbacks or is not compiled."""
    cdef Py_ssize_t called = 0
    if env._agenda is not None and _is_a(event, Interruption):
        env._agenda.host.on_interruption(event)
    if role_of(event) >= EVENT and (<EventBase>event).unlisted:
        _call_unlisted(env, <EventBase>event)
        return _raise_unless_defused(env, event)
    callbacks = event.callbacks
    event.callbacks = None
    try:
        for callback in callbacks:
            called += 1
            callback(event)
    except StopSimulation:
        _put_off(env, event, callbacks[called:])
        raise
    return _raise_unless_defused(env, event)


cdef int _put_off(Stepper env, event, callbacks) except -1:
    """Reschedules the remaining callbacks after one has stopped the run. They come first when it resumes."""
    event.callbacks = callbacks
    env.schedule(event, BEFORE_ALL)
    return 0


cdef int _raise_unless_defused(Stepper env, event) except -1:
    if role_of(event) >= EVENT and (<EventBase>event).result == FAILED and (<EventBase>event).is_defused:
        return 0
    if event._ok or hasattr(event, "_defused"):
        return 0
    if env._agenda is not None and env._agenda.host.forgives(event._value):
        return 0
    raise copy_of(event._value)
