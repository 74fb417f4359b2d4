"""A place where work can go wrong, with the faults and policies set on it."""

cimport cython

from chaos._core.base.draws cimport stream_key
from chaos._core.records.faults cimport Fault
from chaos._core.records.operation cimport MOST_POLICIES
from chaos._core.records.policy cimport ON_REPLY, ON_START, ON_SUCCESS, Policy, hooks_of


@cython.final
cdef class Site:
    """A site in one run. `spec` is a `SiteSpec` of chaos/_engine/plan.py, which explains the traits."""

    def __init__(self, spec, Site runs_on=None):
        self.name, self.runs_on, self.names = spec.name, runs_on, spec.names
        self.is_resource, self.main, self.delivers = spec.is_resource, spec.main, spec.delivers
        self.one_way, self.propagates, self.inspected = spec.one_way, spec.propagates, spec.inspected
        self.by_resource, self.bound, self.has_payload = spec.by_resource, spec.bound, spec.has_payload
        self.staged, self.key, self.bounded_attempts = spec.staged, stream_key(0, self.name), 1
        self.faults, self.timed_faults, self.policies, self.triggers = [], [], [], []
        self.observes_success, self.writes_facts = self.inspected, (self.main or self.delivers) and not self.staged

    def add_fault(self, Fault fault not None):
        self.is_instrumented = True
        # With an `mtbf` or recorded outages, each resource fails at times of its own.
        cdef bint is_own = fault.has_mtbf or fault.outages is not None
        if self.is_resource and (fault.periodic or fault.windowed or is_own) and fault.nth is None:
            self.timed_faults.append(fault)
            fault.has_clock = True
            # These act only when their timers fire. Any other timed fault is also offered the work that starts.
            if fault.is_plain_crash() or is_own and fault.broken is None:
                return
        self.faults.append(fault)
        if self.has_faults or fault.narrowed or fault.remembers:
            self.observes_start = True
        else:
            self.simple_fault = <void*>fault
        self.has_faults = True

    def add_trigger(self, Fault fault not None):
        """Makes each success at this site open the fault's window."""
        self.triggers.append(fault)
        self.is_instrumented = self.observes_success = True

    def add_policy(self, Policy policy not None):
        if len(self.policies) == MOST_POLICIES:
            raise ValueError(f"a site takes at most {MOST_POLICIES} policies")
        self.policy_hooks[len(self.policies)] = hooks_of(policy)
        self.hooks |= hooks_of(policy)
        self.observes_start |= self.hooks & ON_START != 0
        self.observes_success |= self.hooks & (ON_SUCCESS | ON_REPLY) != 0
        self.policies.append(policy)
        self.bounded_attempts += policy.most_retries()
        self.is_instrumented = True
