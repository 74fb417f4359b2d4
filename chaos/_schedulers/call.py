"""The input (`Call`) and output (`Reply`) of a simulated command, and how faults damage the output."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from chaos._errors import HarnessError, unknown
from chaos._schedulers.jobs import Job
from chaos._schedulers.processes import OWN_LIMITS, Limits, on_node
from chaos._schedulers.queue import Queue

_LARGEST_FILE_BYTES = 4 * 2**20
WIDEST = 10_000  # the most characters to which a column is padded


class Failed(Exception):
    """The command exits with an error, as the real one would."""

    def __init__(self, message: str, code: int = 1, *, output: str = "", after_ns: int = 0) -> None:
        super().__init__(message)
        self.reply = Reply([output] if output else (), code, message and message + "\n")
        self.after_ns = after_ns  # how long it retries before it fails


class NotSimulated(HarnessError):
    """The real command might do this and ours does not, so any answer would be a guess."""


class Cell(NamedTuple):
    """One value in a command's output, kept apart from the text around it so that a fault can aim at it."""

    name: str
    text: str
    width: int = 0  # padded on the left if positive, on the right if negative
    cut: str | None = None  # what marks a text that was cut to the width; None: never cut

    def __str__(self) -> str:
        text, width = self.text, min(abs(self.width), WIDEST)
        if self.cut is not None and 0 < width < len(text):
            text = text[: width - len(self.cut)] + self.cut
        return text.rjust(width) if self.width > 0 else text.ljust(width)


class About(NamedTuple):
    """An invisible marker in a command's output: the parts after it describe these jobs."""

    jobs: Sequence[Job] = ()

    def __str__(self) -> str:
        return ""


Part = str | Cell | About
# A predicate that selects the jobs whose part of the output a fault damages.
Choice = Callable[[Job], bool]


class Rest:
    """The rest of a command that keeps running after its first `Reply`, as `sbatch --wait` and `srun` do.

    A subclass prints with `warn` and exits with `end`. The command's runner gets those through `listen`, and
    calls `signal` and `kill` to report what happens to the command's process.
    """

    def __init__(self) -> None:
        self._unheard: list[tuple[Reply, bool]] = []  # replies that were made before `listen` was called
        self._hear: Callable[[Reply, bool], object] = lambda *said: self._unheard.append(said)
        self.is_over = False

    def listen(self, hear: "Callable[[Reply, bool], object]") -> None:
        """Calls `hear` with each further reply of the command, and whether that reply is the last."""
        self._hear = hear
        for said in self._unheard:
            hear(*said)

    def warn(self, line: str) -> None:
        if not self.is_over:
            self._hear(Reply(error=line + "\n"), False)

    def end(self, code: int) -> None:
        if not self.is_over:
            self.is_over = True
            self._hear(Reply(code=code), True)

    def signal(self, number: int) -> None:
        """The command's own process has got a signal."""
        self.kill()
        self.end(128 + number)

    def kill(self) -> None:
        """The command's own process has died."""


class Reply(Struct, frozen=True):
    """What a command prints, and its exit code."""

    parts: Sequence[Part] = ()
    code: int = 0
    error: str = ""
    rest: Rest | None = None  # set if the command has not yet exited

    @property
    def text(self) -> str:
        return "".join(map(str, self.parts))

    def truncated(self, share: float) -> "Reply":
        text = self.text
        return replace(self, parts=[text[: int(len(text) * share)]])

    def corrupted(self, name: str | None, value: str, chosen: Choice | None = None) -> "Reply":
        """A copy in which one field of each line is replaced by `value`.

        `name` is the field's name, or its number from 1. Without one, the state field is replaced, or the
        last field if there is no state. With `chosen`, only the lines about the chosen jobs change.
        """
        names = [part.name.lower() for part in self.parts if isinstance(part, Cell)]
        if not names:
            return self if chosen else replace(self, parts=[_corrupt_text(self.text, name, value)])
        aim = _aim(list(dict.fromkeys(names)), name)
        return replace(
            self,
            parts=[
                part._replace(text=value)
                if is_hit and isinstance(part, Cell) and part.name.lower() == aim
                else part
                for part, is_hit in self._marked(chosen)
            ],
        )

    def with_jobs_from(self, other: "Reply", chosen: Choice) -> "Reply":
        """A copy in which the output about the chosen jobs is replaced by what `other` says of them.

        If `other` does not mention those jobs, they disappear from the output.
        """
        parts: list[Part] = []
        theirs = [part for part, is_hit in other._marked(chosen) if is_hit]
        for part, is_hit in self._marked(chosen):
            parts += theirs if is_hit else [part]
            theirs = [] if is_hit else theirs
        return replace(self, parts=parts + theirs)

    def _marked(self, chosen: Choice | None) -> Iterator[tuple[Part, bool]]:
        """Each part, and whether it is about a chosen job. With no choice, all are."""
        is_hit = chosen is None
        for part in self.parts:
            if chosen and isinstance(part, About):
                is_hit = any(map(chosen, part.jobs))
            yield part, is_hit


def _aim(names: list[str], name: str | None) -> str | None:
    """The name of the field to corrupt, among the output's field `names`. See `Reply.corrupted`."""
    if name is None:
        return next((state for state in ("jobstate", "jobstatus", "state") if state in names), names[-1])
    if number := whole_number(name):
        return names[number - 1] if number <= len(names) else None
    return name.lower()


def _corrupt_text(text: str, name: str | None, value: str) -> str:
    """Corrupts output that has no named fields, by taking each word as a field."""
    # Words count from 1, and 0 picks the last. A name that is no number gives a place that no line reaches.
    number = 0 if name is None else whole_number(name) or len(text)

    def corrupt(line: re.Match[str]) -> str:
        words = list(re.finditer(r"\S+", line[0]))
        if not words or number > len(words):
            return line[0]
        return line[0][: words[number - 1].start()] + value + line[0][words[number - 1].end() :]

    return re.sub(".+", corrupt, text)


class Call(Struct, frozen=True):
    """One invocation of a command."""

    name: str
    args: Sequence[str]
    queue: Queue
    cwd: Path
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    # Options that are not simulated, but that `system.allow` tells this command to accept and ignore. Each
    # ends in "=" if it takes a value.
    ignored: Sequence[str] = ()
    path: str = ""  # the command as the program spelt it
    caller: object = None  # an opaque handle of the calling process, passed on as `Launch.caller`
    node: str = "login"  # on which it runs
    limits: Limits = OWN_LIMITS
    # The command's standard input, if it has not been read into `stdin`: a file's path, "-" for a stream that
    # has data waiting, or "|" for a stream that has none yet.
    input_from: str = ""
    provided: Sequence[str] = ()  # the names of simulated commands, which can be run without being on PATH
    # For each daemon that is down, the fault's message or "".
    outages: Mapping[str, str] = field(default_factory=dict)

    def read(self, name: str) -> str | None:
        """The text of a script or submit file, or None if it cannot be read."""
        status = self.queue.files.status(on_node(self.cwd / name, self.node))
        if status is None or not status.is_file or status.size > _LARGEST_FILE_BYTES:
            return None
        try:
            return status.backing.read_bytes().decode("utf-8", "replace")
        except OSError:
            return None

    def not_simulated(self, what: str, name: str, known: Iterable[str] = ()) -> NotSimulated:
        choices = list(known)
        hint = f" ({unknown(what, name, choices).partition('; ')[2]})" if choices else ""
        return NotSimulated(f"{self.name}: the {what} {name!r} is not simulated{hint}")


class Command(NamedTuple):
    """A simulated command. `reads_stdin` and `needs` are functions of a call's arguments."""

    run: Callable[[Call], Reply]
    outage: str  # what it prints when a fault fails it and gives no message
    is_query: bool = False  # it only reads the queue, so a `stale` fault may repeat an earlier answer
    reads_stdin: Callable[[Sequence[str]], bool] = lambda args: False
    needs: Callable[[Sequence[str]], Sequence[str]] = lambda args: ()  # the sites of the daemons that it asks
    timeout: str = ""  # what it prints when a daemon has acted, and its answer never came


Finish = Callable[[Reply], None]
Cancel = Callable[[], None]


class BackgroundCommand(NamedTuple):
    """A command that answers in its own time: a user's function, or a real program.

    `start` begins one attempt, and returns a function that cancels it. Unless it is cancelled, the attempt
    later calls `Finish` with its reply.
    """

    start: Callable[[Call, Finish], Cancel]


def lines(rows: Iterable[Iterable[Part]], between: str = "", end: str = "\n") -> list[Part]:
    """Joins each row's parts with `between`, and ends the row with `end`.

    A row may begin with an `About` marker. That prints nothing, so no separator follows it.
    """
    parts: list[Part] = []
    for row in rows:
        is_first = True
        for part in row:
            parts += (part,) if is_first else (between, part)
            is_first = is_first and isinstance(part, About)
        parts.append(end)
    return parts


def whole_number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None
