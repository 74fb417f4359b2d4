"""The journal: a line of JSON that says whose it is, then a line for each finished task.

Lines are only ever appended, so whatever stops a campaign can damage none but the last. A task is found
by a hash of all that its answer depends on, so a campaign with more seeds or values reuses the rest.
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
from chaos._campaign.executing.inputs import movable, sources
from chaos._campaign.executing.tasks import Answers, Task, Work
from chaos._errors import HarnessError, InputError
from chaos._scenario.document import with_paths
from chaos._scenario.scenario import Variant

SCHEMA = 1
_OPENING = b'{"journal":"chaos-sim",'
_SYNC_EVERY_S = 5  # bounds what a power cut loses; a killed process loses nothing that it wrote


class _Heading(msgspec.Struct, kw_only=True):
    journal: str = "chaos-sim"
    schema: int = SCHEMA
    version: str = ""  # that began it; a release that corrects a result can tell by this what to run again
    command: str = ""
    scenario: str = ""  # a hash
    files: list[tuple[str, str]] = []  # name, and hash of the content


class _Entry(msgspec.Struct):
    task: str
    answer: msgspec.Raw


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:32]


class Journal:
    def __init__(
        self, path: Path, command: str, subject: Sequence[Variant], also_reads: Sequence[Variant]
    ) -> None:
        self._path, self._synced = path, time.monotonic()
        self._contents = {file: _content_hash(file) for file in sources([*subject, *also_reads])}
        self._identities: dict[int, str] = {}
        self._entries: dict[str, msgspec.Raw] = {}
        heading = _Heading(
            version=chaos.__version__,
            command=command,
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
        if not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            raise InputError(f"{self._path}: a journal must be an ordinary file")
        try:
            fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, workers do not inherit it
        except (BlockingIOError, PermissionError):
            raise InputError(f"{self._path}: another campaign is using this journal") from None
        except OSError:
            pass  # a file system without locks
        self._file.seek(0)
        if not _OPENING.startswith(opening := self._file.read(len(_OPENING))):
            raise InputError(f"{self._path}: is not a journal, and is left as it is; name another file")
        *lines, torn = (opening + self._file.readall()).split(b"\n")
        if lines and (difference := _difference(lines[0], heading)):
            raise InputError(f"{self._path}: {difference}; remove it, or name another journal")
        decoder = msgspec.json.Decoder(_Entry)
        for line in lines[1:]:
            with suppress(ValueError):  # a damaged line costs its run again
                entry = decoder.decode(line)
                self._entries[entry.task] = entry.answer
        self._file.truncate(self._file.tell() - len(torn))
        if not lines:
            self._append(msgspec.json.encode(heading) + b"\n")

    def _identity(self, variant: Variant) -> str:
        """Files count by their content, so a campaign can be resumed in another folder."""
        table = with_paths(variant.table, movable(variant.files), lambda path: path.name)
        table.pop("seeds", None)
        return _hash([table, sorted(self._contents.get(file, "") for file in sources([variant]))])

    def _key(self, work: Work, variants: Sequence[Variant], task: Task) -> str:
        if task.variant not in self._identities:
            self._identities[task.variant] = self._identity(variants[task.variant])
        return _hash([work.__name__, self._identities[task.variant], task.argument])

    def recall(self, work: Work, variants: Sequence[Variant], task: Task, answer_type: type) -> Any:
        """The answer, or None."""
        found = self._entries.get(self._key(work, variants, task)) if self._entries else None
        with suppress(ValueError):
            return None if found is None else msgspec.json.decode(found, type=answer_type)

    def keep(self, work: Work, variants: Sequence[Variant], answers: Answers) -> None:
        """An error is not kept: its cause may be gone when the campaign is resumed."""
        lines = []
        for task, answer in answers:
            if answer.error is None:
                with suppress(UnicodeEncodeError):  # text that JSON cannot hold; the run is done again
                    entry = {"task": self._key(work, variants, task), "answer": answer}
                    lines.append(msgspec.json.encode(entry) + b"\n")
        try:
            self._append(b"".join(lines))
        except OSError as error:
            raise HarnessError(
                f"{self._path}: could not be written: {error.strerror}. "
                "The runs in it are safe: make room, and the same command resumes"
            ) from None

    def _append(self, data: bytes) -> None:
        while data:
            data = data[self._file.write(data) :]
        if time.monotonic() > self._synced + _SYNC_EVERY_S:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with suppress(OSError), self._file:
            os.fsync(self._file.fileno())


def _content_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _difference(line: bytes, ours: _Heading) -> str | None:
    try:
        if (schema := json.loads(line).get("schema")) != SCHEMA:
            return f"is a journal in format {schema}, and this release reads format {SCHEMA}"
        theirs = msgspec.json.decode(line, type=_Heading)
    except (ValueError, RecursionError):
        return "the journal's first line is damaged"
    if theirs.command != ours.command:
        return f"is the journal of `{theirs.command}`, not of `{ours.command}`"
    changed = [
        name
        for name, content in ours.files
        if name in dict(theirs.files) and (name, content) not in theirs.files
    ]
    if changed:
        return f"is the journal of a different scenario: {', '.join(changed)} has changed since"
    if theirs.scenario != ours.scenario:
        return "is the journal of a different scenario, or of this one with other settings"
    return None
