"""Shares tasks among worker processes on this machine."""

import select
import time
from collections.abc import Iterator, Sequence

from chaos._campaign.executing.tasks import Answers, Backlog, Task, Work
from chaos._campaign.executing.worker import Worker
from chaos._errors import HarnessError
from chaos._scenario.scenario import Variant


class LocalWorkers:
    """A pool of forked workers, started on demand and kept between batches, so their caches stay warm."""

    def __init__(self, variants: Sequence[Variant]) -> None:
        self._variants, self._inherited = variants, len(variants)
        self._workers: list[Worker] = []

    def share(self, work: Work, backlog: Backlog, jobs: int) -> Iterator[tuple[Answers, float]]:
        """Yields answers as they come, and the progress of the tasks under way."""
        if len(self._variants) > self._inherited:  # a worker knows only the variants it was forked with
            self.close()
            self._inherited = len(self._variants)
        # For each busy worker: its batch, and when that was sent.
        given: dict[Worker, tuple[list[Task], float]] = {}
        while backlog or given:
            while backlog and len(given) < jobs:
                worker = next((one for one in self._workers if one not in given), None) or self._start()
                if worker is None:
                    jobs = len(self._workers)
                    break
                given[worker] = backlog.take(jobs), time.monotonic()
                worker.give(work, given[worker][0])
            for worker in _ready_workers(list(given)):
                answers = worker.collect()
                if worker.exit_code is not None:
                    backlog.put_back(worker.owed)
                    self._workers.remove(worker)
                    del given[worker]
                elif not worker.owed:
                    batch, since = given.pop(worker)
                    backlog.timed(batch, time.monotonic() - since)
                yield answers, sum(one.share_done for one in given)

    def _start(self) -> Worker | None:
        """Starts a worker. Returns None if the system allows no more processes but some workers exist."""
        try:
            self._workers.append(Worker.forked(self._variants, self._workers))
        except OSError as error:
            if not self._workers:
                raise HarnessError(f"cannot start a worker process: {error.strerror}; try --jobs 1") from None
            return None
        return self._workers[-1]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().stop()


def _ready_workers(busy: list[Worker]) -> list[Worker]:
    """The workers that have sent something or died. It waits for one for up to a second."""
    # A worker has this many tasks pending only if its runs are very quick. Let their answers pile up for a
    # moment, since waking for each would take a core from the workers.
    if all(len(worker.owed) > 32 for worker in busy):
        time.sleep(0.003)
    poll = select.poll()
    for worker in busy:
        poll.register(worker.link, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll(1000)}
    return [worker for worker in busy if worker.link.fileno() in ready]
