from libc.stdint cimport int64_t

from chaos._core.records.policy cimport Policy


cdef class Checkpoint(Policy):
    cdef double every, cost, restore  # seconds: of work between saves, for a save, and for a load
    # For the `Saver`.
    cdef int64_t size  # bytes that a save or a load moves over the shared link
    cdef int64_t background_ns  # a save goes on beside the work for this long; NEVER if the work waits for it
    cdef bint falls_back  # if a load fails, the job tries the checkpoint before, instead of failing
