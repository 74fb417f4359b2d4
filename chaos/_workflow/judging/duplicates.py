"""The check `no-duplicates`."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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


def duplicate(jobs: Sequence[JobRuns], baseline: Sequence[JobRuns]) -> str | None:
    allowed: Counter[str] = Counter()
    for job in baseline:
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
        # A job that never succeeds in the baseline, such as a pilot that is cancelled, may end well once.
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
