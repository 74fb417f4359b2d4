"""The unit of a campaign's work, and how tasks are handed out."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant

# A function of a module, so that it can be named to another process. Its answer depends on nothing
# but the variant and the argument, which is what makes a campaign's result independent of where it runs.
Work = Callable[[Variant, Any, Watch], Any]
_HANDFUL_S = 0.2  # long enough to hide the cost of handing it out, and short enough to share evenly


class Task(NamedTuple):
    place: int  # of its answer
    variant: int  # among the campaign's
    argument: Any


class Lost(msgspec.Struct):
    """Stands for the answer of a task that gave none."""

    error: str


Answers = list[tuple[Task, Any]]


class Backlog:
    """Hands tasks out by the handful. Variants differ in cost, so a handful holds one, which is timed."""

    def __init__(self, tasks: Iterable[Task], is_over: Callable[[], bool]) -> None:
        self._tasks, self._is_over = deque(tasks), is_over
        self._spent: dict[int, tuple[int, float]] = {}  # by variant: tasks, and seconds
        self._suspects = 0  # at the front

    def __bool__(self) -> bool:
        return bool(self._tasks) and not self._is_over()

    def take_one(self) -> Task:
        return self._tasks.popleft()

    def take(self, takers: int) -> list[Task]:
        handful = [self.take_one()]
        if self._suspects:
            self._suspects -= 1
            return handful
        count, spent_s = self._spent.get(handful[0].variant, (0, 1.0))
        size = min(4 * count, _HANDFUL_S * count / max(spent_s, 1e-6), len(self._tasks) / (2 * takers))
        while len(handful) < int(size) and self._tasks[0].variant == handful[0].variant:
            handful.append(self._tasks.popleft())
        return handful

    def put_back(self, tasks: Iterable[Task], singly: bool = False) -> None:
        """With `singly`, they are under suspicion, and each will be a handful of its own."""
        tasks = list(tasks)
        self._tasks.extendleft(reversed(tasks))
        self._suspects += len(tasks) * singly

    def timed(self, handful: list[Task], took_s: float) -> None:
        count, spent_s = self._spent.get(handful[0].variant, (0, 0.0))
        self._spent[handful[0].variant] = count + len(handful), spent_s + took_s
