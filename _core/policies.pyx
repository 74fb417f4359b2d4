"""The built-in policies. Their settings are declared, with defaults, in chaos/_scenario/policies.py."""

from libc.math cimport INFINITY, pow
from libc.stdint cimport int32_t, int64_t

from chaos._core.base.draws cimport whole
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport PROGRESS_ATTEMPTS
from chaos._core.records.operation cimport NEVER
from chaos._core.records.policy cimport Action, Attempt, Policy

cdef enum:
    # The most attempts or restarts that a scenario may allow; it means "never gives up".
    WITHOUT_END = 1_000_000

TIMED_OUT = "timed out"
cdef dict _FAILED_VERIFICATION = {
    "flawed": "verification found a damaged result",
    "absent": "verification found no result",
}


cdef double _or_endless(limit) except -1:
    return INFINITY if limit is None else limit


cdef class Retry(Policy):
    """Tries again after a pause, within its attempts and its budget."""

    cdef int attempts
    cdef double backoff, factor, max_backoff
    cdef str jitter
    cdef tuple on
    cdef double budget, tokens, earned_per_success

    def __init__(self, attempts, backoff, factor, max_backoff, jitter, on, budget, refill):
        self.attempts = attempts
        self.backoff, self.factor, self.max_backoff = backoff, factor, _or_endless(max_backoff)
        self.jitter = jitter
        self.on = None if on is None else tuple([text.lower() for text in on])
        self.budget = self.tokens = _or_endless(budget)
        self.earned_per_success = refill

    cdef int64_t most_retries(self) noexcept:
        cdef double most = self.attempts if self.earned_per_success else min(self.attempts, self.budget)
        return <int64_t>most if most < WITHOUT_END else 0

    cpdef Action on_failure(self, Attempt attempt):
        if attempt.number >= self.attempts or self.tokens < 1 or not self.covers(attempt.error):
            return None
        self.tokens -= 1
        return attempt.retry(self.pause(attempt) if self.backoff else 0)

    cdef bint covers(self, str error) except -1:
        if self.on is None:
            return True
        error = error.lower()
        return any([text in error for text in self.on])

    cdef double pause(self, Attempt attempt) except -1:
        cdef double pause = min(self.backoff * pow(self.factor, attempt.number - 1), self.max_backoff)
        if self.jitter == "full":
            return pause * attempt.random()
        if self.jitter == "equal":
            return pause * (1 + attempt.random()) / 2
        if self.jitter == "decorrelated":
            # Decorrelated jitter is uniform between the base pause and three times the last one.
            pause = 3 * max(attempt.last_pause, self.backoff)
            return min(self.backoff + (pause - self.backoff) * attempt.random(), self.max_backoff)
        return pause


cdef class RefillingRetry(Retry):
    """A `Retry` whose budget refills.

    It is a separate class so that plain retries cost nothing on success.
    """

    cpdef on_reply(self, Attempt attempt):
        if attempt.error is None:
            self.tokens = min(self.tokens + self.earned_per_success, self.budget)


def retry(**settings):
    return (RefillingRetry if settings["refill"] else Retry)(**settings)


cdef class Timeout(Policy):
    """Fails an attempt that has not replied in time."""

    cdef double after

    def __init__(self, after):
        self.after = after

    cpdef Action on_start(self, Attempt attempt):
        return attempt.alarm(self.after)

    cpdef Action on_alarm(self, Attempt attempt):
        return attempt.fail(TIMED_OUT)


cdef class Watchdog(Timeout):
    """Fails an attempt that has shown no progress for a while, however long it has run."""

    cpdef Action on_alarm(self, Attempt attempt):
        cdef int64_t left_ns = whole(self.after * 1e9) - attempt.stalled_ns
        return attempt.alarm(left_ns / 1e9) if left_ns > 0 else attempt.fail("made no progress")


cdef class Isolate(Policy):
    """Fails the item alone, while the budget lasts."""

    cdef double budget

    def __init__(self, budget):
        self.budget = _or_endless(budget)

    cpdef Action on_failure(self, Attempt attempt):
        self.budget -= 1
        return attempt.isolate() if self.budget >= 0 else None


cdef class Annotate(Policy):
    """Makes the error name its site, item and resource."""

    cdef str cause

    def __init__(self, cause):
        self.cause = cause

    cpdef Action on_failure(self, Attempt attempt):
        return attempt.annotate(self.cause)


# The last good payload for one item or resource, and the time `at` which it came, in seconds.
cdef struct Good:
    bint known
    int32_t text
    double value, at


cdef class Fallback(Policy):
    """Supplies a constant, or the last good value for the same item or resource."""

    cdef object constant
    cdef double max_age
    cdef Table last

    def __init__(self, value, max_age):
        self.constant = value
        self.max_age = _or_endless(max_age)
        self.last = Table(sizeof(Good))

    cpdef on_reply(self, Attempt attempt):
        if attempt.error is None:
            (<Good*>self.last.at(attempt.subject))[0] = Good(True, attempt.text, attempt.value, attempt.now)

    cpdef Action on_failure(self, Attempt attempt):
        if self.constant is not None:
            return attempt.fall_back(self.constant)
        cdef Good* good = <Good*>self.last.at(attempt.subject)
        if not good.known or attempt.now - good.at > self.max_age:
            return None
        return attempt.fall_back_to_earlier(good.value, good.text)


cdef class Verify(Policy):
    """Checks the real result of an attempt that reports success, and fails it if that is damaged or missing."""

    cdef double cost

    def __init__(self, cost):
        self.cost = cost

    cpdef Action on_success(self, Attempt attempt):
        if attempt.finding is None:
            return attempt.inquire(self.cost)
        return None if attempt.finding == "done" else attempt.fail(_FAILED_VERIFICATION[attempt.finding])


cdef class Atomic(Policy):
    """Makes the work all-or-nothing: a failed attempt leaves no partial result."""

    cdef double cost

    def __init__(self, cost):
        self.cost = cost

    cpdef Action on_start(self, Attempt attempt):
        return attempt.atomic(self.cost)


cdef class Deduplicate(Policy):
    """Lets the work take effect at most once."""

    cdef double cost

    def __init__(self, cost):
        self.cost = cost

    cpdef Action on_start(self, Attempt attempt):
        return attempt.deduplicate(self.cost)


cdef class Reconcile(Policy):
    """Asks what really happened, at intervals and after a failure, and believes the answer."""

    cdef double every, cost

    def __init__(self, every, cost):
        self.every, self.cost = every, cost

    cpdef Action on_start(self, Attempt attempt):
        return attempt.alarm(self.every)

    cpdef Action on_alarm(self, Attempt attempt):
        if attempt.finding is None:
            return attempt.inquire(self.cost)
        if attempt.finding == "running":
            return attempt.alarm(self.every)
        return attempt.accept() if attempt.finding == "done" else attempt.fail("vanished without a result")

    cpdef Action on_failure(self, Attempt attempt):
        if attempt.finding is None:
            return attempt.inquire(self.cost)
        return attempt.accept() if attempt.finding == "done" else None


cdef class Quarantine(Policy):
    """Counts the failures on each resource, and bans a resource that has too many."""

    cdef int64_t failures
    cdef double lasts
    cdef Table counts

    def __init__(self, failures, lasts):
        self.failures, self.lasts = failures, lasts or 0
        self.counts = Table(sizeof(int64_t))

    cpdef Action on_failure(self, Attempt attempt):
        if attempt.resource_index < 0 or attempt.refused:
            return None
        cdef int64_t* count = <int64_t*>self.counts.at(attempt.resource_index)
        count[0] += 1
        if count[0] < self.failures:
            return None
        if self.lasts:  # it comes back with a clean record
            count[0] = 0
        return attempt.quarantine(self.lasts)


cdef class Hedge(Policy):
    """Starts a second attempt beside a slow one."""

    cdef double after

    def __init__(self, after):
        self.after = after

    cpdef Action on_start(self, Attempt attempt):
        return None if attempt.is_hedge else attempt.alarm(self.after)

    cpdef Action on_alarm(self, Attempt attempt):
        return attempt.hedge()


cdef class Breaker(Policy):
    """A circuit breaker: opens after failures in a row.

    After a cooldown it lets one attempt through, the *trial*. Each trial, and its failure, begins a new cooldown.
    """

    cdef int64_t failures, in_a_row
    cdef int64_t cooldown_ns, opened_ns, open_until_ns  # integers, so that comparisons at the boundary are exact

    def __init__(self, failures, cooldown):
        self.failures, self.cooldown_ns = failures, whole(cooldown * 1e9)

    cpdef Action on_start(self, Attempt attempt):
        if self.in_a_row < self.failures:
            return None
        if attempt.now_ns < self.open_until_ns:
            # `seconds` tells the livelock detector that the next trial is worth waiting for. Only the first few are.
            if self.in_a_row <= self.failures + PROGRESS_ATTEMPTS:
                attempt.seconds = (self.open_until_ns - attempt.now_ns) / 1e9
            return attempt.fail("circuit open")
        self.open_until_ns = attempt.now_ns + self.cooldown_ns  # this attempt is the trial
        return None

    cpdef on_reply(self, Attempt attempt):
        if attempt.error is None:
            self.in_a_row = 0
        elif not attempt.refused:
            self.in_a_row += 1
            if self.in_a_row == self.failures:
                self.opened_ns = attempt.now_ns
            # An attempt that was under way when the circuit opened does not count as a trial.
            if self.in_a_row == self.failures or attempt.started_ns > self.opened_ns:
                self.open_until_ns = attempt.now_ns + self.cooldown_ns


cdef class Checkpoint(Policy):
    """Saves the work at intervals."""

    def __init__(self, every, cost, restore, size, background, fall_back):
        self.every, self.cost, self.restore = every, cost, restore
        self.size, self.falls_back = size, fall_back
        self.background_ns = NEVER if background is None else background

    cpdef Action on_start(self, Attempt attempt):
        return attempt.checkpoint(self.every, self.cost, self.restore)


cdef class Restart(Policy):
    """Restarts the resource, up to a limit. Work that fails during a restart shares that restart."""

    cdef double after
    cdef int64_t limit
    cdef Table counts

    def __init__(self, after, limit):
        self.after, self.limit = after, limit
        self.counts = Table(sizeof(int64_t))

    cpdef Action on_failure(self, Attempt attempt):
        # Row 0 is for work that has no resource.
        cdef int64_t* count = <int64_t*>self.counts.at(attempt.resource_index + 1)
        if count[0] >= self.limit:
            return None
        count[0] += not attempt.is_restarting
        return attempt.restart(self.after)

    cdef int64_t most_retries(self) noexcept:
        return self.limit if self.limit < WITHOUT_END else 0
