"""A campaign's side on a Dask worker: its files, and the processes that do its tasks.

Tasks are not done in the Dask worker itself. The kernel holds the GIL, a run that dies would take the
worker's other tasks with it, and users' modules would stay loaded from one campaign to the next.
"""

import shutil
import tempfile
import threading
import time
import weakref
import zlib
from pathlib import Path
from typing import Any

import msgspec

import chaos
from chaos._campaign.executing.imported import Traced
from chaos._campaign.executing.tasks import Task, Work
from chaos._campaign.executing.worker import Worker
from chaos._errors import HarnessError
from chaos._scenario.document import with_paths
from chaos._settings import Key, Table


class WorkerSide:
    """Dask copies it to each worker that needs it, and drops it when the campaign's client has gone."""

    def __init__(self, version: str, files: dict[str, bytes]) -> None:
        self._version, self._files = version, files  # compressed, by their absolute paths at the client
        self._lock = threading.Lock()
        self._root = ""
        self._idle: list[Worker] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return WorkerSide, (self._version, self._files)

    def _unpack(self) -> None:
        if self._version != chaos.__version__:
            raise HarnessError(f"a worker has chaos-sim {chaos.__version__}, and this is {self._version}")
        from distributed import get_worker

        # Dask clears this folder even after a worker is killed, as Slurm does at a job's time limit.
        root = tempfile.mkdtemp(prefix="chaos-sim-", dir=get_worker().local_directory)
        weakref.finalize(self, _clear, root, self._idle)
        for name, packed in self._files.items():
            path = Path(root + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(zlib.decompress(packed))
        self._root = root

    def do(
        self, work: Work, tasks: list[Task], table: Table, files: dict[Key, Path]
    ) -> tuple[list[Any], float]:
        """The answers to tasks of one variant, and the seconds that they took."""
        with self._lock:
            if not self._root:
                self._unpack()
        tables = {tasks[0].variant: with_paths(table, files, lambda path: f"{self._root}{path}")}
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

    def _as_at_home(self, answer: Any) -> Any:
        """Tracebacks and evidence name the user's own files, not our copies."""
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
