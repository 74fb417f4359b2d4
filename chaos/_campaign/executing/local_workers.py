"""Shares tasks among worker processes on this machine."""

import select
import time
from collections.abc import Iterator, Sequence

from chaos._campaign.executing.tasks import Answers, Backlog, Task, Work
from chaos._campaign.executing.worker import Worker
from chaos._errors import HarnessError
from chaos._scenario.scenario import Variant


def share(
    work: Work, variants: Sequence[Variant], backlog: Backlog, jobs: int
) -> Iterator[tuple[Answers, float]]:
    """Yields answers as they come, and the progress of the tasks under way. Closing it ends the workers."""
    workers: list[Worker] = []
    given: dict[Worker, tuple[list[Task], float]] = {}
    try:
        while backlog or given:
            while backlog and len(given) < jobs:
                worker = next((one for one in workers if one not in given), None) or _hire(variants, workers)
                if worker is None:
                    jobs = len(workers)
                    break
                given[worker] = backlog.take(jobs), time.monotonic()
                worker.give(work, given[worker][0])
            for worker in _with_news(list(given)):
                answers = worker.collect()
                if worker.exit_code is not None:
                    backlog.put_back(worker.owed)
                    workers.remove(worker)
                    del given[worker]
                elif not worker.owed:
                    handful, since = given.pop(worker)
                    backlog.timed(handful, time.monotonic() - since)
                yield answers, sum(one.share_done for one in given)
    finally:
        for worker in workers:
            worker.stop()


def _hire(variants: Sequence[Variant], workers: list[Worker]) -> Worker | None:
    """None if the system allows no more processes, but there are some."""
    try:
        workers.append(Worker.forked(variants, workers))
    except OSError as error:
        if not workers:
            raise HarnessError(f"cannot start a worker process: {error.strerror}; try --jobs 1") from None
        return None
    return workers[-1]


def _with_news(busy: list[Worker]) -> list[Worker]:
    if all(len(worker.owed) > 32 for worker in busy):
        time.sleep(0.003)  # to wake for each answer of a quick run would take a core from the workers
    poll = select.poll()
    for worker in busy:
        poll.register(worker.link, select.POLLIN)
    ready = {descriptor for descriptor, _ in poll.poll(1000)}
    return [worker for worker in busy if worker.link.fileno() in ready]
