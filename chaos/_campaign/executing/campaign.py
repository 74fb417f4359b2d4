"""`Campaign` runs a command's tasks: in this process, in local workers or on a Dask cluster.

With a journal, a task that an earlier invocation finished is read back and not run again.
"""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from chaos._campaign.executing.executor import Executor
from chaos._campaign.executing.tasks import (
    NO_DEADLINES,
    Answers,
    Backlog,
    Deadlines,
    Lost,
    Task,
    Work,
)
from chaos._engine import kind_named
from chaos._engine.plan import Watch
from chaos._errors import InputError
from chaos._scenario.scenario import Variant
from chaos._signals import unwinding

if TYPE_CHECKING:
    from chaos._campaign.executing.dask_client import DaskClient
    from chaos._campaign.executing.journal import Journal
    from chaos._campaign.executing.local_workers import LocalWorkers

# A callback that takes the runs done (including fractions of those under way) and the total.
Progress = Callable[[float, int], None]
Place = str | os.PathLike[str]
Answer = TypeVar("Answer")
SMALL_S = 0.05  # work that finishes within this time is not worth starting workers for


class _MoveToWorker(BaseException):
    """Interrupts a run in this process that has turned out long, so that it can be moved to a worker."""


class Campaign:
    """Runs the tasks of one command, and owns its workers, cluster connection and journal.

    `subject` is the variants as the user gave them. A journal can be resumed only with the same `command` and
    `subject`. `also_reads` is any further variants that will run, such as the points of a sweep: their files
    are also hashed for the journal and sent to the cluster.
    """

    def __init__(
        self,
        command: str,
        subject: Sequence[Variant],
        *,
        jobs: int | None = None,
        cluster: str | None = None,
        journal: Place | None = None,
        keep: Place | None = None,
        progress: Progress | None = None,
        also_reads: Sequence[Variant] = (),
        is_one_run: bool = False,
        may_be_drawn: bool = False,
    ) -> None:
        """`is_one_run` says that only one run will be made, so it need record nothing for reuse.

        `may_be_drawn` says that this process may draw the runs later, with the baselines that it has cached.
        """
        if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
            raise InputError(f"jobs: expected a whole number from 1, not {jobs!r}")
        self.keep = None if keep is None else _folder_to_keep_in(Path(keep), subject, cluster)
        # The total for the progress display; None means the tasks requested so far.
        self.total: int | None = None
        self.is_counting = True  # whether the tasks now requested count towards the progress
        self._jobs, self._progress, self._done, self._planned = jobs, progress, 0, 0
        self._variants: list[Variant] = []
        self._watch = Watch(is_last=is_one_run, measures_files=may_be_drawn)
        self._journal: Journal | None = None
        self._cluster: DaskClient | None = None
        self._workers: LocalWorkers | None = None
        # The answers of the latest call of `do`, with None for unfinished tasks. Callers read it after
        # Ctrl-C.
        self.answers: list[Any] = []
        for name in {variant.plan.kind for variant in subject}:
            kind_named(name).begin_campaign()
        with ExitStack() as stack:
            stack.enter_context(unwinding())
            if journal is not None:
                from chaos._campaign.executing import journal as journals

                opened = journals.Journal(Path(journal), command, subject, also_reads)
                self._journal = stack.enter_context(closing(opened))
            if cluster is not None:
                from chaos._campaign.executing import dask_client

                self._cluster = stack.enter_context(
                    closing(dask_client.DaskClient(cluster, [*subject, *also_reads]))
                )
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def do(
        self,
        work: Callable[[Variant, Any, Watch], Answer],
        answer_type: type[Answer],
        orders: Iterable[tuple[Variant, Iterable[Any]]],
        deadlines: Deadlines = NO_DEADLINES,
    ) -> list[Answer | Lost]:
        """Calls `work(variant, argument, watch)` for each task, and returns the answers in order.

        `orders` pairs each variant with its arguments, such as seeds. If the `deadlines` keep some tasks from
        starting, the list ends before the first of those. `answer_type` is the type to which an answer from
        the journal is decoded.
        """
        tasks: list[Task] = []
        for variant, arguments in orders:
            first, index = len(tasks), self._index_of(variant)
            tasks += [Task(place, index, one) for place, one in enumerate(arguments, first)]
        self.answers = [None] * len(tasks)
        answers = self.answers
        self._planned = self.total or self._done + len(tasks)
        doing: Work = work
        if self._journal:
            from chaos._campaign.executing.imported import traced

            answers[:] = [self._journal.recall(work, self._variants, task, answer_type) for task in tasks]
            tasks = [task for task in tasks if answers[task.place] is None]
            self._done += (len(answers) - len(tasks)) * self.is_counting
            doing = partial(traced, work) if self._runs_users_code() else work
        with closing(self._answers(doing, Backlog(tasks, deadlines))) as news:
            for new, under_way in news:
                # Work that is `traced` gives a `Traced`, whose first field is the answer itself.
                for task, answer in new:
                    answers[task.place] = answer if doing is work or isinstance(answer, Lost) else answer[0]
                if self._journal:
                    self._journal.keep(work, self._variants, new)
                self._done += len(new) * self.is_counting
                self._report_progress(under_way)
        return answers[: next((place for place, one in enumerate(answers) if one is None), None)]

    def _index_of(self, variant: Variant) -> int:
        if not self._variants or self._variants[-1] is not variant:
            self._variants.append(variant)
        return len(self._variants) - 1

    def _runs_users_code(self) -> bool:
        return any(variant.runs_users_code for variant in self._variants)

    def _report_progress(self, under_way: float) -> None:
        if self._progress:
            self._progress(self._done + under_way * self.is_counting, self._planned)

    def _answers(self, work: Work, backlog: Backlog) -> Generator[tuple[Answers, float], None, None]:
        """Yields each batch of new answers, with the progress of the tasks under way, counted in runs."""
        if self._cluster:
            yield from self._cluster.share(work, self._variants, backlog)
            return
        jobs = self._jobs or cores()
        # With `--jobs 1`, or without fork, everything runs in this process. Otherwise a model starts here,
        # and moves to workers if it takes longer than `SMALL_S` and there is more than one core.
        if self._jobs == 1 or not hasattr(os, "fork"):
            yield from self._run_in_process(work, backlog, math.inf)
        elif not self._runs_users_code():  # users' code could take this process down with it
            yield from self._run_in_process(work, backlog, SMALL_S if jobs > 1 else math.inf)
        if backlog:
            from chaos._campaign.executing.local_workers import LocalWorkers

            if self._workers is None:
                self._workers = self._stack.enter_context(closing(LocalWorkers(self._variants)))
            yield from self._workers.share(work, backlog, jobs)

    def _run_in_process(
        self, work: Work, backlog: Backlog, for_s: float
    ) -> Generator[tuple[Answers, float], None, None]:
        """Does tasks in this process for about `for_s` seconds, and leaves the rest in the backlog."""
        deadline = time.monotonic() + for_s

        def on_progress(part: int, whole: int) -> None:
            if backlog and time.monotonic() > deadline:
                raise _MoveToWorker
            self._report_progress(part / max(whole, 1))

        watch = self._watch._replace(progress=on_progress)
        executor = Executor(work, self._variants.__getitem__, watch)
        with suppress(_MoveToWorker):
            while backlog and time.monotonic() < deadline:
                yield executor.do_next(backlog), 0


def _folder_to_keep_in(folder: Path, subject: Sequence[Variant], cluster: str | None) -> Path:
    if cluster is not None:
        raise InputError("--keep: cannot be used with --cluster; run the seed that you want to look at here")
    if not any(kind_named(variant.plan.kind).folder_of(variant.plan) for variant in subject):
        raise InputError("--keep: only a workflow or a program writes files, and this is a model")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--keep: cannot make the folder {folder}: {error.strerror}") from None
    return folder.absolute()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
