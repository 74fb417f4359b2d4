"""How Slurm reads and writes job ids, ranges of tasks, states, signals, users and amounts of memory."""

import os
import pwd
import re
import signal
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from chaos._schedulers.call import Call, whole_number
from chaos._schedulers.jobs import Job
from chaos._schedulers.node_names import ranges
from chaos._schedulers.queue import Queue

VERSION = "24.11.5"
UID = 1000  # the user's id and group id, as the commands show them
NO_TASK = 4_294_967_294  # Slurm's NO_VAL: the index of a job that is not an array task
STATES = {
    "PENDING": "PD", "RUNNING": "R", "SUSPENDED": "S", "COMPLETED": "CD", "CANCELLED": "CA", "FAILED": "F",
    "TIMEOUT": "TO", "NODE_FAIL": "NF", "PREEMPTED": "PR", "BOOT_FAIL": "BF", "DEADLINE": "DL",
    "OUT_OF_MEMORY": "OOM", "COMPLETING": "CG", "CONFIGURING": "CF", "RESIZING": "RS", "RESV_DEL_HOLD": "RD",
    "REQUEUED": "RQ", "REQUEUE_FED": "RF", "REQUEUE_HOLD": "RH", "REVOKED": "RV", "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE", "STAGE_OUT": "SO", "STOPPED": "ST",
}  # fmt: skip
_MOST_TASKS = 4_000_001
_MEMORY_UNITS = "KMGTP"


def parse_states(texts: Iterable[str]) -> set[str]:
    """Parses state names. Raises ValueError with the first invalid one."""
    states: set[str] = set()
    for text in texts:
        named = {state for state, code in STATES.items() if text.upper() in (state, code, "ALL")}
        if not named:
            raise ValueError(text)
        states |= named
    return states


def parse_signal(text: str) -> int | None:
    number = whole_number(text) or getattr(signal, "SIG" + text.upper().removeprefix("SIG"), None)
    return int(number) if isinstance(number, int) and 0 < number < signal.NSIG else None


def is_user(call: Call, text: str) -> bool | None:
    """Whether a user name or uid refers to the run's user. If $USER is set, it overrides the real name.

    A name that this machine does not know gives None, for an error. But where jobs do not run and the cluster
    is not strict, the name may well exist on the real cluster, so it is taken for another user's.
    """
    if text in (call.queue.user, call.env.get("USER"), str(UID), str(os.getuid())):
        return True
    try:
        return not text.isdecimal() and pwd.getpwnam(text).pw_uid == os.getuid() and "USER" not in call.env
    except (KeyError, ValueError):
        return None if call.queue.config.is_strict or call.queue.runs_jobs else False


def parse_memory_mb(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,12})(?:([KMGT])B?)?", text.upper())
    if not found:
        raise ValueError(text)
    return -(-(int(found[1]) << 10 * _MEMORY_UNITS.index(found[2] or "M")) // 1024)


def memory(size_mb: float, unit: str | None = None) -> str:
    """Formats an amount of memory as Slurm does, such as `1500M` or `1.50G`.

    Without a `unit`, it uses the largest unit in which the amount is a multiple of 0.5.
    """
    amount, place = float(size_mb), 1
    if unit:
        place = _MEMORY_UNITS.index(unit)
        amount *= 1024.0 ** (1 - place)
    while not unit and amount >= 1024 and amount % 512 == 0 and place < 4:
        amount, place = amount / 1024, place + 1
    return f"{amount:.{0 if amount.is_integer() else 2}f}{_MEMORY_UNITS[place]}" if size_mb else "0"


def parse_range(text: str, below: int) -> list[int]:
    """The numbers in a list such as `1,3,10-20:2`. Raises ValueError unless all are less than `below`."""
    numbers: set[int] = set()
    for piece in text.split(","):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?", piece)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < below:
            raise ValueError(text)
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return sorted(numbers)


def task_list(call: Call, tasks: Sequence[Job], *, with_throttle: bool = True) -> str:
    """Formats the tasks' indices, as `1,3-5%2` or `0-40:2`. A long list is truncated."""
    indexes = sorted(job.task or 0 for job in tasks)
    # The form with a step is tried only for more than five indices that span more than ten.
    step = indexes[1] - indexes[0] if len(indexes) > 5 and indexes[-1] - indexes[0] > 10 else 1
    is_even = step > 1 and indexes == list(range(indexes[0], indexes[-1] + 1, step))
    text = f"{indexes[0]}-{indexes[-1]}:{step}" if is_even else ranges(indexes)
    # Slurm's variable limits the length of the text, and 0 lifts the limit.
    longest = whole_number(call.env.get("SLURM_BITSTR_LEN", "64"))
    if longest and len(text) > longest - 3:
        text = text[: longest - 4] + "..."
    return f"{text}%{tasks[0].throttle}" if with_throttle and tasks[0].throttle else text


def job_id(job: Job) -> str:
    if job.components:
        return f"{job.group}+{job.components.index(job)}"
    return job.shown_id


class Named(NamedTuple):
    """A parsed job id from a command line: `12`, `12_3`, `12_[3-5]`, `12+1` or `12.batch`.

    After the job's `number`, `_` gives array `tasks`, `+` a `component` of a heterogeneous job, and `.` a
    `step`.
    """

    text: str
    number: int
    tasks: frozenset[int] | None
    step: str | None
    component: int | None = None

    @staticmethod
    def parse(text: str) -> "Named":
        """Parses a job id. Raises ValueError if it is malformed."""
        found = re.fullmatch(
            r"([0-9]{1,18})(?:_(?:([0-9]{1,9})|\[([^\]%]*)(?:%[0-9]+)?\]|\*)|\+[0-9]{1,9})?(?:\.(\w+))?", text
        )
        if not found or not int(found[1]):
            raise ValueError(text)
        if "+" in text:
            return Named(text, int(found[1]), None, found[4], int(text.partition("+")[2].partition(".")[0]))
        listed = found[2] or found[3]
        return Named(
            text, int(found[1]), frozenset(parse_range(listed, _MOST_TASKS)) if listed else None, found[4]
        )

    def jobs(self, queue: Queue) -> list[Job]:
        return [
            job
            for job in queue.find(self.number)
            if job.system == "slurm"
            and not job.is_dropped
            and (self.component is None or job in job.components[self.component : self.component + 1])
            and (self.tasks is None or (job.task in self.tasks and job.group == self.number))
        ]

    def remembered(self, queue: Queue) -> list[Job]:
        """The named jobs that the controller still knows: active ones, and those ended within MinJobAge."""
        return list(filter(queue.is_remembered, self.jobs(queue)))


def split_ids(text: str) -> list[str]:
    return [piece for piece in re.split(r"[,\s](?![^\[]*\])", text) if piece]


def all_jobs(queue: Queue) -> list[Job]:
    return [job for job in queue.jobs if job.system == "slurm" and not job.is_dropped]


def bundles(jobs: Iterable[Job]) -> list[list[Job]]:
    """Groups jobs by the controller's job records: one each, but one for all of an array's folded tasks."""
    found: dict[object, list[Job]] = {}
    for job in dict.fromkeys(jobs):
        found.setdefault(job.group if job.is_folded else job, []).append(job)
    return list(found.values())
