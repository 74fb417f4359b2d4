cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t

from chaos._core.records.fault_screen cimport FaultScreen
from chaos._core.records.operation cimport Op


@cython.final
cdef class Site:
    cdef readonly str name
    cdef readonly int index
    cdef readonly int64_t visits
    # Operations here that ended as succeeded although their work was never done intact.
    cdef readonly int64_t false_successes
    cdef uint64_t key  # a hash of the name, for draws
    cdef readonly list faults  # the faults that are offered each visit
    cdef FaultScreen screen  # a screen for `faults`, if they are many; else None
    cdef readonly list timed_faults  # at a site of resources: those that fire at a time of their own
    cdef readonly list policies
    # The most attempts that an operation can get from those of the site's policies that limit their retries.
    cdef int64_t bounded_attempts
    cdef readonly list triggers  # faults whose window opens when an operation here succeeds
    cdef readonly Site runs_on  # the site of the resources that this site's work runs on, such as `node`; or None
    # `SiteSpec` in chaos/_engine/plan.py explains these traits.
    cdef bint is_resource, main, delivers, one_way, propagates, inspected, by_resource, bound, has_payload, staged
    cdef bint is_instrumented  # it has a fault, a policy or a trigger
    cdef bint has_faults
    cdef void* simple_fault  # borrowed: its only fault, if that selects by its rate and window alone; else NULL
    # A policy, or a fault other than `simple_fault`, looks at each attempt as it begins.
    cdef bint observes_start
    cdef bint writes_facts  # the kernel enters its work's effects in the ledger
    cdef bint is_checkpoint_io  # its operations are the saver's, and not the system's
    cdef bint saves_stepwise  # its checkpoints' saves and loads are operations, which parts/saver.pyx runs
    cdef bint observes_success  # something besides the system looks at an attempt that went well
    # Speed: `Kernel.begin` derives these three from the flags above, so that an attempt has less to test.
    cdef bint starts_fast  # no trace, policy or fault of its resources looks at an attempt as it begins
    cdef bint needs_fault_check  # `simple_fault` or a resource that is down may still stop an attempt
    cdef bint ends_fast  # only the system looks at an attempt that went well
    cdef int names  # the context that the system's own errors give here, as `Names` bits (ledger.pxd)
    cdef int hooks  # the hooks that any of its policies overrides
    cdef int policy_hooks[8]  # `hooks` for each policy; the length is MOST_POLICIES
    cdef int32_t failed_text, crashed_text  # text ids: the causes for a fault that has no message

    cdef inline bint is_quiet(self) noexcept:
        """Whether nothing can go wrong here, so that an instant operation needs no record."""
        return not self.is_instrumented

    cdef inline void count_own_visit(self) noexcept:
        """Counts a visit. Speed: unlike `+=` from outside, this needs no reference counting."""
        self.visits += 1

    cdef inline void count_visit(self, int32_t resource) noexcept:
        """Counts a visit here, and at the site of the resource that the work runs on."""
        self.visits += 1
        if resource >= 0 and self.runs_on is not None:
            self.runs_on.count_own_visit()

    cdef inline int32_t subject(self, const Op* op) noexcept:
        """The item or resource whose payload the operation carries, from 1; 0 for neither."""
        return (op.resource if self.by_resource else op.item) + 1
