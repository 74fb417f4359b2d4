"""Checkpoints as operations, at the sites `checkpoint.save` and `checkpoint.load`.

The attempt that they serve is called the *job* here, and a save or a load is its *checkpoint I/O*. The job
follows the timetable of records/checkpoints.pxd. While it waits for its I/O, its end event is suspended (it is
*held*). Afterwards its end is put off by as much as the I/O took longer than planned.
"""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from chaos._core.base.draws cimport BEYOND_NS, later, whole
from chaos._core.base.table cimport Table
from chaos._core.kernel.clock cimport EARLY, SAVE_IS_DUE
from chaos._core.kernel.hooks cimport CheckpointHooks
from chaos._core.kernel.kernel cimport Kernel
from chaos._core.policies cimport Checkpoint
from chaos._core.records.checkpoints cimport Savings, restore_ns, saves_left, timetable_ns, with_checkpoints
from chaos._core.records.faults cimport EFFECT_DELAY, Fault
from chaos._core.records.operation cimport CUT, ERROR, FLAWED, NEVER, NOBODY, SUCCEEDED, UNHANDLED, WHOLE, Op
from chaos._core.records.site cimport Site

cdef enum Condition:
    SOUND
    HALF_WRITTEN  # a load notices this
    CORRUPT  # a load does not notice this

cdef struct Saved:  # one checkpoint in storage
    int64_t work_ns
    int32_t earlier  # the row of the one before; 0 for none
    Condition condition

cdef struct JobState:  # the state of one job's attempt
    Op* io
    int64_t saving_work_ns  # the work that the save under way holds
    int64_t saves, ios  # begun so far
    uint32_t ticket  # of the event for its next step
    bint must_load, is_corrupt  # it has yet to load a checkpoint; and it loaded a flawed one, which spoils its saves
    bint awaits_earlier  # a save is due, but the one before it still runs in the background
    # The job is not working from `pause_from_ns` until `pause_until_ns`. The timetable has it resume at `due_ns`.
    int64_t pause_from_ns, pause_until_ns, due_ns


@cython.final
cdef class Saver(CheckpointHooks):
    """Simulates each save and load, at the sites where their times cannot simply be computed; see `needs_steps`."""

    cdef Kernel k
    cdef Site save, load
    cdef dict policies  # the `Checkpoint` of each site
    cdef Table states  # by the job's id
    cdef Table storage  # row 0 stands for the beginning of the work

    def __init__(self, Kernel kernel):
        cdef Site site
        self.k, self.save, self.load = kernel, kernel.sites["checkpoint.save"], kernel.sites["checkpoint.load"]
        for site in (self.save, self.load):
            site.is_checkpoint_io = site.observes_success = True
        self.states, self.storage = Table(sizeof(JobState)), Table(sizeof(Saved), 1)
        self.policies = {
            site: policy for site in kernel.sites.values() for policy in site.policies if isinstance(policy, Checkpoint)
        }
        for site in self.policies:
            site.saves_stepwise = self.needs_steps(site)
        kernel.saver = self

    cdef bint needs_steps(self, Site site) except -1:
        """Whether the site's checkpoints must be simulated step by step, and not by arithmetic."""
        cdef Checkpoint policy = self.policies[site]
        cdef list clocked = [] if site.runs_on is None else site.runs_on.timed_faults
        return (
            self.save.is_instrumented or self.load.is_instrumented or policy.size or policy.background_ns != NEVER
            or not policy.falls_back or any([(<Fault>fault).effect == EFFECT_DELAY for fault in clocked])
        )

    cdef inline JobState* state(self, const Op* job) noexcept:
        return <JobState*>self.states.data + job.id

    cdef inline Checkpoint policy(self, const Op* job):
        return <Checkpoint>self.policies[<Site>job.site]

    cdef int job_begins(self, Op* job) except -1:
        (<JobState*>self.states.at(job.id))[0] = JobState(NULL, 0, 0, 0, 0, job.ordinal > 1, False, False, 0, 0, 0)
        return self.await_step(job)

    cdef int job_stops(self, Op* job) except -1:
        cdef JobState* state = self.state(job)
        cdef Op* io = state.io
        if state.ticket:
            self.k.queue.cancel(state.ticket)
        state.ticket, state.io = 0, NULL
        self.end_pause(job)
        return 0 if io == NULL else self.k.cancel(io)

    cdef int64_t overdue_ns(self, const Op* job) noexcept:
        """How much longer than planned the job has waited for its I/O."""
        return max(self.k.now_ns - self.state(job).due_ns, 0)

    cdef int64_t next_step_ns(self, const Op* job) noexcept:
        """Where in the timetable the job's next save or load begins."""
        cdef JobState* state = self.state(job)
        cdef int64_t cycles_ns = whole(<double>state.saves * job.checkpoints.cost_ns)
        if state.must_load:
            return 0
        return later(later(restore_ns(job), cycles_ns), (state.saves + 1) * job.checkpoints.every_ns)

    cdef int await_step(self, Op* job) except -1:
        """Schedules the job's next step.

        It is EARLY, so an instant save precedes a failure in the same instant.
        """
        cdef JobState* state = self.state(job)
        cdef int64_t wait_ns = self.next_step_ns(job) - timetable_ns(job, self.k.now_ns)
        if state.must_load or state.saves < saves_left(job):
            state.ticket = self.k.schedule(min(max(wait_ns, 0), BEYOND_NS), EARLY, SAVE_IS_DUE, job.id)
        return 0

    cdef int ring(self, int timer, int32_t job_id) except -1:
        cdef Op* job = self.k.ops[job_id]
        cdef JobState* state = self.state(job)
        state.ticket = 0
        if timetable_ns(job, self.k.now_ns) < self.next_step_ns(job):  # a fault has slowed it since
            return self.await_step(job)
        if state.must_load:
            self.hold(job, restore_ns(job))
            return self.begin_io(job, self.load)
        if state.io == NULL:
            return self.begin_save(job)
        state.awaits_earlier = True
        return self.hold(job, 0)

    cdef int begin_save(self, Op* job) except -1:
        cdef JobState* state = self.state(job)
        cdef bint blocks = self.policy(job).background_ns == NEVER
        if blocks:
            self.hold(job, job.checkpoints.cost_ns)
        else:
            self.begin_pause(job, later(self.k.now_ns, job.checkpoints.cost_ns))
        state.saves += 1
        state.saving_work_ns = job.checkpoints.saved_ns + state.saves * job.checkpoints.every_ns
        self.begin_io(job, self.save)
        return 0 if blocks else self.await_step(job)

    cdef int hold(self, Op* job, int64_t planned_ns) except -1:
        """Pauses the job's work until `resume`. By the timetable, the pause should take `planned_ns`."""
        self.begin_pause(job, BEYOND_NS)
        self.state(job).due_ns = later(self.k.now_ns, planned_ns)
        return self.k.hold(job, later(self.next_step_ns(job), planned_ns))

    cdef int resume(self, Op* job) except -1:
        self.end_pause(job)
        return self.k.resume(job, self.k.now_ns - self.state(job).due_ns)

    cdef void begin_pause(self, Op* job, int64_t until_ns) noexcept:
        self.end_pause(job)
        self.state(job).pause_from_ns, self.state(job).pause_until_ns = self.k.now_ns, until_ns

    cdef void end_pause(self, Op* job) noexcept:
        """Ends the job's pause, if any, and adds its length to the time spent on restoring or saving."""
        cdef JobState* state = self.state(job)
        cdef Savings* savings = self.k.savings(job)
        cdef int64_t* total_ns = &savings.restoring_ns if state.must_load else &savings.saving_ns
        total_ns[0] += min(self.k.now_ns, state.pause_until_ns) - state.pause_from_ns
        state.pause_from_ns = state.pause_until_ns = 0

    cdef int begin_io(self, Op* job, Site site) except -1:
        cdef JobState* state = self.state(job)
        state.ios += 1
        # The serial number combines the attempt and the I/O, so that each I/O has draws of its own.
        state.io = self.k.open(site, job.item, (job.ordinal * <int64_t>1_000_003 + state.ios) & 0x7FFFFFFF)
        state.io.tag = job.id
        return self.launch(state.io)

    cdef int launch(self, Op* io) except -1:
        cdef Op* job = self.k.ops[io.tag]
        cdef Checkpoint policy = self.policy(job)
        cdef Saved* newest = <Saved*>self.storage.data + self.k.savings(job).newest
        if io.site == <void*>self.save:
            return self.k.attempt_moving(io, NOBODY, policy.size,
                                         later(job.checkpoints.cost_ns, max(policy.background_ns, 0)))
        io.tainted = newest.condition != SOUND
        self.k.attempt_moving(io, NOBODY, policy.size if newest.work_ns else 0, restore_ns(job))
        if newest.condition == HALF_WRITTEN and io.now.reply != ERROR:
            io.now.reply, io.now.cause = ERROR, self.k.ledger.intern("the checkpoint is half-written")
        return 0

    cdef int apply(self, Op* io) except -1:
        """Stores a finished save. A job that can fall back discards a damaged save that reported an error."""
        cdef Op* job = self.k.ops[io.tag]
        if io.site != <void*>self.save:
            return 0
        if io.now.work == WHOLE:
            return self.store(job, CORRUPT if self.state(job).is_corrupt else SOUND)
        if io.now.reply == ERROR and self.policy(job).falls_back:
            return 0
        return self.store(job, HALF_WRITTEN if io.now.damage == CUT else CORRUPT)

    cdef int release(self, Op* io) except -1:
        """Ends an I/O. A save that is broken off leaves half a checkpoint, unless it is atomic."""
        cdef Op* job = self.k.ops[io.tag]
        if io.site != <void*>self.save or io.now.committed or io.atomic or self.policy(job).falls_back:
            return 0
        return self.store(job, HALF_WRITTEN)

    cdef int store(self, Op* job, Condition condition) except -1:
        cdef Savings* savings = self.k.savings(job)
        cdef int64_t work_ns = self.state(job).saving_work_ns
        (<Saved*>self.storage.at(self.storage.rows))[0] = Saved(work_ns, savings.newest, condition)
        savings.newest, savings.saved_ns = self.storage.rows - 1, work_ns
        self.k.progress += condition == SOUND
        return 0

    cdef int settle(self, Op* io, int fate) except -1:
        cdef Op* job = self.k.ops[io.tag]
        cdef JobState* state = self.state(job)
        cdef bint is_load = io.site == <void*>self.load
        state.io = NULL
        if is_load and fate != SUCCEEDED and not self.policy(job).falls_back:
            return self.k.kill(job, io.now.cause)
        if fate == UNHANDLED:
            self.k.report((<Site>io.site).index, job.item, NOBODY, io.now.cause, io.now.names, False)
        if is_load:
            return self.load_ends(job, fate == SUCCEEDED and io.now.damage != CUT, io.result == FLAWED)
        if state.awaits_earlier:
            state.awaits_earlier = False
            self.resume(job)
            return self.begin_save(job)
        if self.policy(job).background_ns != NEVER:
            return 0
        self.resume(job)
        return self.await_step(job)

    cdef int load_ends(self, Op* job, bint is_loaded, bint is_flawed) except -1:
        cdef JobState* state = self.state(job)
        if not is_loaded and self.fall_back(job):
            return self.begin_io(job, self.load)
        if is_loaded and is_flawed and job.checkpoints.saved_ns:
            state.is_corrupt = True
            job.now.work = FLAWED if job.now.work == WHOLE else job.now.work
        self.resume(job)
        state.must_load = False
        return self.await_step(job)

    cdef bint fall_back(self, Op* job) except -1:
        """Gives up the newest checkpoint, and lengthens the job to match. Returns whether another is left."""
        cdef Savings* savings = self.k.savings(job)
        cdef Saved* storage = <Saved*>self.storage.data
        cdef int64_t planned_ns = with_checkpoints(job)
        if not savings.newest:
            return False
        job.checkpoints.newest = savings.newest = storage[savings.newest].earlier
        job.checkpoints.saved_ns = savings.saved_ns = savings.resumed_ns = storage[savings.newest].work_ns
        if job.now.duration_ns - job.now.slowed_ns >= planned_ns:  # else a fault breaks it off before its end
            job.now.duration_ns = later(job.now.duration_ns, with_checkpoints(job) - planned_ns)
        self.k.note(job.item, NOBODY, "falls back to the checkpoint before" if savings.newest else "starts afresh")
        return savings.newest != 0
