"""Shares tasks among the workers of a Dask cluster. The files that they need are sent along."""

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
_NEEDS = "The scheduler and every worker need this version of chaos-sim"


class DaskClient:
    """A campaign's connection to a Dask scheduler."""

    def __init__(self, address: str, variants: Sequence[Variant]) -> None:
        self._address = address
        distinct = {repr((one.files, one.table["system"])): one for one in variants}.values()
        self._client = _connect(address)
        try:
            files, folders = self._shipment(list(distinct))
        except BaseException:
            self._client.close()
            raise
        with warnings.catch_warnings():
            # Dask advises scattering large data, but that is lost with the worker that holds it.
            warnings.filterwarnings("ignore", "Sending large graph")
            self._worker_side = self._client.submit(WorkerSide, chaos.__version__, files, folders, pure=False)
        # The cluster's threads, and the monotonic time at which they were last counted.
        self._threads, self._counted = 1, -1.0
        # For the imports that a worker has reported, those that `_checkable` puts in their place.
        self._shared: dict[frozenset[Import], frozenset[Import]] = {}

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
            while backlog and len(given) < 2 * self._thread_count() + 1:  # spare tasks let Dask scale up
                handful = backlog.take(self._threads)
                future = self._submit(work, handful, variants[handful[0].variant])
                given[future] = handful
                future.add_done_callback(finished.put)
            try:
                future = finished.get(timeout=1)
            except queue.Empty:
                self._thread_count()
                yield [], 0
            else:
                yield self._answers(future, given.pop(future), backlog), 0

    def _submit(self, work: Work, handful: list[Task], variant: Variant) -> Any:
        table, files = portable(variant)
        files = {key: normal(path) for key, path in movable(files).items()}
        try:
            return self._client.submit(_Order(work, handful, table, files), self._worker_side, pure=False)
        except Exception as error:
            raise self._failure(error) from None

    def _answers(self, future: Any, handful: list[Task], backlog: Backlog) -> Answers:
        from distributed import KilledWorker

        try:
            answers, took_s = future.result()
        except KilledWorker:
            if len(handful) == 1:
                return [(handful[0], Lost("one Dask worker after another died during this run"))]
            backlog.put_back(handful, singly=True)
            return []
        except Exception as error:
            raise self._failure(error) from None
        backlog.timed(handful, took_s)
        return list(zip(handful, map(self._checkable, answers), strict=True))

    def _checkable(self, answer: Any) -> Any:
        """Keeps only the imports that are the same on this machine, since the journal cannot check others."""
        if not isinstance(answer, Traced):
            return answer
        if answer.imports not in self._shared:
            same = {one for one in answer.imports if one.path and not has_changed(one)}
            self._shared[answer.imports] = loaded() | same
        return Traced(answer.answer, self._shared[answer.imports])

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
        return HarnessError(f"--cluster {self._address}: {type(error).__name__}: {error}\n{_NEEDS}")

    def close(self) -> None:
        with suppress(OSError):
            self._client.close(timeout=CONNECT_S)


class _Order:
    """Wraps a task's arguments, since Dask would search bare dicts and tuples for tasks of its own."""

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
