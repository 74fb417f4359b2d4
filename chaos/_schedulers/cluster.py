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
        """Removes the job from the cluster, whether it waits or runs. Does nothing if it has already left."""

    def end_work(self, job: Job, error: str | None) -> None:
        """Reports that the job's processes have ended. Does nothing if the job has left the cluster."""

    def start_step(self, job: Job, step: Step, launch: Callable[[], None]) -> None:
        """Calls `launch`, unless a fault keeps the step's tasks from starting."""

    def fit(self, request: Request, /, *, now: bool) -> dict[int, int] | None:
        """Tests where the request could run: returns processors by node, or None if it does not fit.

        With `now`, only resources that are free at present count. Otherwise the cluster is taken to be empty.
        """

    def start_delay_ns(self, job: Job) -> int: ...
    def is_down(self, node: int) -> bool: ...
    def set_drained(self, node: int, is_drained: bool, kills: bool = False) -> None:
        """Drains or resumes a node.

        A drained node takes no new job; with `kills`, its jobs die as in a crash.
        """

    def tell(self, job: Job, news: str) -> None:
        """Adds a line about the job to the run's trace."""
