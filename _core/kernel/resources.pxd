from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport Clock
from chaos._core.kernel.hooks cimport Hooks
from chaos._core.records.site cimport Site

cdef enum:
    OWN_REPAIR = -1  # as a downtime, it means: ask the system's `repair_ns`

# A resource's outage state, besides its `ResourceState` byte in the ledger. A resource that has never
# been down or quarantined needs no row.
cdef struct Life:
    int64_t down_since_ns
    int64_t back_at_ns  # meaningful while `return_ticket` is set
    int64_t not_before_ns  # a fault holds it down until then, whatever a policy asks
    uint32_t return_ticket  # of the event that brings it up; 0 if none will
    uint32_t readmit_ticket  # of the event that ends its quarantine; 0 if none will
    int32_t outages  # how many so far, which keys the draw of its repair time
    int32_t cause  # of the present outage, as a text id


cdef class Resources(Clock):
    cdef Hooks system
    cdef Table life_table
    cdef Table home_table  # for each resource that `belongs` to a site, that site's index + 1
    cdef int32_t returning  # how many pending events will put a resource back in service
    # The resources in service as an unordered array, and each one's place in it, from 1. Both are None
    # until `any_in_service` first needs them.
    cdef Table serving_table, place_table
    cdef int32_t serving

    cpdef int add_resources(self, int64_t count) except -1
    cpdef int belongs(self, int32_t resource, Site site) except -1
    cpdef int crash(self, Site site, int32_t resource, int32_t cause, int64_t down_ns=*) except -1
    cpdef int restart(self, int32_t resource, int64_t down_ns) except -1
    cpdef int revive(self, int32_t resource) except -1
    cpdef int quarantine(self, int32_t resource, int64_t lasts_ns=*) except -1
    cpdef int readmit(self, int32_t resource) except -1
    cpdef int switch_off(self, int32_t resource, str why) except -1
    cpdef int switch_on(self, int32_t resource) except -1
    cpdef bint is_down(self, int32_t resource) except -1
    cpdef bint is_crashed(self, int32_t resource) except -1
    cpdef bint is_quarantined(self, int32_t resource) except -1
    cpdef bint will_return(self, int32_t resource) except -1
    cdef int32_t any_in_service(self, uint64_t bits) except -2

    # `Decisions` and `Kernel` override these.
    cdef int64_t ask_downtime(self, Site site, int32_t resource, int32_t cause) except -2
    cdef int uptime_changes(self, int32_t resource) except -1
    cdef int came_up(self, int32_t resource) except -1

    cdef Life* life(self, int32_t resource) except NULL
    cdef int state_of(self, int32_t resource) except -1
    cdef int change(self, int32_t resource, int clear, int add) except -1
    cdef int go_down(self, int32_t resource, int how, str why, int32_t cause) except -1
    cdef int return_at(self, int32_t resource, int64_t time_ns) except -1
    cdef int cancel_timer(self, uint32_t* ticket) except -1
    cdef int timer_ends(self, int kind, int32_t resource) except -1
    cdef int index_service(self, int32_t resource) except -1
