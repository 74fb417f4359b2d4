from chaos._core.simpy.events cimport EventBase


cdef class ProcessBase(EventBase):
    cdef public object _generator
    cdef public object _target  # the event that it waits for

    cdef int start(self, object env, object generator) except -1
    cdef object send_slowly(self, object event)
    cdef int end(self, int result, object value) except -1


cdef object new_process(object env, object generator)
