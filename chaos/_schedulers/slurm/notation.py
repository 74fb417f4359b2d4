"""How Slurm writes times, ranges, node lists, states and job ids, and reads them back."""

import itertools
import re
import time
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from chaos._schedulers.call import Call, Failed
from chaos._schedulers.jobs import EPOCH_S, Job, Queue
from chaos._units import SECOND_NS

CLUSTER = "cluster"
PARTITION = "batch"
UID = 1000
MEMORY_PER_CORE_MB = 4000
STATES = {
    "PENDING": "PD", "RUNNING": "R", "SUSPENDED": "S", "COMPLETING": "CG", "COMPLETED": "CD",
    "CANCELLED": "CA", "FAILED": "F", "TIMEOUT": "TO", "NODE_FAIL": "NF", "PREEMPTED": "PR",
    "BOOT_FAIL": "BF", "DEADLINE": "DL", "OUT_OF_MEMORY": "OOM", "CONFIGURING": "CF", "REQUEUED": "RQ",
    "RESIZING": "RS", "REVOKED": "RV", "SPECIAL_EXIT": "SE", "STOPPED": "ST",
}  # fmt: skip
_REMEMBERED_NS = 300 * SECOND_NS  # MinJobAge: how long the controller knows of a job that has ended
_MOST_HOSTS = 65_536
_UNITS_S = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def parse_limit_ns(text: str) -> int | None:
    """Minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounded up to a minute. None is no limit."""
    if text.lower() in ("infinite", "unlimited", "-1"):
        return None
    found = re.fullmatch(r"(?:([0-9]{1,4})-)?([0-9]{1,7}(?::[0-9]{1,7}){0,2})", text)
    if not found:
        raise ValueError(text)
    numbers = [int(number) for number in found[2].split(":")]
    units_s = (3600, 60, 1) if found[1] or len(numbers) == 3 else (60, 1)
    seconds = 86_400 * int(found[1] or 0) + sum(map(int.__mul__, numbers, units_s))
    return -(-seconds // 60) * 60 * SECOND_NS or None


def parse_moment_ns(call: Call, text: str) -> int:
    """A time on the run's clock, from `now-2hours`, `today`, `HH:MM[:SS]` or an ISO date."""
    now_ns = call.queue.now_ns
    midnight_ns = now_ns - (now_ns + EPOCH_S * SECOND_NS) % (86_400 * SECOND_NS)
    if found := re.fullmatch(r"now(?:([-+][0-9]{1,9})([a-z]*))?", text.lower()):
        unit_s = next((s for name, s in _UNITS_S.items() if name.startswith(found[2] or "")), None)
        if unit_s:
            return now_ns + int(found[1] or 0) * unit_s * SECOND_NS
    if text.lower() in ("today", "midnight"):
        return midnight_ns
    if found := re.fullmatch(r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?", text):
        return midnight_ns + (3600 * int(found[1]) + 60 * int(found[2]) + int(found[3] or 0)) * SECOND_NS
    try:
        return (int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) - EPOCH_S) * SECOND_NS
    except ValueError:
        raise call.not_simulated("way to write a time", text) from None


def date_line(call: Call) -> str:
    """What a long listing starts with."""
    return time.strftime("%a %b %d %H:%M:%S %Y", time.gmtime(EPOCH_S + call.queue.now_ns // SECOND_NS))


def moment(call: Call, time_ns: int | None, missing: str = "Unknown") -> str:
    if time_ns is None:
        return missing
    seconds = EPOCH_S + time_ns // SECOND_NS
    pattern = call.env.get("SLURM_TIME_FORMAT", "")
    pattern = pattern.replace("%s", str(seconds)) if "%" in pattern else "%Y-%m-%dT%H:%M:%S"
    return time.strftime(pattern.encode("ascii", "replace").decode().replace("\0", ""), time.gmtime(seconds))


def span(ns: int | None, *, short: bool = False) -> str:
    """[D-]HH:MM:SS. squeue's short form drops what is zero in front: 1:02:03, 2:03."""
    if ns is None:
        return "UNLIMITED"
    minutes, seconds = divmod(ns // SECOND_NS, 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}-{hours % 24:02}:{minutes:02}:{seconds:02}"
    if short:
        return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
    return f"{hours:02}:{minutes:02}:{seconds:02}"


def parse_range(text: str, below: int) -> list[int]:
    """The numbers in `1,3,10-20:2`."""
    numbers: set[int] = set()
    for piece in text.split(","):
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?", piece)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < below:
            raise ValueError(text)
        numbers.update(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    return sorted(numbers)


def ranges(numbers: Iterable[int], digits: int = 1) -> str:
    pieces = []
    for _, pairs in itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0]):
        first, *more = (f"{number:0{digits}}" for _, number in pairs)
        pieces.append(f"{first}-{more[-1]}" if more else first)
    return ",".join(pieces)


def hostlist(nodes: Iterable[int]) -> str:
    numbers = [node + 1 for node in nodes]
    return (
        "" if not numbers else f"node{numbers[0]:03}" if len(numbers) == 1 else f"node[{ranges(numbers, 3)}]"
    )


def hostnames(text: str) -> list[str]:
    names: list[str] = []
    for prefix, inner, suffix in re.findall(r"([^,\[\s]+)(?:\[([^\]]*)\]([^,\[\s]*))?", text):
        digits = len(re.split("[-,]", inner)[0])
        numbers = parse_range(inner, _MOST_HOSTS) if inner else []
        names += [f"{prefix}{number:0{digits}}{suffix}" for number in numbers] or [prefix]
        if len(names) > _MOST_HOSTS:
            raise ValueError(text)
    return names


def parse_states(call: Call, text: str) -> set[str]:
    wanted = set(text.upper().split(","))
    if "ALL" in wanted:
        return set(STATES)
    if strange := wanted - set(STATES) - set(STATES.values()):
        raise Failed(f"{call.name}: error: Invalid job state specified: {min(strange)}")
    return {state for state, code in STATES.items() if wanted & {state, code}}


def job_id(job: Job) -> str:
    return str(job.id) if job.task is None else f"{job.group}_{job.task}"


def partition(job: Job) -> str:
    return str(job.details.get("partition", PARTITION))


def exit_code(job: Job) -> str:
    return "1:0" if job.state == "FAILED" else "0:0"


def find_jobs(queue: Queue, text: str) -> list[Job]:
    """The jobs that `12`, `12_3`, `12_[3-5]` or `12.batch` names. Raises ValueError if it is no job id."""
    found = re.fullmatch(r"([0-9]{1,10})(?:_(?:([0-9]{1,9})|\[([^\]%]*)(?:%[0-9]+)?\]|\*))?(?:\.\w+)?", text)
    if not found:
        raise ValueError(text)
    jobs = [job for job in queue.find(int(found[1])) if job.system == "slurm"]
    tasks = {int(found[2])} if found[2] else set(parse_range(found[3], _MOST_HOSTS)) if found[3] else None
    return jobs if tasks is None else [job for job in jobs if job.task in tasks]


def split_ids(text: str) -> list[str]:
    return [piece for piece in re.split(r",(?![^\[]*\])", text) if piece]


def remembered(queue: Queue, jobs: Iterable[Job]) -> list[Job]:
    """Those that the controller still knows. Accounting never forgets."""
    oldest_ns = queue.now_ns - _REMEMBERED_NS
    return [job for job in jobs if job.system == "slurm" and (job.end_ns is None or job.end_ns > oldest_ns)]


def matching(call: Call, options: dict[str, str], jobs: Iterable[Job]) -> list[Job]:
    """Apply the filters that squeue, sacct and scancel share."""
    kept = list(dict.fromkeys(jobs))
    if "user" in options and not {call.queue.user, str(UID)} & set(options["user"].split(",")):
        return []
    if "state" in options:
        states = parse_states(call, options["state"])
        kept = [job for job in kept if job.state in states]
    for name, default in (("job-name", ""), ("partition", PARTITION), ("account", ""), ("qos", "normal")):
        if name in options:
            wanted = options[name].split(",")
            kept = [job for job in kept if job.details.get(name, default) in wanted]
    return kept


def fold_arrays(jobs: Iterable[Job]) -> Iterator[tuple[str, Job]]:
    """Each job with its id, but an array's waiting tasks as one: `12_[3-9%2]`."""
    for group, members in itertools.groupby(jobs, lambda job: job.state == "PENDING" and job.group):
        alike = list(members)
        if group and alike[0].task is not None:
            throttle = f"%{alike[0].throttle}" if alike[0].throttle else ""
            yield f"{group}_[{ranges(job.task or 0 for job in alike)}{throttle}]", alike[0]
        else:
            yield from ((job_id(job), job) for job in alike)
