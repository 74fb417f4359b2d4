"""Timers for faults whose target is not an operation but a connection, a process, a clock or a node."""

from collections.abc import Callable
from functools import partial

from chaos._engine.plan import FaultPlan
from chaos._runtime.supervisor.wire import NEVER
from chaos._schedulers.login_node import LoginNode


class Timed:
    """The timer of one fault. It fires as the fault's window opens, or periodically if that has `every`.

    Its window is the time in which it may act. `index` is its place among the plan's faults.
    """

    def __init__(self, host: LoginNode, index: int, plan: FaultPlan) -> None:
        self.plan, self.values, self._host, self._index = plan, plan.values, host, index
        self._fault, self._site = host.k.faults[index], host.k.sites[plan.sites[0]]
        self.first_target = ""  # the words for what it hit first
        self._strike: Callable[[], None] | None = None
        # `_planned` is when the latest timer is to fire, and the end of the window that it was set for.
        self._delay_ns, self._planned = 0, (-1, -1)

    @property
    def hits(self) -> int:
        return self._fault.hits

    @property
    def until_ns(self) -> int:
        """The virtual time at which the fault's current window ends, or NEVER if it has no end."""
        return self._host.window_ns(self._index)[1]

    @property
    def is_open(self) -> bool:
        from_ns, until_ns = self._host.window_ns(self._index)
        return from_ns <= self._host.k.now_ns < until_ns

    def selects(self, row: int) -> int | None:
        """Asks whether the fault's selectors pick a target on a node, such as a connection, and counts a hit.

        `row` is the node's row among the kernel's resources: see `row_of` in node_faults.py. Returns None if
        it is not picked, and otherwise the nanoseconds that a delay adds, which may be 0.
        """
        return self._host.offer(self._fault, self._site, row)

    def note(self, target: str, detail: str = "") -> None:
        self.first_target = self.first_target or target
        self._host.k.note(-1, -1, f"fault {self.plan.name} hits {target}{detail}")

    def at_end(self, action: Callable[[], None]) -> None:
        """Has `action` called when the window closes, to undo an effect."""
        if self.until_ns != NEVER:
            self._host.call_at(self.until_ns, action)

    def schedule(self, strike: Callable[[], None], delay_ns: int = 0) -> None:
        """Has `strike` called whenever the fault is due, but no sooner than `delay_ns` into its window."""
        self._strike, self._delay_ns = strike, delay_ns
        self.follow()

    def follow(self) -> None:
        """Sets a timer for the next time that the fault is due, if that has changed and is in its window.

        Call it after each step of the kernel, which may have opened the window or moved that time.
        """
        from_ns, until_ns = self._host.window_ns(self._index)
        due = (
            max(from_ns + self._delay_ns, self._host.due_ns(self._fault) if self.values["every"] else 0),
            until_ns,
        )
        if self._strike and due != self._planned and max(due[0], self._host.k.now_ns) < until_ns:
            self._planned = due
            self._host.call_at(due[0], partial(self._ring, due))

    def _ring(self, planned: tuple[int, int]) -> None:
        """Fires the fault, unless a later `follow` has replaced this timer."""
        if self._strike and planned == self._planned:
            self._strike()
            self.follow()
