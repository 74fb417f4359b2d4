"""The process trees of a run: its command, and the scripts and steps that the scheduler starts for jobs."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from pathlib import Path

from chaos._schedulers.jobs import EPOCH_S
from chaos._schedulers.login_node import LoginNode
from chaos._schedulers.processes import Exit, Launch, Output
from chaos._workflow import events
from chaos._workflow import supervisor as sv

LOGIN = "login"  # the name of the machine on which the command runs


class Trees:
    """Implements the schedulers' `Processes` on the supervisor. A handle is a tree's name."""

    # These are set later, since the login node is given this object.
    login: LoginNode
    on_made: Callable[[Path, str], None]  # is told of each file that the scheduler makes, and on which node

    def __init__(self, supervisor: sv.Supervisor, spool: Path) -> None:
        self._supervisor, self._spool = supervisor, spool
        self._on_exit: dict[str, Callable[[Exit], None]] = {}
        self._nodes: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def enter(self, owner: str, node: str, on_exit: Callable[[Exit], None]) -> str:
        """Names a new tree. Names seed a tree's random bytes, so they are the same in the baseline."""
        self._uses[owner] += 1
        tree = owner if self._uses[owner] == 1 else f"{owner} #{self._uses[owner]}"
        self._on_exit[tree], self._nodes[tree] = on_exit, node
        return tree

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> object:
        caller = launch.caller if isinstance(launch.caller, events.Command) else None
        node = launch.node or (self._nodes.get(caller.tree, LOGIN) if caller else LOGIN)
        tree = self.enter(f"job {launch.job.id}", node, on_exit)
        otherwise = sv.Borrow(caller.id) if caller else None
        try:
            self._supervisor.spawn(
                tree,
                launch.argv if launch.script is None else [self._spooled(launch), *launch.argv],
                env=launch.env,
                cwd=str(launch.cwd),
                stdin=sv.File(str(launch.stdin)) if launch.stdin else otherwise,
                stdout=self._output(launch.stdout) if launch.stdout else otherwise,
                stderr=self._output(launch.stderr) if launch.stderr else otherwise,
                node=node,
            )
        except OSError as error:
            self.login.k.note(-1, -1, f"{tree} cannot start: {error.strerror}")
            self.login.call_at(0, partial(self.exited, tree, 1))
        return tree

    def make_output(self, path: Path, node: str) -> None:
        missing = list(takewhile(lambda place: not place.exists(), (path, *path.parents)))
        for place in reversed(missing):
            place.touch() if place == path else place.mkdir(exist_ok=True)
            self._stamp(place)
            self._stamp(place.parent)
            self.login.call_at(0, partial(self.on_made, place, node))

    def signal(self, handle: object, number: int, whole_tree: bool) -> None:
        self._supervisor.signal(str(handle), number, everyone=whole_tree)

    def kill(self, handle: object) -> None:
        self._on_exit.pop(str(handle), None)
        self._supervisor.kill(str(handle))

    def exited(self, tree: str, status: int) -> None:
        """The tree's first process has ended. A negative status is a signal."""
        if on_exit := self._on_exit.pop(tree, None):
            on_exit(Exit(max(status, 0), max(-status, 0)))

    def _spooled(self, launch: Launch) -> str:
        path = self._spool / f"job{launch.job.id:05}" / "slurm_script"
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_bytes(os.fsencode(launch.script or ""))
        path.chmod(0o700)
        return str(path)

    def _output(self, output: Output) -> sv.File:
        """Several processes may share the file, so it is emptied here and they all append."""
        if output.truncate and output.path.is_file():
            output.path.write_bytes(b"")
            self._stamp(output.path)
        return sv.File(str(output.path), append=True)

    def _stamp(self, path: Path) -> None:
        now_ns = EPOCH_S * 10**9 + self.login.now_ns
        with contextlib.suppress(PermissionError):  # only its owner may
            os.utime(path, ns=(now_ns, now_ns))
