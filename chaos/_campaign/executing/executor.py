"""Runs a campaign's tasks in the current process, which may be the main process or a worker."""

import time
from collections.abc import Callable
from typing import Any

from chaos._campaign.executing.tasks import GIVEN_UP, Answers, Backlog, Lost, Task, Work
from chaos._campaign.one_run import error_text, run_once, run_together
from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant
from chaos._signals import OutOfTime, time_box

# A run that takes no more real time than this is quick.
_QUICK_S = 0.001
_TOGETHER = 8  # how many quick runs of a model are made as one batch


class Executor:
    """Takes tasks from a backlog, and calls the `work` function on each.

    Speed: once a model's runs have proved quick, several seeds are simulated as a batch by `run_together`,
    which gives the same answers.
    """

    def __init__(self, work: Work, variant_at: Callable[[int], Variant], watch: Watch) -> None:
        self._work, self._variant_at, self._watch = work, variant_at, watch
        self._quick: int | None = None  # the index of the variant whose runs have proved quick

    def do_next(self, backlog: Backlog) -> Answers:
        """Runs the next task or batch. If interrupted, as by Ctrl-C, requeues the tasks and re-raises."""
        first, began = backlog.take_one(), time.monotonic()
        tasks = [first]
        try:
            if first.variant == self._quick:
                tasks += backlog.take_more(first.variant, _TOGETHER - 1)
                seeds = [task.argument for task in tasks]
                answers = run_together(self._variant_at(first.variant), seeds, self._watch)
            else:
                answers = [self._answer(first)]
        except BaseException:
            backlog.put_back(tasks)
            raise
        if time.monotonic() - began > _QUICK_S * len(tasks) or isinstance(answers[0], Lost):
            self._quick = None
        # Start batching only if `run_together` is equivalent: it replaces only `run_once`, has no time limit
        # for each run, and does not run users' code.
        elif first.variant != self._quick and self._work is run_once and first.time_box_s is None:
            self._quick = None if self._variant_at(first.variant).runs_users_code else first.variant
        return list(zip(tasks, answers, strict=True))

    def _answer(self, task: Task) -> Any:
        try:
            if task.time_box_s is None:
                return self._work(self._variant_at(task.variant), task.argument, self._watch)
            with time_box(task.time_box_s):
                return self._work(self._variant_at(task.variant), task.argument, self._watch)
        except OutOfTime:
            return Lost(GIVEN_UP)
        except (Exception, SystemExit) as error:
            return Lost(error_text(error))
