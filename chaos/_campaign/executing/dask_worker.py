"""The code that runs on a Dask worker: it unpacks a campaign's files, and runs its tasks in subprocesses.

Tasks do not run in the Dask worker's own process, for three reasons. The simulation kernel holds the GIL, a
run that crashes would take the worker's other tasks with it, and users' modules would stay loaded from one
campaign to the next.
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
    """The working folder of real code. A worker that sees it on a shared file system uses it in place."""

    mark: str  # the folder's identity on the client, from `mark_of`
    is_sent: bool  # its data files are sent too, since not every worker was known to share it


def mark_of(folder: str) -> str:
    """An id that is equal on two machines only if they share the folder, as opposed to having copies."""
    try:
        status, mounts = os.stat(folder), Path("/proc/self/mountinfo").read_text("latin-1").splitlines()
        machine = Path("/proc/sys/kernel/random/boot_id").read_text("ascii")
    except OSError:
        return ""
    # The id is the inode number, plus the server for a network file system, or else this machine's boot id
    # and the device. In mountinfo, the third field is the device, and the type and source follow " - ".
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
        self._root = ""  # the temporary folder under which the client's absolute paths are recreated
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
        """Runs tasks of one variant. Returns their answers, and the seconds that they took."""
        with self._lock:
            if not self._root:
                self._unpack()
        tables = {tasks[0].variant: with_paths(table, files, self._local_path)}
        answers: list[Any] = []
        began = time.monotonic()
        while len(answers) < len(tasks):
            with self._lock:
                worker = self._idle.pop() if self._idle else Worker.fresh()
            worker.give(work, tasks[len(answers) :], tables)
            while worker.owed and worker.exit_code is None:
                answers += [self._with_client_paths(answer) for _, answer in worker.collect()]
            if worker.exit_code is None:
                self._idle.append(worker)
        return answers, time.monotonic() - began

    def _local_path(self, path: Path) -> str:
        return str(path) if any(map(path.is_relative_to, self._shared)) else f"{self._root}{path}"

    def _with_client_paths(self, answer: Any) -> Any:
        """Rewrites paths, so that tracebacks and evidence name the user's files, not our copies."""
        if isinstance(answer, Traced):
            imports = (one._replace(path=one.path.removeprefix(self._root)) for one in answer.imports)
            return Traced(self._with_client_paths(answer.answer), frozenset(imports))
        try:
            text, root = msgspec.json.encode(answer), self._root.encode()
        except UnicodeEncodeError:
            return answer
        return msgspec.json.decode(text.replace(root, b""), type=type(answer)) if root in text else answer


def _clear(root: str, workers: list[Worker]) -> None:
    for worker in workers:
        worker.stop()
    shutil.rmtree(root, ignore_errors=True)
