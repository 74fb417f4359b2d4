"""How long each job takes and how much memory it needs, as the scenario's [workload] says."""

import itertools
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from chaos._core.base import draws
from chaos._engine.kind import with_defaults
from chaos._schedulers.jobs import Job
from chaos._settings import ANY_TABLE, Form, Key, Reading, Setting, Table, table_schema
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_BYTES, RANDOM_SPAN
from chaos._workloads.table import Workload, job_key

_NEEDS = (
    Setting("duration", RANDOM_SPAN, None, "in place of workload.duration"),
    Setting("memory", RANDOM_BYTES, None, "on a node; a job that asked for less runs out of memory"),
)


def _patterns(value: Any, key: Key, reading: Reading) -> Table:
    tables = ANY_TABLE.parse(value, key, reading)
    return {pattern: reading.table(_NEEDS, table, (*key, pattern)) for pattern, table in tables.items()}


_JOBS = Setting(
    "jobs",
    Form(
        "table of { duration, memory }",
        _patterns,
        {"type": "object", "additionalProperties": table_schema(_NEEDS)},
    ),
    {},
    'by pattern, such as "align*"; a job takes the first that matches its name or comment',
)


def workload_settings(duration: object) -> tuple[Setting, ...]:
    """The [workload] settings, with `duration` as the default duration."""
    unused = ("arrival", "size", "output", "graph")
    return (*with_defaults(generate.SETTINGS, without=unused, items=1000, duration=duration), _JOBS)


def labels(job: Job) -> list[str]:
    """The texts by which patterns can match a job: its comment, its HTCondor batch name and its name.

    The comment comes first because Snakemake names a job by an id, and puts the rule's name in the comment.
    """
    texts = job.details.get("comment"), job.details.get("JobBatchName"), job.name
    return [str(text) for text in texts if text]


def matches(job: Job, patterns: Iterable[object]) -> bool:
    """Whether a pattern matches a label of the job. A label with glob characters also matches itself."""
    pairs = itertools.product(labels(job), (one for one in patterns if isinstance(one, str)))
    return any(label == pattern or fnmatchcase(label, pattern) for label, pattern in pairs)


class Need(NamedTuple):
    """The run time and memory of one job."""

    duration_ns: int
    memory: int = 0  # bytes on a node; 0 if nothing is known


class Needs:
    """Chooses each job's run time and memory.

    In order of preference, they come from: a pattern in `workload.jobs`; a job of the same name in the
    workload file, which is the log of an earlier, real run; or the workload's row with the job's index.
    """

    def __init__(self, recipe: Table, workload: Workload, seed: int) -> None:
        self._recipe, self._workload, self._seed = recipe, workload, seed
        self._uses: Counter[tuple[str, str]] = Counter()
        self.unmatched: list[Job] = []  # jobs that the earlier run lacks, which took another job's duration

    def of(self, job: Job) -> Need:
        """The job's run time and memory. Call it only once for each job, since it advances counters.

        Each pattern has its own random stream, so jobs that match other patterns do not change its draws.
        """
        pattern = next((one for one in self._recipe["jobs"] if matches(job, [one])), None)
        given = {} if pattern is None else self._recipe["jobs"][pattern]
        drawn = {name: self._draw(f"{name} of {pattern}", dist) for name, dist in given.items() if dist}
        usual = self._as_earlier(job)
        if usual is None and "duration" not in drawn:
            usual = self._by_number(job)
        return (usual or Need(0))._replace(
            **{"duration_ns" if name == "duration" else name: amount for name, amount in drawn.items()}
        )

    def share_done(self, job: Job) -> float:
        """The random fraction of its duration after which a job with too little memory is killed."""
        return draws.uniform(draws.stream_key(self._seed, "out of memory"), job.index, len(job.attempts))

    def _draw(self, stream: str, dist: tuple[int, float, float]) -> int:
        self._uses["stream", stream] += 1
        return draws.sampled(dist, draws.stream_key(self._seed, stream), self._uses["stream", stream])

    def _as_earlier(self, job: Job) -> Need | None:
        """The need of the same-named job in the earlier run, or None.

        Jobs of one name take its rows in turn.
        """
        earlier, names = self._workload.earlier_jobs, list(map(job_key, labels(job)))
        # Nextflow names a job "nf-PROCESS_(TAG)", so also try the name without its tag.
        names += [job_key(job.name).rpartition("_(")[0]] * job.name.startswith("nf-")
        name = next((one for one in names if one in earlier), None)
        if name is None:
            return None
        self._uses["name", name] += 1
        return Need(*earlier[name][(self._uses["name", name] - 1) % len(earlier[name])])

    def _by_number(self, job: Job) -> Need:
        if self._workload.earlier_jobs:
            self.unmatched.append(job)
        durations_ns = self._workload.duration_ns
        return Need(int(durations_ns[job.index % len(durations_ns)]))
