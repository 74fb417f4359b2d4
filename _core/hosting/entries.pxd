cimport cython
from libc.stdint cimport int32_t

from chaos._core.hosting.operation cimport Operation
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.records.operation cimport Op


@cython.final
cdef class Register:
    cdef readonly list names
    cdef readonly dict rows
    cdef readonly dict wanted_by  # by name, as text: the faults whose `items` or `resources` list that name
    cdef object name_of, grow, enlist

    cdef object plain_name(self, object thing)
    cpdef int32_t row(self, object thing) except -2


cdef class Entries:
    cdef readonly Kernel k
    cdef readonly Register items, resources
    cdef readonly dict sites  # each site's `SiteSpec`, by name
    cdef public bint has_main  # some site is `main`, so the kernel counts the items' attempts and effects
    cdef readonly dict _last_failures  # each item's latest failure, until the item is claimed
    cdef dict site_infos  # by site

    cdef int owe_one(self, object item) except -1
    cpdef int32_t _owed(self, object item) except -1
    cpdef done(self, object item)
    cdef Op* open(self, Operation operation) except NULL
