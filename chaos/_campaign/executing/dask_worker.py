"""A campaign's side on a Dask worker: its files, and the processes that do its tasks.

Tasks are not done in the Dask worker itself. The kernel holds the GIL, a run that dies would take the
worker's other tasks with it, and users' modules would stay loaded from one campaign to the next.
"""

import os
import shutil
import tempfile
import threading
import time
import weakref
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

import chaos
from chaos._campaign.executing.imported import Traced
from chaos._campaign.executing.tasks import Task, Work
from chaos._campaign.executing.worker import Worker
from chaos._errors import HarnessError
from chaos._scenario.document import with_paths
from chaos._settings import Key, Table

_SHARED_FILE_SYSTEMS = {"nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "wekafs", "panfs", "cifs"}


class PackedFile(NamedTuple):
    """A file to send to a worker. It keeps its mode, for scripts, and its mtime, for tools like `make`."""

    content: bytes  # compressed
    mode: int
    date_ns: int

    @staticmethod
    def of(path: Path) -> "PackedFile":
        return PackedFile(zlib.compress(path.read_bytes(), 1), path.stat().st_mode, path.stat().st_mtime_ns)

    def unpack(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(zlib.decompress(self.content))
        path.chmod(self.mode & 0o777)
        os.utime(path, ns=(self.date_ns, self.date_ns))


class SharedFolder(NamedTuple):
    """The folder of some real code. A worker that has it, on a shared file system, uses it where it is."""

    mark: str  # the `mark_of` the folder at the client
    is_sent: bool


def mark_of(folder: str) -> str:
    """An id that is equal on two machines only if they share the folder, as opposed to having copies."""
    try:
        status, mounts = os.stat(folder), Path("/proc/self/mountinfo").read_text("latin-1").splitlines()
        machine = Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
    except OSError:
        return ""
    device = f"{os.major(status.st_dev)}:{os.minor(status.st_dev)}"
    sources = (line.partition(" - ")[2].split()[:2] for line in mounts if line.split()[2] == device)
    server = next((source for kind, source in sources if kind in _SHARED_FILE_SYSTEMS), None)
    return f"{status.st_ino} {server or machine + device}"


class WorkerSide:
    """A campaign's state on a Dask worker. Dask copies it there, and drops it when the client has gone."""

    def __init__(self, version: str, files: dict[str, PackedFile], folders: dict[str, SharedFolder]) -> None:
        self._version, self._files = version, files  # by their absolute paths at the client
        self._folders = folders
        self._shared: list[str] = []  # the folders that this worker sees on a shared file system
        self._lock = threading.Lock()
        self._root = ""
        self._idle: list[Worker] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerSide, (self._version, self._files, self._folders)

    def _unpack(self) -> None:
        if self._version != chaos.__version__:
            raise HarnessError(f"a worker has chaos-sim {chaos.__version__}, and this is {self._version}")
        from distributed import get_worker

        # Dask clears this folder even after a worker is killed, as Slurm does at a job's time limit.
        root = tempfile.mkdtemp(prefix="chaos-sim-", dir=get_worker().local_directory)
        weakref.finalize(self, _clear, root, self._idle)
        for name, packed in self._files.items():
            packed.unpack(Path(root + name))
        self._shared = [name for name, folder in self._folders.items() if mark_of(name) == folder.mark]
        for name, folder in self._folders.items():
            if name not in self._shared and not folder.is_sent:
                raise HarnessError(f"a new worker lacks the folder {name}, which all the others have")
        self._root = root

    def do(
        self, work: Work, tasks: list[Task], table: Table, files: dict[Key, Path]
    ) -> tuple[list[Any], float]:
        """The answers to tasks of one variant, and the seconds that they took."""
        with self._lock:
            if not self._root:
                self._unpack()
        tables = {tasks[0].variant: with_paths(table, files, self._place_of)}
        answers: list[Any] = []
        began = time.monotonic()
        while len(answers) < len(tasks):
            with self._lock:
                worker = self._idle.pop() if self._idle else Worker.fresh()
            worker.give(work, tasks[len(answers) :], tables)
            while worker.owed and worker.exit_code is None:
                answers += [self._as_at_home(answer) for _, answer in worker.collect()]
            if worker.exit_code is None:
                self._idle.append(worker)
        return answers, time.monotonic() - began

    def _place_of(self, path: Path) -> str:
        return str(path) if any(map(path.is_relative_to, self._shared)) else f"{self._root}{path}"

    def _as_at_home(self, answer: Any) -> Any:
        """Rewrites paths, so that tracebacks and evidence name the user's files, not our copies."""
        if isinstance(answer, Traced):
            imports = (one._replace(path=one.path.removeprefix(self._root)) for one in answer.imports)
            return Traced(self._as_at_home(answer.answer), frozenset(imports))
        try:
            text, root = msgspec.json.encode(answer), self._root.encode()
        except UnicodeEncodeError:
            return answer
        return msgspec.json.decode(text.replace(root, b""), type=type(answer)) if root in text else answer


def _clear(root: str, workers: list[Worker]) -> None:
    for worker in workers:
        worker.stop()
    shutil.rmtree(root, ignore_errors=True)
