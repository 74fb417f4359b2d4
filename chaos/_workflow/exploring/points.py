"""Finds the injection points in a finished run of a workflow: the places where `explore` can aim a fault.

They lie at its commands, its jobs, its uses of files, and the moments between two side effects.
"""

import filecmp
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from chaos._engine.fault_templates import BETWEEN_EFFECTS, ONCE_NS, InjectionPoint, JobPlace, masked
from chaos._runtime.file_faults import is_named
from chaos._runtime.supervisor.layer import Effect, FileEvent
from chaos._runtime.world import World
from chaos._schedulers.jobs import Job, JobAttempt
from chaos._settings import Table
from chaos._workflow.exploring.service_points import SOON_NS, ServicePoints

_SITE_OF: dict[Effect, str] = {
    "read": "file.read",
    **dict.fromkeys(("write", "append", "truncate"), "file.write"),
    **dict.fromkeys(("create", "link"), "file.appear"),
    "rename": "file.rename",
    "sync": "file.sync",
}
# For each side effect: the site at which it can be delayed, if any, and the phrases that describe the moments
# before and after it.
_AROUND: dict[Effect, tuple[str, str, str]] = {
    "write": ("file.write", "while it writes", "after it has written"),
    "append": ("file.write", "while it adds to", "after it has added to"),
    "create": ("file.open", "before it makes", "after it has made"),
    "rename": ("file.rename", "before it renames a file to", "after it has renamed a file to"),
    "sync": ("file.sync", "before it syncs", "after it has synced"),
    "remove": ("", "", "after it has removed"),
}
_MOST_POINTS = 5_000  # the limit for file uses, and separately for moments between side effects
_Use = tuple[int, str, str, str]  # of a file: its time, tree and site, and the file's name


def file_class(name: str) -> str:
    """A pattern that groups similar files, by their folder and extension with numbers masked.

    A top-level file is grouped by its masked name instead, since separate code probably handles each.
    """
    folder, base = posixpath.split(name)
    return masked(f"{folder}/*{posixpath.splitext(base)[1]}" if folder else base)


class _Doer(NamedTuple):
    """The actor behind a side effect: a job and its attempt, or the node of the command or a service."""

    node: str
    job: Job | None = None
    attempt: JobAttempt | None = None


class Points:
    """The injection points of one finished run. A service gets none until the command has started."""

    def __init__(self, world: World, settings: Table) -> None:
        self._world, self._layer, self._once = world, world.layer, settings["once"]
        self._jobs = jobs = world.login.queue.jobs
        self._services = {node: name for name, one in settings["services"].items() for node in one.nodes}
        self._by_tree = {f"job {job.id}": job for job in jobs}
        self._events = [
            event
            for event in world.layer.record()
            if event.name
            and (event.now > world.command_began_ns or self._doer(event).node not in self._services)
        ]
        self._logs = {event.file for event in self._events if not event.tree}  # files that the scheduler made
        self._last_paths = {event.file: event.path for event in self._events}
        self._effects: dict[_Doer, list[FileEvent]] = defaultdict(list)
        self._readers: dict[int, set[_Doer]] = defaultdict(set)  # by file
        for event in self._events:
            if event.op == "read":
                self._readers[event.file].add(self._doer(event))
            elif event.tree and event.op in _AROUND:
                self._effects[self._doer(event)].append(event)
        # Similar jobs share a class: the classes of the files that they change, or failing that their script.
        self._job_classes = {job: masked(f"{job.script}") for job in jobs}
        for doer, effects in self._effects.items():
            if doer.job and (own := {file_class(one.name) for one in effects if one.file not in self._logs}):
                self._job_classes[doer.job] = " ".join(sorted(own))

    def all(self) -> list[InjectionPoint]:
        # When each node changed a file. A doer's last change is left out, since it is often a final result
        # that no message acknowledges.
        writes = {  # pairs of a time and a node
            (event.now, doer.node)
            for doer, effects in self._effects.items()
            for event in effects
            if event.now < effects[-1].now
        }
        return [
            *self._world.commands.injection_points,
            *self._of_jobs(),
            *islice(self._of_files(), _MOST_POINTS),
            *islice(self._moments(), _MOST_POINTS),
            *ServicePoints(self._world, self._services, writes).all(),
        ]

    def _doer(self, event: FileEvent) -> _Doer:
        # A job's first tree is named "job 1001", and its later ones "job 1001 #2" and so on.
        job = self._by_tree.get(event.tree.partition(" #")[0])
        if job is None:
            return _Doer(self._world.trees.node_of(event.tree) if event.tree else "")
        started = (
            one for one in reversed(job.attempts) if one.start_ns is not None and one.start_ns <= event.now
        )
        return _Doer("", job, next(started, None))

    def _of_jobs(self) -> Iterator[InjectionPoint]:
        starts = sorted(
            (attempt.start_ns, job.index)
            for job in self._jobs
            for attempt in job.attempts
            if attempt.start_ns is not None
        )
        for nth, (start_ns, index) in enumerate(starts, 1):
            group = self._job_classes[self._jobs[index]]
            yield InjectionPoint(start_ns, "job", nth=nth, where=" before its script starts", group=group)

    def _of_files(self) -> Iterator[InjectionPoint]:
        """Each use of a file in the run's folder. Repeats by one tree at one instant count as one.

        A fault at a use lasts for ONCE_NS. So a job's use is left out if another job's like use follows
        within that time: the fault would strike both.
        """
        uses: dict[_Use, int] = {}  # the index of the first such use in the record
        # For each time and tree: the index of its first read of each file.
        reads: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)
        for place, event in enumerate(self._events):
            site = _SITE_OF.get(event.op)
            if site and (event.size or site not in ("file.read", "file.write")):
                uses.setdefault((event.now, event.tree, site, event.name), place)
            if event.op == "read":
                reads[event.now, event.tree].setdefault(event.file, place)
        followed_ns = self._next_jobs_uses(uses)
        for (now, tree, site, name), place in uses.items():
            event = self._events[place]
            sources = (file for file, read_at in reads[now, tree].items() if read_at < place)
            doer = self._doer(event)
            if 0 < followed_ns.get((doer.job, site, name), now) - now <= ONCE_NS:
                continue
            service = self._services.get(doer.node, "")
            # In a run with services, skip the `once` files: they only log side effects for the judge, and are
            # no part of the system under test.
            if self._services and is_named(name, self._once):
                continue
            # A write is a copy if the file ends up equal to one that the tree read earlier at that instant.
            is_copy = site == "file.write" and any(self._is_copy(event.file, one) for one in sources)
            # What the scheduler does, with no tree, counts as done in a job.
            in_job = bool(doer.job) or not tree
            yield InjectionPoint(
                now,
                site,
                name,
                is_copy,
                in_job=in_job,
                family=service,
                group=file_class(name),
                node=doer.node,
            )

    def _next_jobs_uses(self, uses: dict[_Use, int]) -> dict[tuple[Job | None, str, str], int]:
        """For each job, site and file that it uses: when, after that, another job begins to use it so."""
        firsts: dict[tuple[str, str], dict[Job, int]] = defaultdict(dict)
        for (now, _, site, name), place in uses.items():
            if job := self._doer(self._events[place]).job:
                firsts[site, name].setdefault(job, now)
        found: dict[tuple[Job | None, str, str], int] = {}
        for (site, name), own in firsts.items():
            next_ns = dict(pairwise(sorted(set(own.values()))))  # jobs that begin together share a time
            found |= {(job, site, name): next_ns[now] for job, now in own.items() if now in next_ns}
        return found

    def _is_copy(self, file: int, source: int) -> bool:
        """Whether the file ends up with the source's bytes, so that the program could compare the two."""
        one, other = (self._layer.status(Path(self._last_paths[number])) for number in (file, source))
        if not (one and other and one.is_file and other.is_file) or one.path == other.path:
            return False
        return filecmp.cmp(one.backing, other.backing, shallow=False)

    def _moments(self) -> Iterator[InjectionPoint]:
        """The points around each doer's side effects. There are three sorts.

        If an effect comes at the same instant as the previous one, a point lies just before it; a fault can
        land there only by delaying that effect. Another lies in the middle of a burst of writes. A third
        follows the last effect of an instant, by SOON_NS or half of the time until the next effect, whichever
        is less.
        """
        middles = self._middle_writes()
        for doer, all_effects in self._effects.items():
            effects = [event for event in all_effects if event.file not in self._logs]
            for place, event in enumerate(effects):
                held_at, before, after = _AROUND[event.op]
                last = effects[place - 1] if place else None
                if last and last.now == event.now and held_at:
                    yield self._moment(doer, last, event, before)._replace(path=event.name, held_at=held_at)
                if event in middles:
                    moment = self._moment(doer, event, event, "between two writes to")
                    yield moment._replace(path=event.name, held_at=held_at, nth=middles[event])
                gap_ns = min((one.now - event.now for one in effects[place + 1 : place + 2]), default=None)
                if gap_ns != 0:
                    later_ns = event.now + min(SOON_NS, (gap_ns or 2 * SOON_NS) // 2)
                    yield self._moment(doer, event, event, after)._replace(time_ns=later_ns)

    def _middle_writes(self) -> dict[FileEvent, int]:
        """Maps each burst of writes to the ordinal of its middle write, among all writes to that name."""
        counts, middles = Counter[str](), {}
        for event in self._events:
            if _SITE_OF.get(event.op) == "file.write" and event.size and event.tree:
                if event.calls > 1:
                    middles[event] = counts[event.name] + event.calls // 2 + 1
                counts[event.name] += event.calls
        return middles

    def _moment(self, doer: _Doer, last: FileEvent, event: FileEvent, words: str) -> InjectionPoint:
        """Makes a point between side effects.

        `last` is the doer's latest effect before the point. `words` and the file of `event` describe the
        point, as in "before it makes out.txt".
        """
        job, attempt = doer.job, doer.attempt
        place = None
        if job and attempt:
            place = JobPlace(job.index, job.attempts.index(attempt) + 1, attempt.start_ns or 0)
        group = self._job_classes[job] if job else "", words, file_class(event.name), last.op
        return InjectionPoint(
            event.now,
            BETWEEN_EFFECTS,
            in_job=bool(job),
            where=f" {words} {event.name}",
            family=self._services.get(doer.node, ""),
            group=repr(group),
            rank=self._rank(doer, last, words),
            job=place,
            node=doer.node,
        )

    def _rank(self, doer: _Doer, last: FileEvent, words: str) -> int:
        """The point's rank; lower is likelier to hurt.

        0: after an append, which a second attempt may repeat; or in a half-written file that another doer
           reads, and may trust
        1: in a half-written file that nobody else reads
        2: after any other effect, except a creation
        3: after a file's creation
        4: at a hidden file, or in a hidden folder

        A file that is renamed later does not count as half-written.
        """
        is_half_written = words.startswith(("while", "between")) and self._last_paths[last.file] == last.path
        if any(part.startswith(".") for part in last.name.split("/")):  # a tool's own bookkeeping
            return 4
        if last.op == "append" or is_half_written:
            return int(is_half_written and not self._readers[last.file] - {doer})
        return 3 if last.op == "create" else 2
