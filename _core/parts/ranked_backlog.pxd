cimport cython

from chaos._core.base.sorted_rows cimport Place, SortedRows
from chaos._core.base.table cimport Table
from chaos._core.parts.backlog cimport Backlog


@cython.final
cdef class RankedBacklog(Backlog):
    cdef SortedRows rows
    cdef Table groups  # a summary for each of the first few groups of blocks in `rows`
    cdef Place cursor
    cdef Py_ssize_t passed  # how many jobs are before the cursor
