"""The interface through which the queue has its jobs placed on nodes, and run under faults."""

from collections.abc import Callable
from typing import Protocol

from chaos._schedulers.jobs import Job, Request, Step
from chaos._schedulers.outages import Outages
from chaos._schedulers.steps import Timers


class Cluster(Timers, Protocol):
    """Runs jobs on nodes, and tells the queue through `started` and `ended`."""

    outages: Outages

    def accept(self, job: Job) -> None:
        """Registers a job that is new, or that is active again after it had ended."""

    def enqueue(self, job: Job) -> None: ...
    def withdraw(self, job: Job) -> None:
        """Takes the job out, whether it waits or runs. It is no error if it is out already."""

    def end_work(self, job: Job, error: str | None) -> None:
        """Reports that the job's processes have ended. It is no error if the job is out already."""

    def start_step(self, job: Job, step: Step, launch: Callable[[], None]) -> None:
        """Calls `launch`, unless a fault keeps the step's tasks from starting."""

    def fit(self, request: Request, /, *, now: bool) -> dict[int, int] | None:
        """Processors by node, if the request fits in what is free now, or else in an empty cluster."""

    def start_delay_ns(self, job: Job) -> int: ...
    def is_down(self, node: int) -> bool: ...
    def set_drained(self, node: int, is_drained: bool, kills: bool = False) -> None:
        """Drains or resumes a node.

        A drained node takes no new job; with `kills`, its jobs die as in a crash.
        """

    def tell(self, job: Job, news: str) -> None: ...
