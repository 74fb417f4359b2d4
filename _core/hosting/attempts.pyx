# cython: binding=False
"""Takes each operation of users' code through its attempts, as the kernel's faults and policies direct."""

cimport cython
from libc.stdint cimport int32_t

from chaos._core.hosting.entries cimport Entries
from chaos._core.hosting.operation cimport Attempt, Operation
from chaos._core.kernel.bridge cimport Bridge, clamped
from chaos._core.records.operation cimport INTACT, NO_TEXT, OPEN, SUCCEEDED, WHOLE, Op
from chaos._core.records.site cimport Site

from chaos._core.kernel.bridge import FATES


@cython.final
cdef class Attempts(Hooks):
    """Implements the kernel's hooks for operations on behalf of a host. _core/kernel/system.pyx explains the hooks.

    It asks the host for `answer_to(operation, fate)` whenever a fault or a policy has affected the result.
    """

    def __init__(self, Bridge host not None, Entries entries not None, without_payload, with_payload):
        self.host, self.k, self.entries = host, host.k, entries
        self.usual_answers = without_payload, with_payload
        self.operations, self.attempts, self.waiting = [], [], {}
        host.delegate = self

    cpdef int operate(self, Operation operation, item, int32_t resource) except -1:
        if not -1 <= resource < self.k.ledger.resource_table.rows:
            raise IndexError(f"there is no resource {resource}")
        operation.item, operation.resource = self.entries.items.row(item), resource
        cdef Op* op = self.entries.open(operation)
        operation.id, operation.is_open = op.id, True
        _put(self.operations, op.id, operation)
        return self.begin(operation, op)

    cpdef int call_off(self, Operation operation) except -1:
        if operation.is_open:
            operation.is_open, self.operations[operation.id] = False, None
            self.host.cancel(operation.id)
        return 0

    def finish(self, Attempt attempt not None, value, str cause):
        """Handles the end of the attempt's function: it returned `value` if `cause` is None, and otherwise failed."""
        operation = attempt.operation
        was_wanted, attempt.is_working = attempt.is_working, False
        if cause is None:
            operation.value = value
            operation.runs += operation.is_own_effect and attempt.is_whole
        if not was_wanted:
            self.count_unseen_runs(operation)
        elif cause is not None:
            self.host.complete(attempt.id, cause)
        elif attempt.copies:
            self.run(attempt)
        else:
            for other in operation.attempts if attempt.is_keyed and operation.runs else ():
                self.interrupt(other)  # a hedge must not do the work a second time
                self.host.complete(other.id)
            self.host.complete(attempt.id)

    def launch_waiting(self, int32_t resource):
        """Launches the attempts that wait for this resource, which is back or never will be."""
        for op_id in self.waiting.pop(resource, ()):
            if self.k.wanted(self.host.record(op_id)):
                self.launch(self.host.record(op_id))

    # The kernel's hooks.

    cdef int launch(self, Op* op) except -1:
        return self.begin(_get(self.operations, op.sibling.id if op.is_hedge and op.sibling != NULL else op.id), op)

    cdef int apply(self, Op* op) except -1:
        attempt = <Attempt>_get(self.attempts, op.id)
        attempt.operation.effects += op.now.work == WHOLE
        attempt.operation.apply(attempt)
        return 0

    cdef int release(self, Op* op) except -1:
        attempt = <Attempt>_get(self.attempts, op.id)
        operation, self.attempts[op.id] = attempt.operation, None
        _unlink(attempt)
        self.interrupt(attempt)
        operation.release(attempt)
        return self.count_unseen_runs(operation)

    cdef int settle(self, Op* op, int fate) except -1:
        operation = <Operation>_get(self.operations, op.id)
        operation.is_open, self.operations[op.id] = False, None
        cdef bint is_untouched = op.now.damage == INTACT and op.now.text == NO_TEXT and not op.now.fault
        if fate == SUCCEEDED and is_untouched and not operation.is_keyed:
            operation.settle(self.usual_answers[operation.has_payload])  # Speed: reuse a prebuilt answer
        else:
            operation.settle(self.host.answer_to(operation, FATES[fate]))
        return 0

    # The steps of an attempt.

    cdef int begin(self, Operation operation, Op* op) except -1:
        cdef int32_t row = operation.resource
        if operation.is_orphan:
            return self.call_off(operation)
        unusable = self.k.why_unusable(row) if row >= 0 else None
        if unusable is not None and self.k.will_return(row):
            self.waiting.setdefault(row, []).append(op.id)
            return 0
        cdef Attempt attempt = Attempt.__new__(Attempt)
        attempt.operation, attempt.id, attempt.is_whole = operation, op.id, True
        _put(self.attempts, op.id, attempt)
        _link(attempt)
        if unusable is not None:
            self.host.begin_attempt(op, row, OPEN)
            self.host.complete(attempt.id, unusable)
        elif (duration_ns := operation.duration_ns(attempt)) is not None:
            self.host.begin_attempt(op, row, clamped(duration_ns))
        elif self.host.begin_attempt(op, row, OPEN):
            self.begin_function(attempt)
        return 0

    cdef int begin_function(self, Attempt attempt) except -1:
        """Runs the attempt's function: more than once under `duplicate`, and not at all if `deduplicate` skips it."""
        cdef Op* op = self.host.record(attempt.id)
        operation, attempt.copies = attempt.operation, 1
        if operation.is_own_effect:
            attempt.copies += 0 if op.once else op.now.extra_copies
            attempt.is_whole = op.now.work == WHOLE
            attempt.is_keyed = operation.is_keyed = op.once != 0
            is_done = (<Site>op.site).main and op.item >= 0 and self.k.ledger.is_whole(op.item)
            if attempt.is_keyed and (is_done or operation.runs):
                operation.is_repeat = not operation.runs
                self.host.complete(attempt.id)
                return 0
        return self.run(attempt)

    cdef int run(self, Attempt attempt) except -1:
        attempt.copies, attempt.is_working = attempt.copies - 1, True
        attempt.operation.start(attempt)
        return 0

    cdef int interrupt(self, Attempt attempt) except -1:
        if attempt.is_working:
            attempt.is_working = False
            attempt.operation.interrupt(attempt)
        return 0

    cdef int count_unseen_runs(self, Operation operation) except -1:
        """Records the effects of functions that finished, even if their attempts were then cut short."""
        while operation.runs > operation.effects and operation.first_attempt is None:
            operation.effects += 1
            if operation.is_open:
                self.host.write_effect(operation.id)
            elif operation.item >= 0 and self.entries.sites[operation.site].main:
                self.k.ledger.take_effect(operation.item)
        return 0


cdef inline int _put(list by_id, Py_ssize_t op_id, thing) except -1:
    while len(by_id) <= op_id:
        by_id.append(None)
    by_id[op_id] = thing
    return 0


cdef inline object _get(list by_id, Py_ssize_t op_id):
    if op_id >= len(by_id) or by_id[op_id] is None:
        raise KeyError(f"the host has no operation with the id {op_id}")
    return by_id[op_id]


cdef inline void _link(Attempt attempt) noexcept:
    """Appends the attempt to its operation's list of attempts."""
    last = attempt.operation.first_attempt
    if last is None:
        attempt.operation.first_attempt = attempt
        return
    while last.next is not None:
        last = last.next
    last.next = attempt


cdef inline void _unlink(Attempt attempt) noexcept:
    before = attempt.operation.first_attempt
    if before is attempt:
        attempt.operation.first_attempt = attempt.next
        return
    while before.next is not attempt:
        before = before.next
    before.next = attempt.next
