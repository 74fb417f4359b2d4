cimport cython
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_DECREF

from chaos._core.simpy.roles cimport FOREIGN, role_of_class

cdef enum Result:
    UNSET  # reading `_ok` is an AttributeError, as in SimPy
    FAILED
    SUCCEEDED

cdef enum:
    MOST_SPARES = 32  # processed events that one Maker keeps for reuse


cdef class EventBase:
    cdef public object env
    cdef object payload  # the value, if `has_value`
    cdef unsigned char result
    cdef unsigned char has_value
    cdef unsigned char is_defused

    # Speed trick: SimPy's `callbacks` list is built only when somebody asks for it. Until then the event is
    # `unlisted`, and its callbacks are implicit: its own `act` if `acts` is set, then `waiter.notify`, and then
    # `notify` on each of the `later_waiters`.
    cdef unsigned char unlisted
    cdef unsigned char acts
    cdef EventBase waiter  # or None
    cdef list later_waiters  # or None, as it is for most events
    cdef object listed  # otherwise this is SimPy's `callbacks`: a list, or None once the event is processed

    cdef PyObject* maker  # the Maker that will reuse it, or NULL

    cdef int act(self) except -1
    cdef object act_callback(self)
    cdef int notify(self, object event) except -1
    cdef object notify_callback(self)
    cdef int wipe(self) except -1

    cdef object callback_list(self)
    cdef bint wait_for(self, object event) except -1
    cdef bint drop_waiter(self, EventBase waiter) except -1
    cdef int settle(self, int result, object value) except -1
    cdef int succeed_with(self, object value) except -1

    # Speed trick: these methods skip stores of values that are already there. Most would be None, and each
    # store of None waits for the one before it to update None's reference count.

    cdef inline void begin(self, env) noexcept:
        self.env, self.unlisted, self.acts = env, True, False
        if self.listed is not None or self.waiter is not None or self.later_waiters is not None:
            self.listed = self.waiter = self.later_waiters = None

    cdef inline void hold(self, int result, value) noexcept:
        self.result, self.has_value = result, True
        if self.payload is not value:
            self.payload = value


cdef class TimeoutBase(EventBase):
    cdef public object _delay

    cdef int start(self, object env, object delay, object value) except -1


cdef class ConditionBase(EventBase):
    cdef public object _evaluate
    cdef public object _events
    cdef public Py_ssize_t _count

    cdef int start(self, object env, object evaluate, tuple events) except -1
    cdef int stop_listening(self) except -1
    cdef int gather(self, list happened) except -1


@cython.final
cdef class Maker:
    cdef object cls
    cdef PyObject* spares[MOST_SPARES]
    cdef int spare_count

    cdef EventBase allocate(self)
    cdef int take_back(self, EventBase event) except -1

    cdef inline bint is_usable(self) except -1:
        """Whether events may be made directly. If not, the class has been patched, and must be called."""
        return role_of_class(<PyTypeObject*>self.cls) != FOREIGN

    cdef inline EventBase make(self):
        """An event whose constructor has not run."""
        if self.spare_count == 0:
            return self.allocate()
        self.spare_count -= 1
        event = <EventBase>self.spares[self.spare_count]
        Py_DECREF(event)
        return event


cdef object new_event(object env)
cdef object new_timeout(object env, object delay, object value)
cdef object new_all_of(object env, object events)
cdef object new_any_of(object env, object events)
cdef object new_interrupt(object cause)
cdef object copy_of(object error)
