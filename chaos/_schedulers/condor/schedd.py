"""condor_q, and the tools that act on jobs: condor_rm and its siblings."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from chaos._schedulers.call import Call, Cell, Failed, Part, Reply, lines
from chaos._schedulers.condor import listing
from chaos._schedulers.condor.classad import Ad, lowered
from chaos._schedulers.jobs import Job
from chaos._schedulers.options import condor_options
from chaos._schedulers.queue import Queue
from chaos._units import SECOND_NS

IDLE, RUNNING, HELD, SUSPENDED = 1, 2, 5, 7  # HTCondor's values of JobStatus
SUBMITTED_ON_HOLD = "submitted on hold at user's request"
_LETTERS = {IDLE: "I", RUNNING: "R", HELD: "H", SUSPENDED: "S"}
_Q_OPTIONS = listing.OPTIONS + "ALLusers Global Name= NOBatch BAtch HOld Run IDle TOTals"
_ID = re.compile(r"([0-9]{1,10})(?:\.([0-9]{1,10}))?")


def status(job: Job) -> int:
    return HELD if job.hold else {"PENDING": IDLE, "SUSPENDED": SUSPENDED}.get(job.state, RUNNING)


def job_ad(queue: Queue, job: Job) -> Ad:
    starts = sum(attempt.start_ns is not None for attempt in job.attempts)
    ad = {
        "ClusterId": job.group,
        "ProcId": job.task,
        "JobStatus": status(job),
        "Owner": queue.user,
        "QDate": listing.seconds(queue, job.attempts[0].submit_ns),
        "RequestCpus": job.request.all_cpus,
        "JobUniverse": 5,  # vanilla
        "MyType": "Job",
        "User": f"{queue.user}@submit",
        "GlobalJobId": f"submit#{job.group}.{job.task}#{listing.seconds(queue, job.attempts[0].submit_ns)}",
        "ServerTime": listing.seconds(queue, queue.now_ns),
        "NumJobStarts": starts,
        **dict.fromkeys(("JobRunCount", "NumShadowStarts") if starts else (), starts),
        **dict.fromkeys(("ExitBySignal", "LeaveJobInQueue"), False),
        "NumRestarts": 0,
        **dict.fromkeys(("In", "Out", "Err"), "/dev/null"),
        **{name: value for name, value in job.details.items() if not callable(value)},
    }
    if job.hold:
        # HTCondor's code 15 means submitted on hold, and 1 held at the user's request.
        ad |= {"HoldReason": job.hold, "HoldReasonCode": 15 if job.hold == SUBMITTED_ON_HOLD else 1}
    if job.start_ns is not None:
        ad["JobStartDate"] = ad["JobCurrentStartDate"] = listing.seconds(queue, job.start_ns)
        ad["RemoteHost"] = f"slot1@{queue.config.node(min(job.attempt.places)).name}"
    # Custom attributes (`+Name = ...`) may refer to one another in any order, so evaluate them repeatedly
    # until no value changes. One round for each is enough.
    expressions = {name: value for name, value in job.details.items() if callable(value)}
    for _ in expressions:
        known = lowered(ad)
        values = {name: expression(known) for name, expression in expressions.items()}
        if values.items() <= ad.items():
            break
        ad |= values
    return ad


def queued(queue: Queue) -> list[Job]:
    return [job for job in queue.active.values() if job.system == "condor"]


def _named(call: Call, word: str) -> list[Job]:
    """The jobs that a cluster, a `cluster.process` or a user's name stands for."""
    found = _ID.fullmatch(word)
    if not found:
        return queued(call.queue) if word == call.queue.user else []
    return [
        job
        for job in call.queue.find(int(found[1]))
        if (job.system, job.end_ns, job.group) == ("condor", None, int(found[1]))
        and (found[2] is None or job.task == int(found[2]))
    ]


def condor_q(call: Call) -> Reply:
    options, operands = condor_options(call.name, call.args, _Q_OPTIONS, call.ignored)
    given = dict(options)
    jobs = {job for word in operands for job in _named(call, word)} if operands else set(queued(call.queue))
    if wanted := {
        state for name, state in (("idle", IDLE), ("run", RUNNING), ("hold", HELD)) if name in given
    }:
        jobs = {job for job in jobs if status(job) in wanted}
    ads = listing.select(
        call, options, (job_ad(call.queue, job) for job in sorted(jobs, key=lambda job: job.id))
    )
    if reply := listing.custom(call, options, ads):
        return reply
    now = time.strftime("%m/%d/%y %H:%M:%S", time.gmtime(listing.seconds(call.queue, call.queue.now_ns)))
    layout = (
        _held_table if "hold" in given else _jobs_table if "nobatch" in given or wanted else _batches_table
    )
    table = [] if "totals" in given else [*layout(call, ads), "\n"]
    everyone = _totals([status(job) for job in queued(call.queue)])
    totals = (
        f"Total for query: {_totals([ad['JobStatus'] for ad in ads])} \nTotal for all users: {everyone}\n\n"
    )
    return Reply([f"\n\n-- Schedd: submit : <127.0.0.1:9618?... @ {now}\n", *table, totals])


def _totals(statuses: Sequence[object]) -> str:
    count = Counter(statuses)
    return (
        f"{len(statuses)} jobs; 0 completed, 0 removed, {count[IDLE]} idle, "
        f"{count[RUNNING]} running, {count[HELD]} held, {count[SUSPENDED]} suspended"
    )


def _submitted(ad: Ad) -> str:
    when = time.gmtime(int(str(ad["QDate"])))
    return f"{when.tm_mon:2}/{when.tm_mday:<2} {when.tm_hour:02}:{when.tm_min:02}"


def _jobs_table(call: Call, ads: list[Ad]) -> list[Part]:
    def row(ad: Ad) -> list[Part]:
        job = _named(call, f"{ad['ClusterId']}.{ad['ProcId']}")[0]
        return [
            Cell("ID", f"{job.group:4}.{job.task:<3}"),
            Cell("Owner", call.queue.user, -14, ""),
            _submitted(ad),
            Cell("RunTime", listing.span(job.attempt.elapsed_ns(call.queue.now_ns) // SECOND_NS), 12),
            Cell("JobStatus", _LETTERS[status(job)], -2),
            f"{ad['JobPrio']!s:<4} 0.0",
            Cell("Cmd", f"{job.name} {ad.get('Args', ad.get('Arguments'))}".strip()),
        ]

    return lines([[" ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD"], *map(row, ads)], " ")


def _held_table(call: Call, ads: list[Ad]) -> list[Part]:
    """The table of held jobs. The time of a hold is not kept, so the time of submission is shown."""
    rows: list[list[Part]] = [
        [
            Cell("ID", f"{ad['ClusterId']!s:>4}.{ad['ProcId']!s:<3}"),
            Cell("Owner", call.queue.user, -14, ""),
            _submitted(ad),
            Cell("HoldReason", str(ad.get("HoldReason", ""))),
        ]
        for ad in ads
    ]
    return lines([[" ID      OWNER          HELD_SINCE  HOLD_REASON"], *rows], " ")


def _batches_table(call: Call, ads: list[Ad]) -> list[Part]:
    rows: list[list[Part]] = [["OWNER    BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS"]]
    for cluster, members in itertools.groupby(ads, lambda ad: ad["ClusterId"]):
        batch, everyone = list(members), call.queue.find(int(str(cluster)))
        count = Counter(ad["JobStatus"] for ad in batch)
        done = sum(job.end_ns is not None for job in everyone)
        numbers = {
            "Done": done,
            "Run": count[RUNNING],
            "Idle": count[IDLE],
            "Hold": count[HELD],
            "Total": len(everyone),
        }
        rows.append(
            [
                Cell("Owner", call.queue.user, -8),
                Cell("JobBatchName", str(batch[0].get("JobBatchName", f"ID: {cluster}")), -11),
                _submitted(batch[0]),
                *(Cell(name, str(number or "_"), 6) for name, number in numbers.items()),
                Cell("ID", f"{cluster}.{batch[0]['ProcId']}" + f"-{batch[-1]['ProcId']}" * (len(batch) > 1)),
            ]
        )
    return lines(rows, " ")


class _Action(NamedTuple):
    """Describes one of the tools that act on jobs, such as condor_hold."""

    verb: str
    done: str  # printed after success, such as "held"
    applies_to: set[int]  # the values of JobStatus in which a job can be acted on
    otherwise: str  # printed for a job in any other state
    apply: Callable[[Queue, Job], None]


def _set_suspended(is_suspended: bool) -> Callable[[Queue, Job], None]:
    return lambda queue, job: queue.set_suspended(job, is_suspended)


def _set_hold(reason: str | None) -> Callable[[Queue, Job], None]:
    def change(queue: Queue, job: Job) -> None:
        job.hold = reason
        if job.holding:  # holding a running job stops it, and it starts afresh when released
            queue.requeue(job)
        queue.reconsider([job])

    return change


ACTIONS = {
    "condor_rm": _Action("remove", "marked for removal", set(_LETTERS), "", Queue.cancel),
    "condor_hold": _Action(
        "hold", "held", {IDLE, RUNNING, SUSPENDED}, "already held", _set_hold("via condor_hold")
    ),
    "condor_release": _Action("release", "released", {HELD}, "not held to be released", _set_hold(None)),
    "condor_suspend": _Action(
        "suspend", "suspended", {RUNNING}, "not running to be suspended", _set_suspended(True)
    ),
    "condor_continue": _Action(
        "continue", "continued", {SUSPENDED}, "not running to be continued", _set_suspended(False)
    ),
}


def act(call: Call) -> Reply:
    """Runs whichever tool of `ACTIONS` the call names."""
    action = ACTIONS[call.name]
    options, operands = condor_options(
        call.name, call.args, "All CONstraint= Name= Pool= Reason= Forcex Debug", call.ignored
    )
    targets = [(_describe(word), _named(call, word)) for word in operands]
    for name, values in options:
        if name in ("all", "constraint"):
            listing.select(call, [(name, values)], [])
            jobs = [
                job
                for job in queued(call.queue)
                if listing.satisfies(call, [(name, values)], job_ad(call.queue, job))
            ]
            targets.append((f"jobs matching constraint ({values[0]})" if values else "jobs", jobs))
    if not targets:
        raise Failed("You did not specify any jobs")
    output: list[str] = []
    errors: list[str] = []
    for what, jobs in targets:
        fit = [job for job in jobs if job.end_ns is None and status(job) in action.applies_to]
        for job in reversed(fit):  # newest first, so that no job starts in the room that another leaves
            action.apply(call.queue, job)
            if call.name == "condor_hold":
                job.hold = f"{dict(options).get('reason', [job.hold])[0]} (by user {call.queue.user})"
        if what.startswith("Job "):
            said = f"{what} {action.done if fit else (jobs and action.otherwise) or 'not found'}\n"
        else:
            said = (
                f"All {what} have been {action.done}\n"
                if fit
                else f"Couldn't find/{action.verb} all {what}\n"
            )
        (output if fit else errors).append(said if fit else f"\n{said}")
    return Reply(output, code=int(not output), error="".join(errors))


def _describe(word: str) -> str:
    found = _ID.fullmatch(word)
    return f'jobs of user "{word}"' if not found else f"Job {word}" if found[2] else f"jobs in cluster {word}"
