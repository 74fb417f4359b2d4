# cython: binding=False
"""Processes, and the events that start and interrupt them."""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from chaos._core.simpy.events cimport FAILED, SUCCEEDED, EventBase, Maker, copy_of, new_interrupt
from chaos._core.simpy.roles cimport ENVIRONMENT, EVENT, PROCESS, has_own, role_of
from chaos._core.simpy.timeline cimport URGENT, Timeline, active_process, is_ours

import traceback

from simpy.events import Initialize as SimpyInitialize
from simpy.events import Interruption as SimpyInterruption
from simpy.events import Process as SimpyProcess

from chaos._core.simpy.events import Event
from chaos._core.simpy.roles import confer, stand_in

cdef extern from "Python.h":
    """
    #define chaos_raise_pending() (-1)
    """
    enum:
        PYGEN_RETURN
        PYGEN_ERROR
    bint PyGen_CheckExact(object)
    int PyIter_Send(object, object, PyObject**) noexcept
    int raise_pending "chaos_raise_pending"() except -1  # lets Cython see an exception that C code has set

cdef object _ENDED = object()  # returned in place of the next event when the generator ends


cdef class ProcessBase(EventBase):
    """Runs a generator, which yields the events that it waits for. It is the event of the generator's end."""

    def __init__(self, env, generator):
        if role_of(self):
            self.start(env, generator)
        else:
            SimpyProcess.__init__(self, env, generator)

    cdef int start(self, env, generator) except -1:
        cdef EventBase first
        if not (PyGen_CheckExact(generator) or hasattr(generator, "throw")):
            SimpyProcess.__init__(self, env, generator)  # raises SimPy's own error
        self.begin(env)
        self._generator = generator
        if not (is_ours(env) and _starts.is_usable()):
            self._target = Initialize(env, self)
            return 0
        self._target = first = _starts.make()
        first.begin(env)
        first.hold(SUCCEEDED, None)
        first.waiter = self
        if (<Timeline>env)._processes is not None:
            (<Timeline>env)._processes[self] = None
        return (<Timeline>env).add(first, URGENT, 0)

    cdef int notify(self, event) except -1:
        """Runs the generator until it ends, or yields an event that has not been processed yet."""
        _set_active(self.env, self)
        while True:
            event = _send(self, event)
            if event is _ENDED:
                event = None
                break
            if role_of(event) < EVENT and not hasattr(event, "callbacks"):
                raise _not_an_event(self._generator, event) from None
            if has_own(self, "_resume") and event.callbacks is not None:
                event.callbacks.append(self._resume)
                break
            if self.wait_for(event):
                break
        self._target = event
        return _set_active(self.env, None)

    cdef object send_slowly(self, event):
        """`_send`, for a failure, an event that is not ours, or something that only acts like a generator."""
        try:
            if role_of(event) >= EVENT and (<EventBase>event).result == FAILED and (<EventBase>event).has_value:
                (<EventBase>event).is_defused = True
                return self._generator.throw(copy_of((<EventBase>event).payload))
            if event._ok:
                return self._generator.send(event._value)
            event._defused = True
            return self._generator.throw(copy_of(event._value))
        except StopIteration as stop:
            self.end(SUCCEEDED, stop.args[0] if stop.args else None)
        except BaseException as error:
            self.end(FAILED, _without_our_frame(error))
        return _ENDED

    cdef int end(self, int result, value) except -1:
        if role_of(self.env) == ENVIRONMENT and (<Timeline>self.env)._processes is not None:
            (<Timeline>self.env)._processes.pop(self, None)
        return self.settle(result, value)

    cdef object notify_callback(self):
        return self._resume

    @cython.binding(True)  # so that it is a method which `copy` and `pickle` understand
    def _resume(self, event):
        if role_of(self):
            self.notify(event)
        else:
            SimpyProcess._resume(self, event)

    cdef int wipe(self) except -1:
        self._generator = self._target = None
        return EventBase.wipe(self)

    @property
    def is_alive(self):
        """Whether the generator has yet to end."""
        return not self.has_value if role_of(self) else SimpyProcess.is_alive.fget(self)

    def interrupt(self, cause=None):
        """Raises an Interrupt with this cause in the process, at the present time."""
        cdef InterruptionBase interruption
        env = self.env
        if not (role_of(self) and is_ours(env) and _interruptions.is_usable()):
            Interruption(self, cause)
        elif self.has_value or active_process(env) is self:
            Interruption(self, cause)  # raises SimPy's own error
        else:
            interruption = <InterruptionBase>_interruptions.make()
            interruption.begin(env)
            interruption.hold(FAILED, new_interrupt(cause))
            interruption.process, interruption.acts, interruption.is_defused = self, True, True
            (<Timeline>env).add(interruption, URGENT, 0)


cdef class InterruptionBase(EventBase):
    """The event that takes a process off what it waits for, and throws an Interrupt into it."""

    cdef public object process

    cdef int act(self) except -1:
        cdef ProcessBase process
        if role_of(self.process) == PROCESS:
            process = <ProcessBase>self.process
            if not process.has_value and role_of(process._target) >= EVENT:
                if (<EventBase>process._target).drop_waiter(process):
                    return process.notify(self)
        self._interrupt(self)
        return 0

    cdef object act_callback(self):
        return self._interrupt

    cdef int wipe(self) except -1:
        self.process = None
        return EventBase.wipe(self)


@stand_in
class Process(ProcessBase, SimpyProcess, Event):
    pass


@stand_in
class Initialize(SimpyInitialize, Event):
    pass


@stand_in
class Interruption(InterruptionBase, SimpyInterruption, Event):
    pass


confer(PROCESS, ProcessBase, "_generator _target _resume")
confer(EVENT, InterruptionBase, "process _interrupt")

cdef Maker _processes = Maker(Process), _starts = Maker(Initialize), _interruptions = Maker(Interruption)


cdef object new_process(env, generator):
    if not _processes.is_usable():
        return Process(env, generator)
    process = _processes.make()
    (<ProcessBase>process).start(env, generator)
    return process


cdef inline object _send(ProcessBase process, event):
    """Gives the generator an event's value, and returns what it yields next.

    Speed trick: resumed through the C API, a generator raises no StopIteration when it ends.
    """
    cdef PyObject* given = NULL
    generator = process._generator
    if role_of(event) < EVENT or (<EventBase>event).result != SUCCEEDED or not (<EventBase>event).has_value:
        return process.send_slowly(event)
    if not PyGen_CheckExact(generator):
        return process.send_slowly(event)
    value = (<EventBase>event).payload
    cdef int status = PyIter_Send(generator, value, &given)
    if status == PYGEN_ERROR:
        process.end(FAILED, _pending_error())
        return _ENDED
    value = <object>given
    Py_DECREF(value)
    if status != PYGEN_RETURN:
        return value
    process.end(SUCCEEDED, value)
    return _ENDED


cdef inline int _set_active(env, process) except -1:
    if role_of(env) == ENVIRONMENT:
        (<Timeline>env)._active_proc = process
    else:
        env._active_proc = process
    return 0


cdef object _pending_error():
    """Takes the exception that a call of the C API has set, and returns it."""
    try:
        raise_pending()
    except BaseException as error:
        return _without_our_frame(error)


cdef object _without_our_frame(error):
    """Drops this module's frame from the traceback, so that the user sees only the model's own."""
    return error.with_traceback(error.__traceback__.tb_next)


cdef object _not_an_event(generator, yielded):
    place = "".join(traceback.format_stack(generator.gi_frame, 1))
    return RuntimeError(f'\n{place}Invalid yield value "{yielded}"')
