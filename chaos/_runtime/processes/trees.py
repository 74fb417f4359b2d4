"""The process trees of a run: its command, and the scripts and steps that the scheduler starts for jobs."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.layer import SPOOL
from chaos._schedulers.files import is_file
from chaos._schedulers.jobs import Job
from chaos._schedulers.login_node import LoginNode
from chaos._schedulers.processes import LOCAL, THIS_NODE, Exit, Launch, Output

LOGIN = "login"  # the name of the machine on which the command runs

# Each of a job's trees begins its process ids at a place of its own, so that they are the same in every run.
# The places lie in this range, which is within the lowest limit that Linux has by default, and repeat after
# it. A tree that finds its place taken goes on to the next unused id.
_FIRST_PIDS = range(10_000, 32_000, 50)
_PLACES_A_JOB = 4


class Trees:
    """Implements the schedulers' `Processes` on the supervisor. A handle is a tree's name."""

    # These two are set after construction, since the login node is given this object.
    login: LoginNode
    on_made: Callable[[Path, str], None]  # called with each file that the scheduler makes, and its node

    def __init__(self, supervisor: sv.Supervisor) -> None:
        self._supervisor, self._layer = supervisor, supervisor.layer
        self.failed_log: tuple[str, Path] | None = None  # the last job that failed, and its stderr file
        self.variables: dict[Job, int] = {}  # by job: a hash of the variables that its user gave it
        self.pid_shift = 0  # added to the process ids of jobs
        self._logs: dict[str, Path] = {}
        self._on_exit: dict[str, Callable[[Exit], None]] = {}
        self._nodes: dict[str, str] = {}
        self._listeners: dict[str, Callable[[bytes, Callable[[bytes], None]], None]] = {}
        self._local_folders: set[Path] = set()
        self._uses: Counter[str] = Counter()
        supervisor.nodes.add([LOGIN])

    def add_node(self, node: str) -> None:
        """Registers a compute node with the supervisor, which gives it an address if it is new."""
        self._supervisor.nodes.add([node], share_files=True)

    def enter(self, owner: str, node: str, on_exit: Callable[[Exit], None]) -> str:
        """Registers a new tree, and returns its name: `owner`, and then "owner #2" and so on.

        The name seeds the tree's random bytes, so it must be the same as in the baseline.
        """
        self._uses[owner] += 1
        tree = owner if self._uses[owner] == 1 else f"{owner} #{self._uses[owner]}"
        self._on_exit[tree], self._nodes[tree] = on_exit, node
        return tree

    def node_of(self, tree: str) -> str:
        return self._nodes.get(tree, LOGIN)

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> object:
        caller = launch.caller if isinstance(launch.caller, events.Command) else None
        node = launch.node or (self.node_of(caller.tree) if caller else LOGIN)
        # Register all the job's nodes now, since it may resolve their names before it runs anything on them.
        for job in launch.job.components or [launch.job]:
            for place in job.attempt.places:
                self.add_node(self.login.queue.config.node(place).name)
        tree = self.enter(f"job {launch.job.id}", node, on_exit)
        if launch.script is not None:
            own = (pair for pair in launch.env.items() if not pair[0].startswith(("SLURM", "HOSTNAME")))
            self.variables[launch.job] = hash(frozenset(own))
        if launch.listener:
            self._listeners[tree] = launch.listener
        if launch.stderr:
            self._logs[tree] = launch.stderr.path
        # A stream that is not redirected to a file is shared with the calling command, such as `srun`.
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
                limits=launch.limits,
                first_pid=self._first_pid(launch.job),
            )
        except OSError as error:
            self.login.k.note(-1, -1, f"{tree} cannot start: {error.strerror}")
            # It ends with status 1, later in this instant.
            self.login.call_at(0, partial(self.exited, tree, 1))
        return tree

    def _first_pid(self, job: Job) -> int:
        """The first process id of the job's newest tree."""
        place = job.index * _PLACES_A_JOB + (self._uses[f"job {job.id}"] - 1) % _PLACES_A_JOB
        return _FIRST_PIDS[place % len(_FIRST_PIDS)] + self.pid_shift

    def make_output(self, path: Path, node: str) -> None:
        missing = list(takewhile(lambda place: not self._layer.status(place), (path, *path.parents)))
        for place in reversed(missing[1:]):
            self._layer.make_folder(place)
        self._layer.write(path, append=True)
        for place in reversed(missing):
            self.login.call_at(0, partial(self.on_made, place, node))

    def make_local_folder(self, name: str, nodes: Sequence[str]) -> Path:
        for folder in (one for node in nodes for one in (LOCAL, LOCAL / node, LOCAL / node / name)):
            if folder not in self._local_folders:
                self._local_folders.add(folder)
                with contextlib.suppress(OSError):  # the run may have put something else at that path
                    self._layer.make_folder(folder)
        return LOCAL / THIS_NODE / name

    def remove_local_folder(self, name: str, nodes: Sequence[str]) -> None:
        for node in nodes:
            self._local_folders.discard(LOCAL / node / name)
            with contextlib.suppress(OSError):  # the job may have removed it
                self._layer.remove_all(LOCAL / node / name)

    def on_message(self, event: events.Message) -> None:
        if listener := self._listeners.get(event.tree):
            listener(event.data, partial(self._supervisor.post, event.channel, event.mailbox))

    def signal(self, handle: object, number: int, whole_tree: bool) -> None:
        self._supervisor.signal(str(handle), number, everyone=whole_tree)

    def kill(self, handle: object) -> None:
        self._on_exit.pop(str(handle), None)
        self._listeners.pop(str(handle), None)
        self._supervisor.kill(str(handle))

    def exited(self, tree: str, status: int) -> None:
        """The tree's first process has ended. A negative status is a signal."""
        log = self._logs.pop(tree, None)
        if on_exit := self._on_exit.pop(tree, None):
            if log and status:
                self.failed_log = tree.partition(" #")[0], log
            on_exit(Exit(max(status, 0), max(-status, 0)))

    def _spooled(self, launch: Launch) -> str:
        """Writes the job's script into the spool folder, as slurmd does, and returns its path."""
        path = SPOOL / f"job{launch.job.id:05}" / "slurm_script"
        with contextlib.suppress(FileExistsError):
            self._layer.make_folder(path.parent)
        self._layer.write(path, os.fsencode(launch.script or ""), mode=0o700)
        return str(path)

    def _output(self, output: Output) -> sv.File:
        """An output file to append to. Several processes may share it, so any truncation is done here."""
        if output.truncate and is_file(self._layer, output.path):
            self._layer.write(output.path)
        return sv.File(str(output.path), append=True)
