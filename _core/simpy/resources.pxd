cdef int adopt(object claim) except -1
