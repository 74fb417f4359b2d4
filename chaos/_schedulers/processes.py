"""The interface through which a scheduler starts the real processes of its jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from chaos._schedulers.jobs import Exit as Exit
from chaos._schedulers.jobs import Job


class Output(NamedTuple):
    """A file for a process to write to. It is made if it is missing, and always opened to append."""

    path: Path
    truncate: bool = True


@dataclass(frozen=True)
class Launch:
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
    caller: object = None  # `Call.caller` of the command that asked for it


class Processes(Protocol):
    """Starts and ends process trees. None of these methods calls `on_exit` before it returns."""

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> object:
        """Returns a handle. `on_exit` is called once, when the first process ends, even if it never began.

        Its descendants live on until `kill`.
        """

    def make_output(self, path: Path, node: str) -> None:
        """Makes the file and its folders, where they are missing, as that node would. Raises OSError."""

    def signal(self, handle: object, number: int, whole_tree: bool) -> None:
        """Signals the first process, or all that are left of its tree. It is no error if none is."""

    def kill(self, handle: object) -> None:
        """Ends all that is left of the tree at once and forgets the handle. `on_exit` is not called."""
