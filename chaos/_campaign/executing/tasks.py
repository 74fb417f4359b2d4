"""Tasks, which are the units of a campaign's work, and the queue that hands them to workers in batches."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant

# The function that a task calls. It must be module-level, so that another process can import it by name. Its
# answer must depend only on the variant and the argument, so that it does not matter where the task runs.
Work = Callable[[Variant, Any, Watch], Any]
_BATCH_S = 0.2  # a batch's target length: long enough to hide the overhead, short enough to share evenly


class Task(msgspec.Struct, frozen=True, gc=False):  # Speed: never in a reference cycle
    """One call of a `Work` function."""

    place: int  # its index in the list of answers
    variant: int  # an index into the campaign's variants
    argument: Any
    time_box_s: float | None = None  # a timeout, in real seconds


class Lost(msgspec.Struct):
    """Stands in for the answer of a task that raised an error, timed out or killed its worker."""

    error: str


Answers = list[tuple[Task, Any]]
GIVEN_UP = "the run was given up: it took too much real time"


class Deadlines(NamedTuple):
    """Limits on real time. The first two are moments on the monotonic clock."""

    begin_by: float = math.inf  # no task begins later
    end_by: float = math.inf  # a task that is still under way then is given up
    each_s: float = math.inf  # a task that takes longer than this is given up


NO_DEADLINES = Deadlines()


class Backlog:
    """Hands tasks out in batches. Variants differ in cost, so each batch is of one variant, and is timed."""

    def __init__(self, tasks: Iterable[Task], deadlines: Deadlines = NO_DEADLINES) -> None:
        self._tasks, self._deadlines = deque(tasks), deadlines
        # By variant: the tasks timed so far, and their total seconds.
        self._spent: dict[int, tuple[int, float]] = {}
        # The number of tasks at the front of the queue that may have killed a worker. Each is handed out
        # alone.
        self._suspects = 0

    def __bool__(self) -> bool:
        return bool(self._tasks) and time.monotonic() <= self._deadlines.begin_by

    def take_one(self) -> Task:
        task = self._tasks.popleft()
        if self._deadlines is NO_DEADLINES:
            return task
        time_box_s = min(self._deadlines.each_s, self._deadlines.end_by - time.monotonic())
        return task if time_box_s == math.inf else msgspec.structs.replace(task, time_box_s=time_box_s)

    def take_more(self, variant: int, most: int) -> list[Task]:
        """Takes up to `most` tasks from the front of the queue, stopping at one of another variant."""
        tasks: list[Task] = []
        while len(tasks) < most and self._tasks and self._tasks[0].variant == variant:
            tasks.append(self.take_one())
        return tasks

    def take(self, worker_count: int) -> list[Task]:
        """Takes the next batch for one worker. A variant's first batch is a single task."""
        batch = [self.take_one()]
        if self._suspects:
            self._suspects -= 1
            return batch
        count, spent_s = self._spent.get(batch[0].variant, (0, 1.0))
        # A batch has at most four times as many tasks as have been timed, should take at most `_BATCH_S`, and
        # is at most half of one worker's share of the remaining tasks.
        size = min(4 * count, _BATCH_S * count / max(spent_s, 1e-6), len(self._tasks) / (2 * worker_count))
        return batch + self.take_more(batch[0].variant, int(size) - 1)

    def put_back(self, tasks: Iterable[Task], singly: bool = False) -> None:
        """Queues tasks again. `singly` gives each its own batch, as one may have killed a worker."""
        tasks = list(tasks)
        self._tasks.extendleft(reversed(tasks))
        self._suspects += len(tasks) * singly

    def timed(self, batch: list[Task], took_s: float) -> None:
        """Records how long a batch took, for sizing the later ones."""
        count, spent_s = self._spent.get(batch[0].variant, (0, 0.0))
        self._spent[batch[0].variant] = count + len(batch), spent_s + took_s
