"""scancel: cancels jobs and steps, or signals them.

Its odd exit codes, such as 8, 60, 225 and 228, are those of the real command for each error.
"""

import signal
from collections.abc import Sequence
from functools import partial

from chaos._schedulers.call import Call, Failed, Reply, Rest
from chaos._schedulers.jobs import Exit, Job
from chaos._schedulers.options import GnuOptions, Options
from chaos._schedulers.slurm import daemons, notation
from chaos._schedulers.slurm.notation import Named
from chaos._schedulers.slurm.refusal import ALREADY_DONE, INVALID_ID
from chaos._schedulers.slurm.squeue import matching
from chaos._schedulers.slurm.view import JobView, step_name
from chaos._units import SECOND_NS

OPTIONS = GnuOptions(
    """!autocomplete= A,account,accounts= b,batch ctld c,cron f,full help H,hurry !i,interactive
    M,cluster,clusters= n,jobname,name= me w,nodelist= p,partition,partitions= q,qos= Q,quiet
    R,reservation= !sibling= s,signal= t,state= usage u,user= v,verbose V,version wckey="""
)
# The options that filter jobs, each with its name in the message "No active jobs match ALL job filters".
_FILTERS = {
    "accounts": "account", "name": "job_name", "nodelist": "nodelist", "partitions": "partition",
    "qos": "qos", "reservation": "reservation", "state": "state", "user": "user_name", "me": "user_name",
    "wckey": "wckey",
}  # fmt: skip
_NOT_NOW = "Job can not be altered now, try again later"
_PAUSES_S = range(5, 15)  # between scancel's tries to signal a job that has not started


def scancel(call: Call) -> Reply:
    options, operands = OPTIONS.of(call)
    for name, variable in (
        ("accounts", "ACCOUNT"),
        ("name", "NAME"),
        ("partitions", "PARTITION"),
        ("state", "STATE"),
    ):
        if f"SCANCEL_{variable}" in call.env:
            options.setdefault(name, call.env[f"SCANCEL_{variable}"])
    number = notation.parse_signal(options.get("signal", "KILL"))
    if number is None:
        raise Failed(f"Unknown job signal: {options['signal']}")
    try:
        named = [Named.parse(text) for word in operands for text in notation.split_ids(word) or [word]]
    except ValueError as error:
        raise Failed(f"scancel: error: Invalid job id {error}") from None
    has_filter = bool(set(_FILTERS) & set(options))
    wanted = set(_filtered(call, options)) if has_filter else None
    if not named and not has_filter:
        raise Failed("scancel: error: No job identification provided")
    daemons.check_cluster(call, options)
    if has_filter or "signal" in options:
        daemons.ask_controller(call, "slurm_load_jobs error: ", requests=1 + has_filter)
    else:
        daemons.ask_controller(call, f"scancel: error: Kill job error on job id {named[0].text}: ", code=8)
    run = _Run(call, options, number)
    if wanted is not None and not named:
        run.act_on_all(sorted(wanted, key=lambda job: job.index))
    for one in named:
        jobs = one.remembered(call.queue)
        if wanted is None or not jobs or wanted.intersection(jobs):
            run.act_on_named(one, [job for job in jobs if wanted is None or job in wanted])
    return run.reply()


def _filtered(call: Call, options: Options) -> list[Job]:
    try:
        states = notation.parse_states(options.listed("state") or ["all"])
    except ValueError as error:
        raise Failed(
            f"Invalid job state specified: {error}\nValid job states are PENDING, RUNNING, and SUSPENDED"
        ) from None
    is_own = "user" not in options or notation.is_user(call, options["user"])
    if is_own is None:
        raise Failed(f"scancel: error: Invalid user name: {options['user']}")
    jobs = [job for job in call.queue.active.values() if job.system == "slurm" and job.end_ns is None]
    return matching(call, options, [job for job in jobs if is_own and job.state in states])


class _Run(Rest):
    """One invocation of scancel.

    It normally ends with its first reply. To signal a job that is still pending, it keeps running and
    retries.
    """

    def __init__(self, call: Call, options: Options, number: int) -> None:
        super().__init__()
        self._call, self._options, self._number = call, options, number
        self._cancels = number == signal.SIGKILL and "batch" not in options
        self._to_cancel: list[Job] = []  # the jobs to cancel, all together, in `reply`
        self._waiting: list[Job] = []  # pending jobs, which cannot be signalled yet
        self._said: list[str] = []
        self._code = 0

    def _remark(self, text: str) -> None:
        self._said += [f"scancel: {text}\n"] * ("verbose" in self._options)

    def _announce(self, name: str) -> None:
        target = "batch job" if "batch" in self._options else "full job" if "full" in self._options else "job"
        is_signal = self._number != signal.SIGKILL
        self._remark(
            f"Signal {self._number} to {target} {name}" if is_signal else f"Terminating {target} {name}"
        )

    def _fail(self, what: str, cause: str, code: int) -> None:
        self._said += [f"scancel: error: Kill job error on {what}: {cause}\n"] * (
            "quiet" not in self._options
        )
        self._code = max(self._code, code)

    def act_on_all(self, jobs: list[Job]) -> None:
        if not jobs:
            asked = self._options | {
                name: text.upper() for name, text in self._options.given if name == "state"
            }
            filters = "".join(f"{_FILTERS[name]}={asked[name]} " for name in _FILTERS if name in asked)
            self._remark(f"error: No active jobs match ALL job filters, including: {filters}")
        for bundle in notation.bundles(sorted(jobs, key=lambda job: job.start_ns is not None)):
            self._announce(JobView(self._call, bundle).id)
            self._act(bundle)

    def act_on_named(self, named: Named, jobs: list[Job]) -> None:
        live = [job for job in jobs if job.end_ns is None]
        if not live and "signal" in self._options:
            return self._fail(f"job id {named.text}", INVALID_ID, 1)
        if named.component is not None and live and live[0].start_ns is None:
            cause = "Operation not permitted on individual component of heterogeneous job"
            return self._fail(f"job id {named.text}", cause, 60)
        if named.step is not None and live:
            return self._act_on_step(named, live[0])
        self._announce(named.text)
        if not live:  # without --verbose, a job that has ended or never existed is skipped silently
            cause = ALREADY_DONE if jobs else INVALID_ID
            self._remark(f"error: Kill job error on job id {named.text}: {cause}")
        self._act(live)

    def _act_on_step(self, named: Named, job: Job) -> None:
        step = next(
            (one for one in job.attempt.steps if step_name(one) == named.step and one.end_ns is None), None
        )
        if step is None:
            for _ in range(2):  # the real command prints this error twice
                self._fail(f"job step id {named.number}", INVALID_ID, 225)
        elif self._number == signal.SIGKILL:
            step.is_cancelled_by_user = True
            self._call.queue.steps.end(step, Exit(signal=signal.SIGKILL))
        else:
            self._call.queue.steps.signal(step, self._number)

    def _act(self, jobs: Sequence[Job]) -> None:
        options = self._options
        for job in jobs:
            if self._cancels or (self._number == signal.SIGKILL and job.start_ns is None):
                self._to_cancel.append(job)
            elif job.start_ns is None:
                self._waiting.append(job)
                continue
            if self._number in (signal.SIGSTOP, signal.SIGCONT):
                job.attempt.is_stopped = self._number == signal.SIGSTOP
            for step in () if self._cancels else list(job.attempt.steps):
                # --batch signals only the script, --full every step, and neither only the steps of srun.
                if "full" in options or ("batch" in options) == (step.number is None):
                    self._call.queue.steps.signal(step, self._number, whole_tree="batch" not in options)

    def reply(self) -> Reply:
        self._call.queue.cancel(*self._to_cancel)
        if self._waiting:
            self._try_again(0)
        return Reply((), self._code, "".join(self._said), self if self._waiting else None)

    def _try_again(self, tries: int) -> None:
        queue, waiting, self._waiting = self._call.queue, self._waiting, []
        self._act([job for job in waiting if job.end_ns is None and not self.is_over])
        if self._waiting and tries < len(_PAUSES_S):
            queue.cluster.call_at(
                queue.now_ns + _PAUSES_S[tries] * SECOND_NS, partial(self._try_again, tries + 1)
            )
            return
        for job in self._waiting:
            self.warn(f"scancel: error: Kill job error on job id {job.id}: {_NOT_NOW}")
        self.end(228 if self._waiting else self._code)

    def kill(self) -> None:
        self._waiting = []
