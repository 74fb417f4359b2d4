cimport cython
from libc.stdint cimport int32_t

from chaos._core.hosting.entries cimport Entries
from chaos._core.hosting.operation cimport Attempt, Operation
from chaos._core.kernel.bridge cimport Bridge
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport Op


@cython.final
cdef class Attempts(Hooks):
    cdef Bridge host
    cdef Kernel k
    cdef Entries entries
    cdef list operations, attempts  # each indexed by the kernel's id; None where unused
    cdef dict waiting  # by resource: the ids of the attempts that wait for its return
    # Prebuilt answers for an operation that no fault or policy touched: without a payload, and with one.
    cdef tuple usual_answers

    cpdef int operate(self, Operation operation, object item, int32_t resource) except -1
    cpdef int call_off(self, Operation operation) except -1
    cdef int begin(self, Operation operation, Op* op) except -1
    cdef int begin_function(self, Attempt attempt) except -1
    cdef int run(self, Attempt attempt) except -1
    cdef int interrupt(self, Attempt attempt) except -1
    cdef int count_unseen_runs(self, Operation operation) except -1
