# cython: binding=False
"""The interface between the host and its adapters, which subclass `Operation` for each sort of work."""

cimport cython


@cython.final
cdef class Attempt:
    """One try at an operation, from its start until it releases its resource."""


cdef class Operation:
    """Work that users' code asks for at a site. The work is a duration, or else a function.

    A function that has no separate `apply` is its own effect. The ledger then counts the times that it
    ran to its end, `duplicate` runs it twice, and `deduplicate` does not run it again.
    """

    def __init__(self, str site not None, *, value=None, bint is_own_effect=False):
        self.site, self.value, self.is_own_effect = site, value, is_own_effect
        self.id = self.item = self.resource = -1

    @property
    def attempts(self):
        """The attempts under way, oldest first."""
        attempt, attempts = self.first_attempt, []
        while attempt is not None:
            attempts.append(attempt)
            attempt = attempt.next
        return attempts

    cpdef duration_ns(self, Attempt attempt):
        """How long this attempt takes, unless something interferes. None: the work is a function."""
        return None

    def start(self, Attempt attempt):
        """Runs the function once. When it ends, now or later, tell `Host.finish`."""
        raise NotImplementedError

    def interrupt(self, Attempt attempt):
        """Stops the function where it is: a timeout, a crash or a winning hedge has ended the attempt."""

    cpdef apply(self, Attempt attempt):
        """Called each time that the work really takes effect, whatever the reply will say."""

    cpdef release(self, Attempt attempt):
        """The attempt is over, well or badly."""

    cpdef settle(self, answer):
        """The operation is over: give the caller its value, or its failure."""
        raise NotImplementedError
