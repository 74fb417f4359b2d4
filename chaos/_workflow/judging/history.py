"""Reads the record of file operations: what each job attempt wrote, and where each file's bytes came from."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from chaos._runtime.supervisor.layer import SPOOL, STDERR, STDOUT, FileEvent
from chaos._schedulers.jobs import JobAttempt
from chaos._units import SECOND_NS
from chaos._workflow.judging.noise import Noise

# Cache folders are ignored: the first job to run fills them, so their writers vary from run to run.
_CACHES = ("/__pycache__", "/.cache")
_OURS = (str(SPOOL), str(STDOUT), str(STDERR))  # the simulator's own files, which are ignored too


class File(Struct, eq=False):
    """One file, followed through all its names."""

    is_written: bool = False  # its contents were written, as opposed to only touched, renamed or linked
    has_bytes: bool = False
    is_log: bool = False  # the scheduler made it, for a job's output
    # The trees whose bytes it holds, except the main command's.
    contributors: set[str] = field(default_factory=set)
    is_merged: bool = False  # it was made from files that may come in any order
    writers: set[JobAttempt] = field(default_factory=set)
    readers: set[JobAttempt] = field(default_factory=set)

    @property
    def is_unordered(self) -> bool:
        """Whether the order of its lines depends on timing, as when several jobs append to it."""
        return self.is_merged or len(self.contributors) > 1


class Write(Struct):
    """A summary of one job attempt's writes to one file."""

    path: str  # the last path that the attempt gave it
    shown: str  # that path, relative to the run's folder
    is_new: bool = False
    first_offset: int = 0
    size: int = 0
    only_appends: bool = True


class Work(Struct):
    """The files that one job attempt wrote, and those that it read from other attempts."""

    writes: dict[File, Write] = field(default_factory=dict)
    # The other attempts whose files this one read before writing to them itself, with those files' paths.
    sources: dict[JobAttempt, set[str]] = field(default_factory=lambda: defaultdict(set))


class History:
    """One run's history of files. `attempt_of` gives the job attempt that a tree belongs to at some time."""

    def __init__(
        self,
        record: Iterable[FileEvent],
        attempt_of: Callable[[str, int], JobAttempt | None],
        noise: Noise,
    ) -> None:
        self.files: dict[str, File] = {}  # by path, at the end
        self.work: dict[JobAttempt, Work] = defaultdict(Work)
        self._noise = noise
        self._merging: dict[str, int] = {}  # by tree: when it last read lines in no fixed order
        # By tree: its last read of a file with noise, such as a job id, in its name.
        self._noisy_reads: dict[str, FileEvent] = {}
        # By tree and path: the contributors to a file that the tree has read, in case it rewrites the file.
        self._carried: dict[tuple[str, str], set[str]] = {}
        by_number: dict[int, File] = defaultdict(File)
        for event in record:
            if event.path.startswith(_OURS) or any(cache in event.path for cache in _CACHES):
                continue
            file, attempt = by_number[event.file], attempt_of(event.tree, event.now)
            if event.op == "read":
                self._read(event, file, attempt)
            elif event.op in ("rename", "link", "remove"):
                self._move(event, file, attempt)
            elif event.op != "sync":
                self._write(event, file, attempt)

    def _read(self, event: FileEvent, file: File, attempt: JobAttempt | None) -> None:
        if file.contributors:
            self._carried[event.tree, event.path] = set(file.contributors)
        if file.is_unordered:
            self._merging[event.tree] = event.now
        elif file.is_written and self._noise.is_in(event.name):  # a glob lists such files in any order
            last, self._noisy_reads[event.tree] = self._noisy_reads.get(event.tree), event
            # Two such files that are read within a second are taken to be merged.
            if last and last.file != event.file and event.now - last.now < SECOND_NS:
                self._merging[event.tree] = event.now
        if attempt and attempt not in file.writers:
            file.readers.add(attempt)
            for writer in file.writers:
                self.work[attempt].sources[writer].add(event.path)

    def _write(self, event: FileEvent, file: File, attempt: JobAttempt | None) -> None:
        self.files[event.path], file.is_written = file, True
        file.is_log |= not event.tree  # an event without a tree is the scheduler's
        file.has_bytes |= event.size > 0
        if event.op == "truncate" and not event.offset:
            file.contributors, file.is_merged = self._carried.pop((event.tree, event.path), set()), False
        if event.size and event.tree and not event.tree.startswith("the command"):
            file.contributors.add(event.tree)
        # What a tree writes within a second of reading lines in no fixed order is taken to hold those lines.
        if event.tree in self._merging and event.now - self._merging[event.tree] < SECOND_NS:
            file.is_merged = True
        if attempt:
            file.writers.add(attempt)
            write = self.work[attempt].writes.setdefault(file, Write(event.path, event.name or event.path))
            write.is_new |= event.op == "create"
            write.only_appends &= event.op in ("append", "create")
            if event.op in ("write", "append"):
                write.first_offset = write.first_offset if write.size else event.offset
                write.size += event.size

    def _move(self, event: FileEvent, file: File, attempt: JobAttempt | None) -> None:
        writes = self.work[attempt].writes if attempt else {}
        if event.op == "remove":
            self.files.pop(event.path, None)
            # A file that the scheduler wipes at a job's end does not count as one of the job's writes.
            for own in [writes] if event.tree else [self.work[one].writes for one in file.writers]:
                if file in own and own[file].path == event.path:
                    del own[file]
            return
        self.files[event.path] = file
        file.contributors |= self._carried.pop((event.tree, event.path), set())
        if file in writes:
            writes[file].path, writes[file].shown = event.path, event.name or event.path
        if event.op == "rename":
            self.files.pop(event.source, None)
        if event.op == "rename" and not file.has_bytes:  # it may be a folder
            inside = f"{event.source}/"
            for path in [path for path in self.files if path.startswith(inside)]:
                self.files[moved := event.path + path.removeprefix(event.source)] = self.files.pop(path)
                if write := writes.get(self.files[moved]):
                    write.path = write.shown = moved
