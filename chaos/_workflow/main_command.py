"""The workflow's own command. It is a resource, so that a fault can crash it and a policy restart it."""

from collections.abc import Callable

from chaos._engine.plan import SiteSpec
from chaos._hosting.host import Host
from chaos._hosting.operation import Answer, Operation
from chaos._schedulers.processes import Exit
from chaos._workflow.trees import LOGIN, Trees

MAIN = SiteSpec(
    "main",
    "the command; a crash kills it, and all that it started outside jobs",
    ("crash",),
    has_item=False,
    has_resource=True,
    is_resource=True,
    policies=("restart",),
)
# Each start of the command is an operation here, and so crosses `main`. Scenarios do not see this site.
STARTS = SiteSpec(
    "the command", "", (), has_item=False, has_resource=True, runs_on="main", bound=True, climbs=True
)


class _Start(Operation):
    """Lasts as long as the command does. The command is started whatever a fault has in store for it."""

    def start(self, attempt: object) -> None:
        """`MainCommand` does that."""

    def settle(self, answer: Answer) -> None:
        """Only a crash ends it so, and `MainCommand.crash` is told of that."""


class MainCommand:
    """`spawn(tree, is_resumed)` starts its processes. `on_end` is called when it has ended for good."""

    def __init__(
        self, host: Host, trees: Trees, spawn: Callable[[str, bool], None], on_end: Callable[[], None]
    ) -> None:
        self._host, self._trees, self._spawn, self._on_end = host, trees, spawn, on_end
        self.row = host.books.resources.row("main")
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
        self._operation = _Start(STARTS.name)
        self._host.operate(self._operation, resource=self.row)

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
        self._host.call_off(self._operation)
        self._host.k.switch_off(self.row, None)  # so that no later fault finds anything to strike
        self._end()

    def _end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._on_end()
