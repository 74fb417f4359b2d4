cimport cython
from libc.stdint cimport int32_t

from chaos._core.hosting.operation cimport Operation
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport Op


@cython.final
cdef class Register:
    cdef readonly list names
    cdef readonly dict rows
    cdef readonly dict wanted_by  # the faults that list a name, by its text
    cdef object name_of, grow, enlist

    cdef object plain_name(self, object thing)
    cpdef int32_t row(self, object thing) except -2


cdef class Entries:
    cdef readonly Kernel k
    cdef readonly Register items, resources
    cdef readonly dict sites  # their declarations, by name
    cdef public bint has_main  # some site is `main`, so the kernel counts the items' attempts and effects
    cdef readonly dict _last_failures  # by item, until it is accounted for
    cdef dict site_infos  # by site

    cdef int owe_one(self, object item) except -1
    cpdef int32_t _owed(self, object item) except -1
    cpdef done(self, object item)
    cdef Op* open(self, Operation operation) except NULL
