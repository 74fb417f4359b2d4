from chaos._core.operation cimport Op
from chaos._core.system cimport System


cdef class Bridge(System):
    cdef Op* record(self, int op_id) except NULL
