"""The workflow's own command. It is a resource, so that a fault can crash it and a policy restart it."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from chaos._core.base.draws import stream_key
from chaos._engine.activity import Period, end_last
from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._hosting.host import Host
from chaos._runtime.processes.trees import LOGIN, Trees
from chaos._schedulers.processes import Exit

MAIN = SiteSpec(
    "main",
    "the command; a crash kills it, and all that it started outside jobs",
    ("crash", "power-loss"),
    has_item=False,
    has_resource=True,
    is_resource=True,
    policies=("restart",),
)
_CLOCKS = ("during", "every", "mtbf", "outages")  # a fault with one of these keys has its own schedule


def strike_delay_ns(fault: FaultPlan, seed: int, length_ns: int) -> int | None:
    """How long after a process's start the fault fires, or None if the fault has its own schedule.

    The delay is the fault's `into`, or else a random share of `length_ns`, the run's length without faults.
    """
    if fault.values["into"] is not None:
        return int(fault.values["into"])
    if all(fault.values[key] is None for key in _CLOCKS):
        return int(random.Random(stream_key(seed, fault.name)).random() * length_ns)
    return None


class Crashes:
    """Schedules the faults that crash the main command or a service, whose lengths the kernel does not know.

    For a fault's selectors, each start of the command or service counts as one attempt.
    """

    def __init__(self, host: Host, faults: Sequence[FaultPlan], site: str, length_ns: int) -> None:
        self._host, self._site = host, site
        self._delays_ns: dict[int, int] = {}  # by fault
        self._starts: Counter[int] = Counter()  # by the resource's row in the kernel
        for index, fault in enumerate(faults):
            values = fault.values
            if site not in fault.sites or values["effect"] == "hang" or not values["rate"]:
                continue
            if (delay_ns := strike_delay_ns(fault, host.k.seed, length_ns)) is not None:
                self._delays_ns[index] = delay_ns
            # A fault with a fixed window that selects by count is offered each start, as long after it as the
            # window's start is after time 0.
            elif isinstance(values["during"], tuple) and any(map(values.get, ("nth", "attempts", "above"))):
                self._delays_ns[index] = values["during"][0]

    def after_start(self, row: int, is_running: Callable[[], bool]) -> None:
        self._starts[row] += 1
        for index, delay_ns in self._delays_ns.items():
            self._host.call_at(self._host.k.now_ns + delay_ns, partial(self._offer, index, row, is_running))

    def _offer(self, index: int, row: int, is_running: Callable[[], bool]) -> None:
        k = self._host.k
        if is_running() and k.why_unusable(row) is None:
            self._host.offer(k.faults[index], k.sites[self._site], row, self._starts[row])


class MainCommand:
    """The run's main command.

    `spawn(tree, is_resumed)` starts its processes. `on_end` is called when it has ended for good.
    """

    def __init__(
        self,
        host: Host,
        trees: Trees,
        crashes: Crashes,
        spawn: Callable[[str, bool], None],
        on_end: Callable[[], None],
    ) -> None:
        self._host, self._trees, self._crashes = host, trees, crashes
        self._spawn, self._on_end = spawn, on_end
        self.row = host.entries.resources.row("main")
        host.k.belongs(self.row, host.k.sites["main"])
        self.exit: Exit | None = None  # set if it exits, and not if a fault kills it
        self.has_ended = False
        self.starts = self.began_ns = 0  # how often it has started, and when it first did
        self.tree = ""
        self.periods: list[Period] = []  # one for each start
        self._may_start = False

    def allow(self) -> None:
        """Lets the command start, now that the services are ready."""
        self._may_start = True
        if not self._host.k.is_down(self.row):
            self.start()

    def start(self) -> None:
        if self.has_ended or not self._may_start:
            return
        self.began_ns = self.began_ns if self.starts else self._host.k.now_ns
        self.starts += 1
        self.periods.append(Period(self._host.k.now_ns, None, "running"))
        self.tree = self._trees.enter("the command", LOGIN, self._exited)
        self._spawn(self.tree, self.starts > 1)
        tree = self.tree
        self._crashes.after_start(self.row, lambda: self.tree == tree)

    def crash(self) -> None:
        if not self.has_ended:
            end_last(self.periods, self._host.k.now_ns, "failed", "was killed")
            self._trees.kill(self.tree)
            self._host.call_at(0, self._end_unless_restarting)

    def _end_unless_restarting(self) -> None:
        k = self._host.k
        if k.why_unusable(self.row) is not None and not k.will_return(self.row):
            self._end()

    def _exited(self, how: Exit) -> None:
        self.exit = how
        end_last(
            self.periods, self._host.k.now_ns, "succeeded" if how.is_success else "failed", how.description
        )
        self._host.k.switch_off(self.row, None)  # so that no later fault can hit it
        self._end()

    def _end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._on_end()
