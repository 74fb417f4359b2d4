"""The journal: a file of finished tasks, from which an interrupted campaign can resume.

It has a JSON header that identifies the campaign, and then a JSON line for each task. Lines are only
appended, so an interruption can damage only the last one. A task's key is a hash of all that its answer
depends on, so a campaign with more seeds or values reuses the tasks that are already there.

The key covers the files that the scenario names. For real code, it also covers the environment and the
version of the judge (the rules that decide a run's verdict). Other files that a run imports or reads are
known only afterwards, so each line lists those that no earlier line has listed. If any of them changes, all
the lines so far are discarded.
"""

import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

import chaos
from chaos._campaign.executing import imported
from chaos._campaign.executing.imported import Import, Traced
from chaos._campaign.executing.inputs import movable, normal, sources
from chaos._campaign.executing.tasks import Answers, Task, Work
from chaos._engine import kind_named
from chaos._errors import HarnessError, InputError
from chaos._fingerprints import of_environment
from chaos._scenario.document import with_paths
from chaos._scenario.scenario import Variant

SCHEMA = 2  # format 1 is the same, except that its lines have neither `imports` nor `starts_over`
_OPENING = b'{"journal":"chaos-sim",'
_SYNC_EVERY_S = 5  # bounds what a power cut loses; a killed process loses nothing that it wrote


class _Heading(msgspec.Struct, kw_only=True):
    """The journal's first line, which identifies the campaign."""

    journal: str = "chaos-sim"
    schema: int = SCHEMA
    # The chaos-sim version that began the journal, so that a later release can tell what to rerun.
    version: str = ""
    command: str = ""
    scenario: str = ""  # a hash
    files: list[tuple[str, str]] = []  # name, and hash of the content
    judge: int = 0  # the `Kind.judge_version` when the journal was created; 0 for a model


class _Entry(msgspec.Struct, omit_defaults=True):
    """A line for one finished task."""

    task: str  # the task's key, from `Journal._key`
    answer: msgspec.Raw
    imports: list[Import] = []
    starts_over: bool = False  # all earlier entries are out of date, and must be ignored


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Journal:
    """An open journal, locked against other campaigns."""

    def __init__(
        self, path: Path, command: str, subject: Sequence[Variant], also_reads: Sequence[Variant]
    ) -> None:
        # `also_reads` is further variants that will run, such as a sweep's. Their files go into the header,
        # but their settings do not.
        self._path, self._synced = path, time.monotonic()
        self._contents = {file: _content_hash(file) for file in self._sources([*subject, *also_reads])}
        self._identities: dict[int, str] = {}  # by variant index: the variant's part of a task's key
        self._entries: dict[str, msgspec.Raw] = {}
        self._imports: set[Import] = set()
        self._starts_over = False
        heading = _Heading(
            version=chaos.__version__,
            command=command,
            judge=max((_judge_version(variant) for variant in subject), default=0),
            scenario=_hash(sorted({self._identity(variant) for variant in subject})),
            files=sorted({(ascii(file.name)[1:-1], content) for file, content in self._contents.items()}),
        )
        try:
            self._file = path.open("a+b", buffering=0)
            try:
                self._resume(heading)
            except BaseException:
                self._file.close()
                raise
        except OSError as error:
            raise InputError(f"{path}: cannot be used as a journal: {error.strerror or error}") from None

    def _resume(self, heading: _Heading) -> None:
        """Locks the file, checks its header against `heading`, and loads the entries that are still valid."""
        if not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            raise InputError(f"{self._path}: a journal must be an ordinary file")
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, workers do not inherit it
        except (BlockingIOError, PermissionError):
            raise InputError(f"{self._path}: another campaign is using this journal") from None
        except OSError:
            pass  # a file system without locks
        self._file.seek(0)
        # An empty file, or one that ends part-way through the opening bytes, is accepted as a new journal.
        if not _OPENING.startswith(opening := self._file.read(len(_OPENING))):
            raise InputError(f"{self._path}: is not a journal, and is left as it is; name another file")
        *lines, partial_line = (opening + self._file.readall()).split(b"\n")
        if lines and (difference := _difference(lines[0], heading)):
            raise InputError(f"{self._path}: {difference}; remove it, or name another journal")
        decoder = msgspec.json.Decoder(_Entry)
        for line in lines[1:]:
            with suppress(ValueError):  # a damaged line only means that its task runs again
                entry = decoder.decode(line)
                if entry.starts_over:
                    self._forget()
                self._entries[entry.task] = entry.answer
                self._imports.update(entry.imports)
        if imported.have_changed(self._imports):
            self._forget()
            self._starts_over = True
        self._file.truncate(self._file.tell() - len(partial_line))
        if not lines:
            self._append(msgspec.json.encode(heading) + b"\n")

    def _forget(self) -> None:
        self._entries.clear()
        self._imports.clear()

    def _sources(self, variants: Sequence[Variant]) -> list[Path]:
        """The variants' source files, except the journal itself, which may lie in a workflow's folder."""
        return [file for file in sources(variants) if file != normal(self._path)]

    def _identity(self, variant: Variant) -> str:
        """A hash of the variant. Files count by their content, so a campaign can resume in another folder."""
        table = with_paths(variant.table, movable(variant.files), lambda path: path.name)
        table.pop("seeds", None)
        return _hash([table, sorted(self._contents.get(file, "") for file in self._sources([variant]))])

    def _key(self, work: Work, variants: Sequence[Variant], task: Task) -> str:
        if task.variant not in self._identities:
            identity, version = self._identity(variants[task.variant]), _judge_version(variants[task.variant])
            self._identities[task.variant] = (
                _hash([identity, version, of_environment()]) if version else identity
            )
        return _hash([work.__name__, self._identities[task.variant], task.argument])

    def recall(self, work: Work, variants: Sequence[Variant], task: Task, answer_type: type) -> Any:
        """The task's recorded answer, or None."""
        found = self._entries.get(self._key(work, variants, task)) if self._entries else None
        with suppress(ValueError):
            return None if found is None else msgspec.json.decode(found, type=answer_type)

    def keep(self, work: Work, variants: Sequence[Variant], answers: Answers) -> None:
        """Records the answers, except errors and inconclusive runs, whose cause may be gone on resuming."""
        lines = []
        for task, given in answers:
            answer, imports = given if isinstance(given, Traced) else (given, frozenset())
            # An answer may be a run's result, or hold one as `run`.
            if answer.error is None and not getattr(getattr(answer, "run", answer), "inconclusive", None):
                with suppress(UnicodeEncodeError):  # text that JSON cannot hold; the run is done again
                    key, new = self._key(work, variants, task), self._new_among(imports)
                    entry = _Entry(key, msgspec.Raw(msgspec.json.encode(answer)), new, self._starts_over)
                    lines.append(msgspec.json.encode(entry) + b"\n")
                    self._imports.update(new)
                    self._starts_over = False
        try:
            self._append(b"".join(lines))
        except OSError as error:
            raise HarnessError(
                f"{self._path}: could not be written: {error.strerror}. "
                "The runs in it are safe: make room, and the same command resumes"
            ) from None

    def _new_among(self, imports: frozenset[Import]) -> list[Import]:
        """The imports that the journal does not cover yet, either in an earlier line or in its header.

        Files in the working directory get relative paths, so that the whole folder can be moved.
        """
        if not imports:
            return []
        named, here = set(self._contents.values()), os.path.join(os.getcwd(), "")
        own = str(normal(self._path))
        others = (one for one in imports if one.fingerprint not in named and one.path != own)
        return sorted({one._replace(path=one.path.removeprefix(here)) for one in others} - self._imports)

    def _append(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]
        if time.monotonic() > self._synced + _SYNC_EVERY_S:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with suppress(OSError), self._file:
            os.fsync(self._file.fileno())


def _judge_version(variant: Variant) -> int:
    return kind_named(variant.plan.kind).judge_version


def _content_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _difference(line: bytes, ours: _Heading) -> str | None:
    """Why the journal whose header is `line` cannot be resumed by this campaign, or None if it can."""
    try:
        if (schema := json.loads(line).get("schema")) not in range(1, SCHEMA + 1):
            return f"is a journal in format {schema}, and this release reads formats 1 to {SCHEMA}"
        theirs = msgspec.json.decode(line, type=_Heading)
    except (ValueError, RecursionError):
        return "the journal's first line is damaged"
    if theirs.command != ours.command:
        return f"is the journal of `{theirs.command}`, not of `{ours.command}`"
    # With another version of the judge, no task's key matches. Nothing stale can be reused, so accept it.
    if theirs.judge != ours.judge:
        return None
    changed = [
        name
        for name, content in ours.files
        if name in dict(theirs.files) and (name, content) not in theirs.files
    ]
    if changed:
        return f"is the journal of a different scenario: {', '.join(changed)} has changed since"
    if theirs.scenario != ours.scenario:
        new = [name for name, _ in ours.files if name not in dict(theirs.files)]
        hint = f", or from before it used the file {new[0]}" if new else ""
        return f"is the journal of a different scenario, or of this one with other settings{hint}"
    return None
