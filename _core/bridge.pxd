from chaos._core.operation cimport Op
from chaos._core.system cimport System


cdef class Bridge(System):
    cdef dict running  # for each resource, the ids of the attempts on it, as an ordered set

    cdef Op* record(self, int op_id) except NULL
