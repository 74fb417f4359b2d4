"""The interface through which a scheduler starts the real processes of its jobs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from chaos._schedulers.jobs import Exit as Exit
from chaos._schedulers.jobs import Job

# A virtual descriptor that every process has, for MPI's start-up. A `listener` gets what is written to it,
# and a way to answer.
PMI_FD = 2**30 + 3
# Each node has a folder under LOCAL, which its own processes also find under the name THIS_NODE.
LOCAL, THIS_NODE = Path("/tmp/chaos-sim-run/local"), ".this-node"


def on_node(path: Path, node: str) -> Path:
    """Resolves THIS_NODE in the path as that node's processes would. The scheduler itself is on no node."""
    return LOCAL.joinpath(node, *path.parts[len(LOCAL.parts) + 1 :]) if LOCAL in path.parents else path


class Output(NamedTuple):
    """A file for a process to write to. It is made if it is missing, and always opened to append."""

    path: Path
    truncate: bool = True


class Limits(NamedTuple):
    """What a process passes on to those that it starts, besides its environment."""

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
        """Signals the first process, or all that are left of its tree. It is no error if none is."""

    def kill(self, handle: object) -> None:
        """Ends all that is left of the tree at once and forgets the handle. `on_exit` is not called."""
