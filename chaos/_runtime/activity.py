"""Gathers the `Activity` of a run that has ended."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from chaos._engine.activity import Activity, Instant, Lane, Message, Period, State
from chaos._runtime.processes.trees import LOGIN
from chaos._runtime.supervisor.nodes import Traffic
from chaos._schedulers.jobs import Job, JobAttempt
from chaos._schedulers.login_node import LoginNode

# How the timeline shows each Slurm state of an attempt that started. Any other state is "failed".
_STATES: dict[str, State] = {
    "COMPLETED": "succeeded",
    "CANCELLED": "stopped",
    "RUNNING": "running",
    "SUSPENDED": "running",
}


def activity_of(
    login: LoginNode,
    command: list[Period],
    services: Mapping[str, list[Period]],
    losses: Mapping[str, list[Instant]],
    calls: list[Instant],
    traffic: list[Traffic],
    portable: Callable[[str], str],
) -> Activity:
    """The run's timeline.

    `command` has the main command's periods, and `calls` the intercepted commands. For each node, `services`
    has its service's periods, and `losses` the times at which a power loss undid changes to files.
    `portable` is `World.portable`.
    """
    jobs: list[Lane] = []
    by_node: dict[int, list[Period]] = {}
    for job in login.queue.jobs:
        name = f"job {job.shown_id} {portable(job.name)[:60]}"
        jobs.append(Lane(name, list(_periods(job)), []))
        for attempt in job.attempts:
            for node in attempt.places if attempt.start_ns is not None else ():
                by_node.setdefault(node, []).append(_running(attempt)._replace(words=name))
    busy = {**services, **{login.queue.config.node(node).name: by_node[node] for node in sorted(by_node)}}

    def lane(name: str, periods: list[Period], instants: Iterable[Instant]) -> Lane:
        shown = [
            one._replace(words=portable(one.words), files=tuple(map(portable, one.files))) for one in instants
        ]
        return Lane(name, periods, shown)

    return Activity(
        login.now_ns,
        lane(LOGIN, command, losses.get(LOGIN, ())),
        lane("scheduler", [], calls),
        jobs,
        [lane(name, periods, losses.get(name, ())) for name, periods in busy.items()],
        [Message(one.now, one.kind, one.sender, one.receiver, one.port, one.size) for one in traffic],
        login.jobs_are_items,
    )


def _periods(job: Job) -> Iterator[Period]:
    for attempt in job.attempts:
        if attempt.start_ns is not None:
            yield Period(attempt.submit_ns, attempt.start_ns, "waiting")
            yield _running(attempt)
        elif attempt.end_ns is None:
            yield Period(attempt.submit_ns, None, "waiting", f"PENDING ({job.reason})")
        else:
            yield Period(attempt.submit_ns, attempt.end_ns, "waiting", attempt.state)


def _running(attempt: JobAttempt) -> Period:
    return Period(attempt.start_ns or 0, attempt.end_ns, _STATES.get(attempt.state, "failed"), attempt.state)
