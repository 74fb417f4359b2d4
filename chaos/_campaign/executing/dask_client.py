"""Runs a campaign's tasks on a Dask cluster, and sends the workers the files that the tasks need."""

import importlib.metadata
import queue
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import chaos
from chaos._campaign.executing.dask_worker import PackedFile, SharedFolder, WorkerSide, mark_of
from chaos._campaign.executing.imported import Import, Traced, has_changed, loaded
from chaos._campaign.executing.inputs import data_files, movable, normal, portable, sources
from chaos._campaign.executing.tasks import Answers, Backlog, Lost, Task, Work
from chaos._engine import kind_named
from chaos._errors import HarnessError, InputError
from chaos._scenario.scenario import Variant

CONNECT_S = 10
_OLDEST_YEAR = 2024  # some older Dask releases use the network when they are imported
_VERSION_HINT = "The scheduler and every worker need this version of chaos-sim"


class DaskClient:
    """A campaign's connection to a Dask scheduler."""

    def __init__(self, address: str, variants: Sequence[Variant]) -> None:
        self._address = address
        # Variants with the same files and `[system]` table need the same files sent, so keep one of each.
        distinct = {repr((one.files, one.table["system"])): one for one in variants}.values()
        self._client = _connect(address)
        try:
            files, folders = self._shipment(list(distinct))
        except BaseException:
            self._client.close()
            raise
        with warnings.catch_warnings():
            # Dask advises `Client.scatter` for large data, but scattered data is lost if its worker dies.
            warnings.filterwarnings("ignore", "Sending large graph")
            self._worker_side = self._client.submit(WorkerSide, chaos.__version__, files, folders, pure=False)
        # The number of threads in the cluster, and the monotonic time at which they were last counted.
        self._threads, self._counted = 1, -1.0
        # A cache for `_checkable`: from the imports that a worker reported to those to put in the journal.
        self._checkable_imports: dict[frozenset[Import], frozenset[Import]] = {}

    def _shipment(self, variants: Sequence[Variant]) -> tuple[dict[str, PackedFile], dict[str, SharedFolder]]:
        """The files to send, and the folders of real code. A folder that every worker has is not sent."""
        homes = [kind_named(variant.plan.kind).folder_of(variant.plan) for variant in variants]
        folders = {}
        for home in {str(home) for home in homes if home}:
            mark = mark_of(home)
            try:
                theirs = self._client.run(mark_of, home).values()
            except Exception as error:
                raise self._failure(error) from None
            folders[home] = SharedFolder(mark, is_sent=not theirs or any(one != mark for one in theirs))
        lacking = [
            one for one, home in zip(variants, homes, strict=True) if not home or folders[str(home)].is_sent
        ]
        try:
            paths = {*sources(variants), *(path for variant in lacking for path in data_files(variant))}
            return {str(path): PackedFile.of(path) for path in paths}, folders
        except OSError as error:
            raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None

    def share(
        self, work: Work, variants: Sequence[Variant], backlog: Backlog
    ) -> Iterator[tuple[Answers, float]]:
        """Yields answers as they come. Dask itself reruns the tasks of a dead worker."""
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        given: dict[Any, list[Task]] = {}
        while backlog or given:
            # Submit more batches than there are threads, so that an adaptive cluster sees demand and grows.
            while backlog and len(given) < 2 * self._thread_count() + 1:
                batch = backlog.take(self._threads)
                future = self._submit(work, batch, variants[batch[0].variant])
                given[future] = batch
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                self._thread_count()
                yield [], 0
            else:
                yield self._answers(future, given.pop(future), backlog), 0

    def _submit(self, work: Work, batch: list[Task], variant: Variant) -> Any:
        table, files = portable(variant)
        files = {key: normal(path) for key, path in movable(files).items()}
        try:
            return self._client.submit(_BatchCall(work, batch, table, files), self._worker_side, pure=False)
        except Exception as error:
            raise self._failure(error) from None

    def _answers(self, future: Any, batch: list[Task], backlog: Backlog) -> Answers:
        from distributed import KilledWorker

        try:
            answers, took_s = future.result()
        except KilledWorker:
            if len(batch) == 1:
                return [(batch[0], Lost("one Dask worker after another died during this run"))]
            backlog.put_back(batch, singly=True)
            return []
        except Exception as error:
            raise self._failure(error) from None
        backlog.timed(batch, took_s)
        return list(zip(batch, map(self._checkable, answers), strict=True))

    def _checkable(self, answer: Any) -> Any:
        """Replaces a traced answer's imports with ones that the journal can later check on this machine.

        These are the worker's imports whose files are identical here, and this process's own imports.
        """
        if not isinstance(answer, Traced):
            return answer
        if answer.imports not in self._checkable_imports:
            same = {one for one in answer.imports if one.path and not has_changed(one)}
            self._checkable_imports[answer.imports] = loaded() | same
        return Traced(answer.answer, self._checkable_imports[answer.imports])

    def _thread_count(self) -> int:
        """The number of threads in the cluster. It is refreshed each second, since workers come and go."""
        if time.monotonic() > self._counted + 1:
            try:
                self._threads = max(sum(self._client.nthreads().values()), 1)
            except Exception as error:
                raise self._failure(error) from None
            self._counted = time.monotonic()
        return self._threads

    def _failure(self, error: Exception) -> HarnessError:
        if self._client.status != "running" or isinstance(error, ConnectionError):
            return HarnessError(f"--cluster {self._address}: the scheduler has gone")
        return HarnessError(f"--cluster {self._address}: {type(error).__name__}: {error}\n{_VERSION_HINT}")

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_S)


class _BatchCall:
    """A callable that hides a batch's arguments from Dask, which would search them for nested tasks."""

    __name__ = "chaos-sim"

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __call__(self, side: WorkerSide) -> tuple[list[Any], float]:
        return side.do(*self.arguments)


def _connect(address: str) -> Any:
    if not isinstance(address, str) or not address.strip():  # Dask would start a cluster of its own
        raise InputError("--cluster: expected a scheduler's address, such as tcp://127.0.0.1:8786")
    try:
        year = int(importlib.metadata.version("distributed").partition(".")[0])
    except importlib.metadata.PackageNotFoundError:
        year = 0
    if year < _OLDEST_YEAR:
        oldest = f"{_OLDEST_YEAR}.1"
        raise InputError(
            f"--cluster needs distributed {oldest} or later: pip install 'distributed>={oldest}'"
        )
    from distributed import Client

    try:
        return Client(address.strip(), timeout=CONNECT_S, set_as_default=False, name="chaos-sim")
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--cluster {address}: no Dask scheduler answers there: {error}") from None
