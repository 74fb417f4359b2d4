"""Parses `--dependency`, and formats a job's unmet dependencies for squeue and scontrol."""

import re

from chaos._schedulers.call import Call
from chaos._schedulers.jobs import Dependency, Job
from chaos._schedulers.slurm.notation import Named
from chaos._schedulers.slurm.refusal import Refused
from chaos._schedulers.slurm.times import MINUTE_NS

_KINDS = ("after", "afterany", "afterok", "afternotok", "aftercorr", "afterburstbuffer")


def parse(call: Call, text: str, job: Job) -> tuple[list[Dependency], bool]:
    """Returns the job's dependencies, and whether any one of them suffices (`?` in place of a comma)."""
    try:
        terms = [] if text in ("", "0") else re.split("[,?]", text)
        return [one for term in terms for one in _term(call, term.lower(), job)], "?" in text
    except ValueError:
        if not job.attempts:  # it is being submitted, and not changed by scontrol
            call.queue.take_id()  # in real Slurm, this refusal uses up a job id
        raise Refused("Job dependency problem") from None


def _term(call: Call, term: str, job: Job) -> list[Dependency]:
    if term == "singleton":
        earlier = [one for one in call.queue.active.values() if one.name == job.name and one is not job]
        return [Dependency("afterany", earlier, term)]
    kind, *ids = f"afterany:{term}".split(":") if term[:1].isdecimal() else term.split(":")
    if kind == "expand":
        raise Refused("Requested operation not supported on this system")
    if kind not in _KINDS or not ids:
        raise ValueError(term)
    found = []
    for text in ids:
        number, plus, minutes = text.partition("+")
        named = Named.parse(number)
        jobs = named.remembered(call.queue)
        if job in jobs or (not jobs and kind in ("afterok", "afternotok")):
            raise ValueError(term)
        # An array's id without an index means all of its tasks, which Slurm shows as `ID_*`.
        if jobs and named.tasks is None and jobs[0].task is not None and jobs[0].group == named.number:
            number, jobs = f"{named.number}_*", call.queue.find(named.number)
        # The cap, about 19 years, keeps the time within 64 bits.
        delay_ns = min(int(minutes), 10**7) * MINUTE_NS if plus else 0
        condition = {"afterburstbuffer": "afterany", "aftercorr": "afterok"}.get(kind, kind)
        found.append(Dependency(condition, jobs, f"{kind}:{number}{plus}{minutes}", delay_ns))
    return found


def for_task(conditions: list[Dependency], task: int | None) -> list[Dependency]:
    """The conditions for one array task. `aftercorr` narrows to the task of the same index, if any."""
    return [
        one._replace(jobs=[job for job in one.jobs if job.task == task] or one.jobs)
        if one.text.startswith("aftercorr")
        else one
        for one in conditions
    ]


def shown(job: Job, now_ns: int) -> str:
    outlooks = (
        f"{one.text}({'failed' if one.is_met(now_ns) is False else 'unfulfilled'})" for one in job.after
    )
    return ("?" if job.needs_one else ",").join(outlooks)
