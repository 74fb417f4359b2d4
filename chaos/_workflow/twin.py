"""Judges a run by its twin, which is the same seed without faults."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from chaos._units import format_duration
from chaos._workflow.hangs import Effort

# What differs between two submissions of one piece of work: ids, hashes, times and temporary names.
_PASSING = re.compile(
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b(?=[a-f]*\d)[0-9a-f]{12,}\b|\d{9,}(?:\.\d+)?"
    r"|\d{4}-?\d\d-?\d\d[T_ -]?\d\d[:_-]?\d\d[:_-]?\d\d|\btmp\.?\w{6,10}\b"
)
_LEAST_LIKENESS = 0.75  # the share of their words that two jobs must have in common, to be the same work


class JobRuns(NamedTuple):
    """One job, and how often it ran to a successful end."""

    name: str  # for the evidence: "job 1002 (align)"
    work: str  # what it does: its name, place in an array and arguments, and on later lines its script
    successes: int


@dataclass
class Facts:
    """What the checks need of one run."""

    exit_ns: int | None = None  # when the command exited with 0, if it did
    end_ns: int = 0
    outputs_at_exit: dict[str, str] = field(default_factory=dict)  # fingerprints, by path
    absent_at_exit: list[str] = field(default_factory=list)  # the patterns that named nothing
    outputs: dict[str, str] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    rejection: str | None = None  # what `accept` said against the outputs
    jobs: list[JobRuns] = field(default_factory=list)
    outliving: list[str] | None = None  # the jobs that outlived the command; None if that never ended
    last_words: str = ""  # quoted, to close the evidence with
    effort: Effort | None = None


def verdicts(run: Facts, twin: Facts, has_outputs: bool, has_accept: bool) -> dict[str, str | None]:
    """Evidence or None, for each check that the two runs give something to judge."""
    found: dict[str, str | None] = {}
    if has_outputs:
        missing = _missing(run.outputs, run.absent, twin)
        found["nothing-lost"] = f"{_listed(missing)} missing at the end{run.last_words}" if missing else None
    if twin.exit_ns is not None and (has_outputs or has_accept) and not _exits_early(twin, has_outputs):
        found["truthful"] = _untruth(run, twin, has_accept)
    if twin.exit_ns is not None and (run.jobs or twin.jobs):
        found["no-duplicates"] = _duplicates(run.jobs, twin.jobs)
    if run.outliving is not None and twin.outliving == [] and (run.jobs or twin.jobs):
        found["no-leaks"] = f"{_listed(run.outliving)} left behind by the command" if run.outliving else None
    return found


def _exits_early(twin: Facts, has_outputs: bool) -> bool:
    """Some tools submit and exit by design, so their exit code says nothing of the outputs."""
    is_unfinished = twin.outputs_at_exit != twin.outputs if has_outputs else bool(twin.outliving)
    return bool(twin.absent_at_exit) or is_unfinished


def _missing(outputs: dict[str, str], absent: list[str], twin: Facts) -> list[str]:
    return [path for path in twin.outputs if path not in outputs] or absent


def _untruth(run: Facts, twin: Facts, has_accept: bool) -> str | None:
    if run.exit_ns is None:
        return None
    claim = f"it exited 0 at {format_duration(run.exit_ns)}, but"
    for when, outputs, absent in (
        ("then", run.outputs_at_exit, run.absent_at_exit),
        ("at the end", run.outputs, run.absent),
    ):
        if missing := _missing(outputs, absent, twin):
            return f"{claim} {_listed(missing)} missing {when}{run.last_words}"
        if not has_accept and (
            wrong := [path for path in twin.outputs if outputs[path] != twin.outputs[path]]
        ):
            size, right = (int(files[wrong[0]].split()[0]) for files in (outputs, twin.outputs))
            sizes = f"{size:,} bytes against {right:,}" if size != right else "same size, other bytes"
            return f"{claim} {_listed(wrong)} not as without faults ({sizes}){run.last_words}"
    return f"{claim} {run.rejection}" if run.rejection else None


def _duplicates(jobs: Sequence[JobRuns], twins: Sequence[JobRuns]) -> str | None:
    allowed: Counter[str] = Counter()
    for job in twins:
        allowed[_PASSING.sub("?", job.work)] += job.successes
    has_surplus = sum(job.successes for job in jobs) > allowed.total()
    alike: dict[str, list[JobRuns]] = {}
    for job in jobs:
        work: str | None = _PASSING.sub("?", job.work)
        if work not in allowed:
            work = _most_alike(job.work, list(allowed)) if has_surplus else None
        if work is not None and job.successes:
            alike.setdefault(work, []).append(job)
    for work, group in alike.items():
        # A job that never succeeds in the twin, such as a pilot that is cancelled, may end well once.
        if (times := sum(job.successes for job in group)) > (expected := allowed[work]) > 0:
            names = ", ".join(job.name for job in group[-4:])
            return f"one script exited 0 in {times:,} runs, and in {expected:,} without faults: {names}"
    return None


def _most_alike(work: str, candidates: Sequence[str]) -> str | None:
    """A job that is submitted again may say which try it is. None, unless one candidate stands out."""
    work = _PASSING.sub("?", work)
    words = set(re.findall(r"\w+", work))
    candidates = [one for one in candidates if _heading(one) == _heading(work)]

    def likeness(candidate: str) -> float:
        theirs = set(re.findall(r"\w+", candidate))
        return len(words & theirs) / max(len(words | theirs), 1)

    ranked = sorted(((likeness(one), one) for one in candidates), reverse=True)
    if not ranked or ranked[0][0] < _LEAST_LIKENESS or (len(ranked) > 1 and ranked[1][0] == ranked[0][0]):
        return None
    return ranked[0][1]


def _heading(work: str) -> str:
    """Its name and arguments, less the numbers, which may count its tries."""
    return re.sub(r"\d+", "", work.partition("\n")[0])


def _listed(names: Sequence[str]) -> str:
    """With its verb: "a.txt is", or "a.txt and 2 more are"."""
    return f"{names[0]} is" if len(names) == 1 else f"{names[0]} and {len(names) - 1:,} more are"
