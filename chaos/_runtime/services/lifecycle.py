"""Starts the services in order, learns when each is ready, and starts one again after a crash."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from chaos._engine.activity import Period, end_last
from chaos._errors import HarnessError
from chaos._hosting.host import Host
from chaos._runtime.processes.main_command import Crashes
from chaos._runtime.processes.trees import Trees
from chaos._runtime.services.sites import SERVICE, Service
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor.layer import OWN_FOLDER
from chaos._schedulers.processes import Exit
from chaos._units import SECOND_NS, format_duration

LOGS = OWN_FOLDER / "services"
_READY_WITHIN_NS = 600 * SECOND_NS
# A service's `ready` line is its readiness probe, a shell command. The pause between two tries of it is a
# tenth of the time since the service started, and at least this.
_SHORTEST_PAUSE_NS = SECOND_NS // 10


class Instance(Struct):
    """A service on one of its nodes."""

    node: str
    service: Service
    row: int  # in the kernel's table of resources
    tree: str = ""  # of its latest start
    checker: str = ""  # the tree that runs its `ready` line
    started_ns: int = 0
    is_ready: bool = False  # it has been ready at some time
    ending: str = ""  # how and when it last went down, while it is down
    was_struck: bool = False  # a fault brought it down, so its last output explains nothing
    deadline: int = -1  # the `call_at` number of the timer that gives up waiting for it
    periods: list[Period] = field(default_factory=list)  # one for each start

    @property
    def log(self) -> Path:
        return LOGS / f"{self.node}.log"

    @property
    def checker_log(self) -> Path:
        return LOGS / f"{self.node}.ready.log"


class Services:
    """All the services of one run. `quote(path)` gives the last lines of one of the run's files."""

    def __init__(
        self,
        supervisor: sv.Supervisor,
        host: Host,
        trees: Trees,
        services: Mapping[str, Service],
        quote: Callable[[Path], str],
    ) -> None:
        self._supervisor, self._host, self._trees, self._quote = supervisor, host, trees, quote
        self._services = services
        self.instances = {
            node: Instance(node, service, host.entries.resources.row(node))
            for service in services.values()
            for node in service.nodes
        }
        self._by_row = {one.row: one for one in self.instances.values()}
        self._by_tree: dict[str, Instance] = {}
        # By service: how many of its nodes have never been ready.
        self._unready = {name: len(service.nodes) for name, service in services.items()}
        self._on_ready: Callable[[], None] | None = None
        supervisor.nodes.add(self.instances, are_services=True)
        for one in self.instances.values():
            host.k.belongs(one.row, host.k.sites[SERVICE.name])

    def start(self, env: Mapping[str, str], crashes: Crashes, on_ready: Callable[[], None]) -> None:
        self._env, self._crashes, self._on_ready = env, crashes, on_ready
        if self.instances:
            self._supervisor.layer.make_folder(LOGS)
        self._start_those_due()

    def owns(self, tree: str) -> bool:
        return tree in self._by_tree

    def _is_due(self, service: Service) -> bool:
        """Whether all the services that this one must start `after` have become ready."""
        return not any(self._unready[name] for name in service.after)

    def _start_those_due(self) -> None:
        for name, service in self._services.items():
            for node in service.nodes if self._unready[name] and self._is_due(service) else ():
                if not self.instances[node].tree and not self._host.k.is_down(self.instances[node].row):
                    self._start(self.instances[node])
        if self._on_ready and not any(self._unready.values()):
            on_ready, self._on_ready = self._on_ready, None
            on_ready()

    def _start(self, one: Instance) -> None:
        host = self._host
        host.k.note(-1, -1, f"service {one.node} starts{' again' * bool(one.tree)}: {one.service.run}")
        one.tree = self._spawn(one, f"service {one.node}", one.service.run, one.log, self._exited)
        one.started_ns, one.ending = host.k.now_ns, ""
        one.periods.append(Period(one.started_ns, None, "running"))
        self._by_tree[one.tree] = one
        self._crashes.after_start(one.row, partial(self._is_up, one, one.tree))
        if one.is_ready:
            return
        host.cancel_call(one.deadline)
        one.deadline = host.call_at(one.started_ns + _READY_WITHIN_NS, partial(self._overdue, one))
        if one.service.ready is None:
            self._become_ready(one)
        elif isinstance(one.service.ready, str):
            self._check(one, one.tree)

    def _spawn(
        self, one: Instance, owner: str, line: str, log: Path, on_exit: Callable[[Instance, Exit], None]
    ) -> str:
        tree, output = (
            self._trees.enter(owner, one.node, partial(on_exit, one)),
            sv.File(str(log), append=True),
        )
        self._supervisor.spawn(
            tree,
            ["bash", "-c", line],
            env={**self._env, **one.service.env, "HOSTNAME": one.node},
            cwd=str(self._supervisor.files.folder),
            stdout=output,
            stderr=output,
            node=one.node,
        )
        return tree

    def _is_up(self, one: Instance, tree: str) -> bool:
        return one.tree == tree and not one.ending

    # Readiness.

    def on_listening(self, node: str, port: int) -> None:
        if (one := self.instances[node]).service.ready == port:
            self._become_ready(one)

    def _check(self, one: Instance, tree: str) -> None:
        if self._is_up(one, tree) and not one.is_ready:
            line = str(one.service.ready)
            one.checker = self._spawn(one, f"the check of {one.node}", line, one.checker_log, self._checked)

    def _checked(self, one: Instance, how: Exit) -> None:
        now_ns = self._host.k.now_ns
        if how == Exit():
            self._become_ready(one)
        elif how.code in (126, 127):  # bash cannot run the program, or cannot find it
            raise HarnessError(
                f"service {one.node}: its `ready` line cannot be run{self._quote(one.checker_log)}"
            )
        else:
            pause_ns = max(_SHORTEST_PAUSE_NS, (now_ns - one.started_ns) // 10)
            self._host.call_at(now_ns + pause_ns, partial(self._check, one, one.tree))

    def _become_ready(self, one: Instance) -> None:
        if one.is_ready:
            return
        one.is_ready = True
        self._host.cancel_call(one.deadline)
        self._host.k.note(-1, -1, f"service {one.node} is ready")
        name = next(name for name, service in self._services.items() if service is one.service)
        self._unready[name] -= 1
        if not self._unready[name]:
            self._start_those_due()

    def _overdue(self, one: Instance) -> None:
        ready, waited = one.service.ready, format_duration(_READY_WITHIN_NS)
        if isinstance(ready, int):
            self._refuse(one, f"does not listen on port {ready} after {waited}")
        else:
            self._refuse(one, f"is not ready after {waited}: `{ready}` fails{self._quote(one.checker_log)}")

    def _refuse(self, one: Instance, problem: str) -> None:
        """Gives up on a service that never got ready. Without a fault to blame, that is a scenario error."""
        if not any(fault.hits for fault in self._host.k.faults):
            said = self._quote(one.log)
            last_words = f"\n  its last words:{said}" if said else "\n  it has printed nothing"
            raise HarnessError(f"service {one.node} {problem}{last_words}")

    # Going down, and coming back.

    def _exited(self, one: Instance, how: Exit) -> None:
        """Handles the first process's exit.

        After exit code 0 the service may have daemonised, so it ends only with its last process: see
        `on_emptied`.
        """
        if how != Exit():
            self._end(one, how.description)

    def on_emptied(self, tree: str) -> None:
        if (one := self._by_tree.pop(tree, None)) and self._is_up(one, tree):
            self._end(one, Exit().description)

    def _end(self, one: Instance, how: str) -> None:
        if not one.is_ready:
            self._refuse(one, f"{how} before it was ready")
        k = self._host.k
        k.crash(k.sites[SERVICE.name], one.row, k.ledger.intern(how))
        one.was_struck = False  # the crash has called `went_down`, which assumes that a fault is to blame

    def went_down(self, row: int, cause: str) -> None:
        if one := self._by_row.get(row):
            one.ending = f"{cause.removeprefix('service ')} at {format_duration(self._host.k.now_ns)}"
            one.was_struck = True
            self._host.cancel_call(one.deadline)
            end_last(one.periods, self._host.k.now_ns, "running", cause)
            self._trees.kill(one.tree)
            self._trees.kill(one.checker)

    def came_up(self, row: int) -> None:
        if one := self._by_row.get(row):
            one.ending = ""
            if self._on_ready is None or self._is_due(one.service):
                self._start(one)

    def troubles(self) -> list[str]:
        """For the evidence: each service that is down or not ready, with its last output."""
        return [
            f"service {one.node} is {f'down: it {one.ending}' if one.ending else 'not ready'}"
            + ("" if one.ending and one.was_struck else self._quote(one.log))
            for one in self.instances.values()
            if one.ending or (one.tree and not one.is_ready)
        ]
