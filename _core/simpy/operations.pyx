# cython: binding=False
"""The hot path of a SimPy model's operations: calling a site gives an event, which the kernel's answer triggers.

The rarer cases, such as failures, functions as work, crashes and interrupts, are in chaos/_simpy/adapter.py.
"""

cimport cython
from cpython.object cimport PyCallable_Check
from libc.stdint cimport int32_t

from chaos._core.hosting.attempts cimport Attempts
from chaos._core.hosting.operation cimport Attempt, Operation
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.simpy.agenda cimport Agenda
from chaos._core.simpy.events cimport EventBase, new_event
from chaos._core.simpy.roles cimport EVENT, role_of
from chaos._core.simpy.timeline cimport rough

from types import GeneratorType

from simpy import Event


@cython.final
cdef class Site:
    """A place where work can go wrong. Call it, and yield the result, to do work there.

    `site(work=0, item=None, *, resource=None, value=None, apply=None)` starts an operation, and returns an
    event that gives the work's value, or raises Failure.

    work: a duration, or a function to call for each attempt, which may be a generator function.
    value: what a duration gives, as for a timeout.
    apply: called each time the work really takes effect, whatever the reply says.
    """

    cdef dict __dict__
    cdef str name
    cdef bint has_resources
    cdef object host
    cdef Kernel k
    cdef Agenda agenda
    cdef Attempts attempts
    cdef dict operations  # the host's open operations, by their events
    cdef dict resource_rows  # for each SimPy process that acts as a resource, its row in the ledger

    def __init__(self, host, str name not None):
        self.host, self.name, self.has_resources = host, name, host.entries.sites[name].runs_on is not None
        self.k, self.agenda, self.attempts = host.k, host.agenda, host._attempts
        self.operations, self.resource_rows = host.by_event, host.resource_rows

    def __call__(self, work=0, item=None, *, resource=None, value=None, apply=None):
        if not (type(work) is float and <double>work >= 0):
            _check_work(work)
        if resource is not None and not self.has_resources:
            raise ValueError(f"site {self.name!r} has no resources; declare it with on=")
        event = new_event(self.agenda.timeline)
        if not self.k.ending:
            self._ask(event, work, item, resource, value, apply)
        return event

    cpdef _ask(self, event, work, item, resource, value, effect):
        """Starts an operation. One that a resource's process asks for runs on that resource by default."""
        cdef ModelOperation operation
        cdef int32_t row = self.attempts.entries.resources.row(resource)
        if PyCallable_Check(work):
            operation = self.host.function_operation(self.name, is_own_effect=effect is None)
        else:
            operation = ModelOperation.__new__(ModelOperation)
            operation.site, operation.is_timed = self.name, True
        operation.asked_at, operation.event, operation.work = self, event, work
        operation.value, operation.effect = value, effect
        self.operations[event] = operation
        if self.resource_rows and (caller := self.resource_rows.get(self.agenda.timeline._active_proc)) is not None:
            self.host.note_caller(operation, caller)
            row = caller if row < 0 and self.has_resources else row
        self.attempts.operate(operation, item, row)


cdef class ModelOperation(Operation):
    """An operation of a model. For a duration, an attempt's `handle` is the exact time when it should end."""

    cdef readonly Site asked_at
    cdef readonly object event  # what the model waits for
    cdef readonly object work
    cdef readonly object effect  # the model's `apply`, or None
    cdef public object caller  # the resource whose process asked for it, or None
    cdef bint is_timed  # the work is a duration

    cpdef duration_ns(self, Attempt attempt):
        if not self.is_timed:
            return None
        cdef Agenda agenda = self.asked_at.agenda
        attempt.handle = agenda.timeline.current_time() + self.work
        return agenda.instant_of(rough(attempt.handle)) - agenda.k.now_ns

    cpdef apply(self, Attempt attempt):
        if self.effect is not None:
            self.release(attempt)
            self.effect()

    cpdef release(self, Attempt attempt):
        """Ends a completed duration at SimPy's exact time, since the kernel's nanoseconds are rounded."""
        if self.is_timed and attempt.handle is not None:
            self.asked_at.agenda.arrive(attempt.handle)

    cpdef settle(self, answer):
        cdef Site site = self.asked_at
        self.forget()
        if answer is not site.attempts.usual_answers[0]:
            if answer.failure is not None:
                self.event.fail(answer.failure)
                return
            value = site.host.payloads.receive((self.site, self.item), self.value, answer.delivery)
        else:
            value = self.value
        if role_of(self.event) >= EVENT:
            (<EventBase>self.event).succeed_with(value)
        else:
            self.event.succeed(value)
        site.k.progress += not site.k.ledger.items  # with no items owed, this counts as progress

    cpdef forget(self):
        """Unregisters the operation, because it is cancelled or is about to be answered."""
        self.asked_at.operations.pop(self.event, None)
        if self.caller is not None:
            self.caller.asked.pop(self, None)


cdef int _check_work(work) except -1:
    if type(work) is not int and isinstance(work, (GeneratorType, Event)):
        raise TypeError("work may be tried again, so pass a duration, or a function such as lambda: step(env)")
    if not PyCallable_Check(work) and not work >= 0:
        raise ValueError(f"a duration must be 0 or more, not {work}")
    return 0
