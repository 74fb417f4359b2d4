"""Summarises the writes of each successful job attempt, so that duplicates.py can compare two runs."""

import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from chaos._runtime.supervisor.layer import Layer
from chaos._schedulers.jobs import Job, JobAttempt
from chaos._workflow.judging.history import File, History, Work, Write
from chaos._workflow.judging.leaks import job_name
from chaos._workflow.judging.noise import Noise

_MOST_BYTES = 1024  # how much of a file is read, to tell one write from another


class Effect(NamedTuple):
    """One attempt's writes to one file, or to several whose names are equal once noise is masked.

    Ids, dates and the like are masked in name and content.
    """

    size: int
    # A hash of the first bytes written, if the write adds to other attempts' writes: it was appended, or the
    # file's name holds noise such as a job id. None if it would overwrite those writes instead.
    content: Hashable
    first_line: bytes  # of that content, if it is text
    path: str  # unmasked, for the evidence


class Success(NamedTuple):
    """One run of a job's script that exited 0."""

    name: str  # for the evidence
    work: Hashable  # its script, and all of the script's inputs
    length_ns: int
    effects: Mapping[str, Effect]  # by name
    leaves_mark: bool  # it made an empty file or a folder, as a marker that a step is done
    resumed_from: frozenset[str]  # the files in which it took over the state of earlier attempts at its work
    is_resubmitted: bool  # it submitted its own script again, to carry on


class Effects(Struct):
    """The effects of a whole run."""

    successes: list[Success] = field(default_factory=list)
    products: set[str] = field(default_factory=set)  # outputs, and files that another job reads
    # By file: for each attempt that read it, the names of the files that this attempt wrote.
    readers: dict[str, set[frozenset[str]]] = field(default_factory=dict)
    # What each file holds at the end, or its last line if it was appended to. None if it is large or gone.
    states: dict[str, bytes | None] = field(default_factory=dict)


class EffectReader:
    """Reads the effects of a finished run. The jobs' own logs do not count, unless they are `outputs`."""

    def __init__(
        self, history: History, layer: Layer, noise: Noise, outputs: Collection[File | None]
    ) -> None:
        self._history, self._layer, self._noise, self._outputs = history, layer, noise, outputs
        self._found = Effects()
        self._effects = {attempt: self._effects_of(work) for attempt, work in history.work.items()}

    def effects(
        self, jobs: Sequence[Job], variables: Mapping[Job, int], submitters: Collection[JobAttempt | None]
    ) -> Effects:
        """The run's effects. `submitters` are the attempts that ran sbatch.

        `variables` has, for each job, a hash of the environment variables that its user gave it.
        """
        for job in jobs:
            for attempt in filter(self._effects.__contains__, job.attempts):
                resumed_from = self._resumed_from(attempt)
                if attempt.has_succeeded:
                    writes = self._history.work[attempt].writes.values()
                    success = Success(
                        job_name(job),
                        (self._masked(f"{job.script} {job.arguments} {job.task}"), variables.get(job)),
                        attempt.elapsed_ns(0),
                        self._effects[attempt],
                        any(
                            one.is_new and not one.size and not self._noise.is_in(one.shown) for one in writes
                        ),
                        resumed_from,
                        attempt in submitters and _has_successor(job, attempt, jobs),
                    )
                    self._found.successes.append(success)
        return self._found

    def _effects_of(self, work: Work) -> dict[str, Effect]:
        """One attempt's effects.

        Empty files count only if there is nothing else: most are locks and markers.
        """
        writes = {file: one for file, one in work.writes.items() if file in self._outputs or not file.is_log}
        effects: dict[str, Effect] = {}
        for file, write in ({file: one for file, one in writes.items() if one.size} or writes).items():
            name, size = self._masked(write.path), max(write.size, 1)
            if name in effects:
                effects[name] = effects[name]._replace(size=effects[name].size + size)
            else:
                effects[name] = self._effect(write, size)
            if file in self._outputs or file.readers - file.writers:
                self._found.products.add(name)
            self._note_state(name, write)
        return effects

    def _effect(self, write: Write, size: int) -> Effect:
        if not (write.only_appends or self._noise.is_in(write.shown)):
            return Effect(size, None, b"", write.shown)
        content = self._read(write.path, write.first_offset, min(write.size, _MOST_BYTES))
        if content is None:
            return Effect(size, object(), b"", write.shown)  # unknown content is equal to no other
        masked = self._noise.masked(content)
        first_line = b"" if b"\0" in content else masked.partition(b"\n")[0]
        return Effect(size, hash(masked), first_line, write.shown)

    def _note_state(self, name: str, write: Write) -> None:
        if name not in self._found.states:
            content = self._read(write.path, 0, _MOST_BYTES + 1) or b""
            last = content.splitlines()[-1:] if write.only_appends else sorted(content.splitlines())
            is_small = 0 < len(content) <= _MOST_BYTES
            self._found.states[name] = self._noise.masked(b"\n".join(last)) if is_small else None

    def _resumed_from(self, attempt: JobAttempt) -> frozenset[str]:
        """The names of the files through which the attempt took over another's state. Also notes its reads.

        Of the other attempt's files that it read, all count if it overwrote any file that the other wrote.
        Otherwise only those count that it also wrote to.
        """
        effects, names = self._effects[attempt], set()
        rewritten = {name for name, effect in effects.items() if effect.content is None}
        for source, paths in self._history.work[attempt].sources.items():
            read = set(map(self._masked, paths))
            theirs = self._effects[source]
            # Reading a log, and then appending what the other attempt appended, does not count as resuming
            # from it.
            logs = {
                name
                for name in (read & effects.keys() & theirs.keys()) - rewritten
                if effects[name].content == theirs[name].content
            }
            names |= (read if rewritten & theirs.keys() else read & effects.keys()) - logs
            for name in read:
                self._found.readers.setdefault(name, set()).add(frozenset(effects))
        return frozenset(names)

    def _masked(self, text: str) -> str:
        return os.fsdecode(self._noise.masked(os.fsencode(text)))

    def _read(self, path: str, offset: int, size: int) -> bytes | None:
        """The bytes at that offset, or None if the file has gone or cannot be read."""
        status = self._layer.status(Path(path))
        if not (status and status.is_file and os.access(status.backing, os.R_OK)):
            return None
        with status.backing.open("rb") as file:
            return os.pread(file.fileno(), size, offset)


def _has_successor(job: Job, attempt: JobAttempt, jobs: Sequence[Job]) -> bool:
    """Whether the job's script was submitted again while this attempt ran."""
    span = range(attempt.start_ns or 0, (attempt.end_ns or 0) + 1)
    return any(
        later.script == job.script and later.attempts[0].submit_ns in span for later in jobs[job.index + 1 :]
    )
