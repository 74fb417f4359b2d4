"""The interface through which a scheduler starts the real processes of its jobs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from chaos._schedulers.jobs import Exit as Exit
from chaos._schedulers.jobs import Job

DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"  # the PATH of a job that does not inherit its submitter's
# A virtual file descriptor, open in every process, over which MPI ranks talk to srun at start-up (see
# slurm/pmi.py). `Launch.listener` gets the bytes written to it, and a function for replying. The number is
# far above that of any real descriptor.
PMI_FD = 2**30 + 3
# Node-local storage is the folder LOCAL/NODE_NAME. In a process, LOCAL/THIS_NODE is an alias for the folder
# of the node on which the process runs.
LOCAL, THIS_NODE = Path("/tmp/chaos-sim-run/local"), ".this-node"


def on_node(path: Path, node: str) -> Path:
    """Rewrites a path in node-local storage so that it names `node`'s folder. Other paths are unchanged.

    The scheduler runs on no node, so it cannot use the alias THIS_NODE.
    """
    return LOCAL.joinpath(node, *path.parts[len(LOCAL.parts) + 1 :]) if LOCAL in path.parents else path


class Output(NamedTuple):
    """A file for a process to write to. It is made if it is missing, and always opened to append."""

    path: Path
    truncate: bool = True


class Limits(NamedTuple):
    """The umask and resource limits that a child process inherits."""

    umask: int = -1  # -1: the simulator's own
    soft: tuple[tuple[int, int], ...] = ()  # pairs of an RLIMIT_* number and its soft limit


OWN_LIMITS = Limits()


class Launch(Struct, frozen=True):
    """A process to start for a job: its batch script, one task of a step, or the command of `salloc`.

    A stream that is None is the caller's own, or /dev/null if there is no caller.
    """

    job: Job
    node: str | None  # None: where the caller runs
    argv: Sequence[str]  # with a script, only its arguments; else the first word is sought on env's PATH
    env: Mapping[str, str]
    cwd: Path
    script: str | None = None  # text to spool to a file and run by its #! line; bytes as in os.fsdecode
    stdin: Path | None = None
    stdout: Output | None = None
    stderr: Output | None = None
    limits: Limits = OWN_LIMITS
    listener: Callable[[bytes, Callable[[bytes], None]], None] | None = None  # see PMI_FD
    caller: object = None  # `Call.caller` of the command that asked for it


class Processes(Protocol):
    """Starts and ends process trees. None of these methods calls `on_exit` before it returns."""

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> object:
        """Starts a process and returns a handle. Its descendants live on until `kill`.

        `on_exit` is called once, when the first process ends, even if it never began.
        """

    def make_output(self, path: Path, node: str) -> None:
        """Makes the file and its folders, where they are missing, as that node would. Raises OSError."""

    def make_local_folder(self, name: str, nodes: Sequence[str]) -> Path:
        """Makes a folder on each of the nodes. Returns the one path under which each finds its own."""

    def remove_local_folder(self, name: str, nodes: Sequence[str]) -> None:
        """Removes that folder from each of the nodes, with all that it holds."""

    def signal(self, handle: object, number: int, whole_tree: bool) -> None:
        """Signals the first process, or with `whole_tree` its descendants too. Ended ones are ignored."""

    def kill(self, handle: object) -> None:
        """Ends all that is left of the tree at once and forgets the handle. `on_exit` is not called."""
