"""The unit of a campaign's work, and how tasks are handed out."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant

# A module-level function, so that another process can import it by name. Its answer depends on nothing but
# the variant and the argument, which is what makes a campaign's result independent of where it runs.
Work = Callable[[Variant, Any, Watch], Any]
_HANDFUL_S = 0.2  # a batch's target length: long enough to hide the overhead, short enough to share evenly


class Task(msgspec.Struct, frozen=True, gc=False):  # Speed: a campaign holds many, in no cycle
    """One call of a campaign's work."""

    place: int  # the index of its answer
    variant: int  # an index into the campaign's variants
    argument: Any
    time_box_s: float | None = None  # real time, after which it is given up


class Lost(msgspec.Struct):
    """A placeholder for the answer of a task that gave none."""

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
        self._spent: dict[int, tuple[int, float]] = {}  # by variant: tasks, and seconds
        self._suspects = 0  # how many tasks at the front may have killed a worker, and so go singly

    def __bool__(self) -> bool:
        return bool(self._tasks) and time.monotonic() <= self._deadlines.begin_by

    def take_one(self) -> Task:
        task = self._tasks.popleft()
        if self._deadlines is NO_DEADLINES:
            return task
        time_box_s = min(self._deadlines.each_s, self._deadlines.end_by - time.monotonic())
        return task if time_box_s == math.inf else msgspec.structs.replace(task, time_box_s=time_box_s)

    def take_more(self, variant: int, most: int) -> list[Task]:
        """The next tasks, for as long as they are of that variant."""
        tasks: list[Task] = []
        while len(tasks) < most and self._tasks and self._tasks[0].variant == variant:
            tasks.append(self.take_one())
        return tasks

    def take(self, takers: int) -> list[Task]:
        """The next batch, for one of `takers` workers or threads. A variant's first is a single task."""
        handful = [self.take_one()]
        if self._suspects:
            self._suspects -= 1
            return handful
        count, spent_s = self._spent.get(handful[0].variant, (0, 1.0))
        # A batch has at most four times the tasks that have been timed, should take at most `_HANDFUL_S`, and
        # is at most half of one taker's share of what is left.
        size = min(4 * count, _HANDFUL_S * count / max(spent_s, 1e-6), len(self._tasks) / (2 * takers))
        return handful + self.take_more(handful[0].variant, int(size) - 1)

    def put_back(self, tasks: Iterable[Task], singly: bool = False) -> None:
        """Queues tasks again. `singly` gives each its own batch, as one may have killed a worker."""
        tasks = list(tasks)
        self._tasks.extendleft(reversed(tasks))
        self._suspects += len(tasks) * singly

    def timed(self, handful: list[Task], took_s: float) -> None:
        count, spent_s = self._spent.get(handful[0].variant, (0, 0.0))
        self._spent[handful[0].variant] = count + len(handful), spent_s + took_s
