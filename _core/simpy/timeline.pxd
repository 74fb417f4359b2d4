from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from chaos._core.base.queue cimport Queue
from chaos._core.base.table cimport Fifo
from chaos._core.simpy.roles cimport ENVIRONMENT, has_own, role_of

cdef extern from *:
    """
    static inline PyObject* chaos_exchange(PyObject* list, Py_ssize_t place, PyObject* item) {
        PyObject* old = PyList_GET_ITEM(list, place);
        PyList_SET_ITEM(list, place, Py_NewRef(item));
        return old;
    }
    """
    object exchange "chaos_exchange"(list, Py_ssize_t, object)  # puts an item in a list, and returns the old one

cdef enum:  # SimPy's priorities
    URGENT = 0
    NORMAL = 1

cdef enum Form:  # the type of a time
    FLOAT
    INT  # small enough for a double to hold exactly
    OTHER


cdef class Timeline:
    cdef dict __dict__
    cdef public object _active_proc

    # The clock.
    cdef double time  # exact, unless the form is OTHER
    cdef int form
    cdef object time_object  # speed trick: for a FLOAT or INT it is None until somebody asks

    # Pending events. Most are in `queue`, which holds the bits of their time and their index in `slots`.
    cdef Queue queue
    cdef list slots
    cdef Fifo free_slots
    cdef double earliest  # the earliest time that `queue` still accepts
    cdef list heap  # the others, as SimPy holds them: tuples of time, priority, serial number and event
    cdef bint heap_only  # the model has accessed `env._queue`, so every event now goes into `heap`

    # While a kernel runs alongside, it may move the clock.
    cdef object kernel
    cdef const int64_t* kernel_ns  # its clock; without a kernel, this points to `time_ns`
    cdef int64_t time_ns  # the kernel's time when the clock was last set
    cdef double origin, unit_ns  # SimPy's time at the kernel's time 0, and the nanoseconds in one unit of SimPy's

    # Dicts that serve as ordered sets, for judging the run. Both are None if the run is not judged.
    cdef readonly dict _processes  # those that have begun and not ended
    cdef readonly dict _lenders  # each Resource that has given out a slot

    cdef int reset(self) except -1
    cdef int set_time(self, object time) except -1
    cdef int catch_up(self) except -1
    cdef int add_any(self, object event, object priority, object delay) except -1
    cdef bint heap_is_next(self) except -1
    cdef object next_time(self)
    cdef double next_rough_time(self) except? -1
    cdef object take(self)
    cdef list entries(self)

    cdef inline object current_time(self):
        if self.kernel_ns[0] != self.time_ns:
            self.catch_up()
        if self.time_object is None:
            self.time_object = boxed(self.time, self.form)
        return self.time_object

    cdef inline bint is_empty(self) noexcept:
        return self.queue.pending == 0 and len(self.heap) == 0

    cdef inline int add(self, event, int priority, delay) except -1:
        """Schedules an event.

        Speed trick: floats and ints are added in C, and no object is made for the sum.
        """
        cdef int overflow, form = OTHER
        cdef long long count
        cdef double time = 0
        if self.kernel_ns[0] != self.time_ns:
            self.catch_up()
        if self.form == OTHER:
            pass
        elif type(delay) is float:
            time, form = self.time + PyFloat_AS_DOUBLE(delay), FLOAT
        elif type(delay) is int:
            count = PyLong_AsLongLongAndOverflow(delay, &overflow)
            time = self.time + count
            if not overflow and is_exact(count) and (self.form == FLOAT or is_exact(time)):
                form = self.form
        if form == OTHER or not time >= self.earliest or self.heap_only:
            return self.add_any(event, priority, delay)
        return self.file(event, time, priority, form)

    cdef inline int file(self, held, double time, int priority, int form) except -1:
        """Queues an event.

        Speed trick: doubles from 0 up sort as their bits do, so the radix queue can sort them.
        """
        cdef int32_t slot
        if self.free_slots.empty():
            slot = len(self.slots)
            self.slots.append(held)
        else:
            slot = self.free_slots.pop()
            exchange(self.slots, slot, held)
        return self.queue.push(bits_of(time + 0.0), priority, form, slot, 0)  # the sum turns -0.0 into 0.0


cdef double rough(object time) except? -1


cdef inline bint is_exact(double whole) noexcept:
    """Whether a double holds every whole number of that size, as it does up to 2**53, just over 9e15."""
    return -9e15 < whole < 9e15


cdef inline object boxed(double time, int form):
    if form == INT:
        return <long long>time
    return time


cdef inline uint64_t bits_of(double number) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &number, sizeof(bits))
    return bits


cdef inline bint is_ours(env) except -1:
    """Whether this environment is a Timeline that may be used directly, and not through its methods."""
    return role_of(env) == ENVIRONMENT and not has_own(env, "schedule")


cdef inline int schedule_now(env, event) except -1:
    if is_ours(env):
        return (<Timeline>env).add(event, NORMAL, 0)
    env.schedule(event)
    return 0


cdef inline object active_process(env):
    return (<Timeline>env)._active_proc if role_of(env) == ENVIRONMENT else env.active_process


cdef inline object time_of(env):
    return (<Timeline>env).current_time() if role_of(env) == ENVIRONMENT else env.now
