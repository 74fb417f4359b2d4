"""The workflow's own command. It is a resource, so that a fault can crash it and a policy restart it."""

import random
from collections.abc import Callable, Sequence
from functools import partial

from chaos._core.base.draws import stream_key
from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._hosting.host import Host
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._runtime.trees import LOGIN, Trees
from chaos._schedulers.processes import Exit

MAIN = SiteSpec(
    "main",
    "the command; a crash kills it, and all that it started outside jobs",
    ("crash",),
    has_item=False,
    has_resource=True,
    is_resource=True,
    policies=("restart",),
)
# An operation here visits `main`, for the faults that do not strike by the clock.
# Scenarios do not see this site.
VISITS = SiteSpec(
    "the command", "", (), has_item=False, has_resource=True, runs_on="main", bound=True, propagates=True
)


_CLOCKS = ("during", "every", "mtbf", "outages")


class _Visit(Operation):
    """Gives a fault its chance to crash the command. It takes no time, and does nothing else."""

    def duration_ns(self, attempt: Attempt) -> int:
        return 0

    def settle(self, answer: Answer) -> None:
        """`MainCommand.crash` is told of a crash."""


def crash_delays(faults: Sequence[FaultPlan], seed: int, length_ns: int) -> dict[int, int]:
    """How long after each start of the command a fault has its chance, by the fault's index.

    As for any work, that is `into`, or else a random point of its length. Those with a clock are left out.
    """
    delays_ns = {}
    for index, fault in enumerate(faults):
        values = fault.values
        if MAIN.name not in fault.sites:
            continue
        if values["into"] is not None:
            delays_ns[index] = values["into"]
        elif all(values[key] is None for key in _CLOCKS):
            delays_ns[index] = int(random.Random(stream_key(seed, fault.name)).random() * length_ns)
        elif isinstance(values["during"], tuple) and (values["nth"] or values["attempts"]):
            delays_ns[index] = values["during"][0]
    return delays_ns


class MainCommand:
    """`spawn(tree, is_resumed)` starts its processes. `on_end` is called when it has ended for good."""

    def __init__(
        self,
        host: Host,
        trees: Trees,
        delays_ns: dict[int, int],
        spawn: Callable[[str, bool], None],
        on_end: Callable[[], None],
    ) -> None:
        self._host, self._trees, self._delays_ns = host, trees, delays_ns
        self._spawn, self._on_end = spawn, on_end
        self.row = host.entries.resources.row("main")
        host.k.belongs(self.row, host.k.sites["main"])
        self.exit: Exit | None = None  # once it has ended by itself
        self.has_ended = False
        self.starts = 0
        self.tree = ""

    def start(self) -> None:
        if self.has_ended:
            return
        self.starts += 1
        self.tree = self._trees.enter("the command", LOGIN, self._exited)
        self._spawn(self.tree, self.starts > 1)
        for index, delay_ns in self._delays_ns.items():
            self._host.call_at(self._host.k.now_ns + delay_ns, partial(self._visit, index, self.starts))

    def _visit(self, index: int, starts: int) -> None:
        if starts == self.starts and self._host.k.why_unusable(self.row) is None:
            for other in self._delays_ns:
                self._host.k.faults[other].aimed_here = other == index
            self._host.operate(_Visit(VISITS.name), resource=self.row)

    def crash(self) -> None:
        if not self.has_ended:
            self._trees.kill(self.tree)
            self._host.call_at(0, self._end_unless_restarting)

    def _end_unless_restarting(self) -> None:
        k = self._host.k
        if k.why_unusable(self.row) is not None and not k.will_return(self.row):
            self._end()

    def _exited(self, how: Exit) -> None:
        self.exit = how
        self._host.k.switch_off(self.row, None)  # so that no later fault finds anything to strike
        self._end()

    def _end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._on_end()
