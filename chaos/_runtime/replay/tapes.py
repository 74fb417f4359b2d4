"""Tapes: the inputs of one process tree of a job, and what it did."""

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor.layer import SPOOL, Layer
from chaos._runtime.supervisor.wire import Field, Reply, numbers
from chaos._schedulers.processes import Limits

Request, StepKind, LookFlag, Effect = map(numbers, ("TapeRequest", "StepKind", "LookFlag", "FileEffect"))
_TAPE = numbers("RequestKind").TAPE
_STREAMS = ("stdin", "stdout", "stderr")
# "Accidents" are values that differ between two starts of the same work, such as those of these variables.
_ACCIDENTS = ("SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_JOB_START_TIME", "SLURM_JOB_END_TIME")
# The random parts of names from Python's tempfile and from mktemp, and UUIDs.
_RANDOM_NAMES = r"(?<=\btmp)\w{8}\b|(?<=\btmp\.)\w{8,10}\b|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"


class Look(NamedTuple):
    """A lookup of a path, and two hashes of its answer. The `rough` hash leaves out dates."""

    kind: int
    path: str
    exact: int
    rough: int
    is_incidental: bool  # its answer is unlikely to matter
    is_as_at_start: bool  # it would have had that answer when the tree started


class Deed(NamedTuple):
    """An action on a file, in the form that the supervisor's `replay_step` takes."""

    kind: int
    numbers: tuple[int, int, int]
    path: str
    source: str
    data: bytes


class Pipe(NamedTuple):
    """A stream of a command that is neither /dev/null nor a file that is appended to."""

    is_file: bool


Streams = tuple[sv.File | Pipe | None, ...]


class Call(Struct, frozen=True):
    """An intercepted command. `input` has its standard input, once the scheduler has read it."""

    id: int
    name: str
    argv: list[str]
    cwd: str
    env: dict[str, str]
    streams: Streams
    input_from: str
    limits: Limits
    input: list[bytes] = field(default_factory=list)


class Answer(NamedTuple):
    """What a command prints; or, with a `code`, how it exits."""

    command: int
    stdout: bytes = b""
    stderr: bytes = b""
    code: int | None = None


class End(NamedTuple):
    """The first process exits with this status. A status of None means that the last process has ended."""

    status: int | None


class Step(NamedTuple):
    """One entry of a tape. `position` orders the steps of all tapes of one run."""

    position: float
    time_ns: int
    action: Look | Deed | Call | Answer | End


class Start(NamedTuple):
    """All that a tree is started with."""

    tree: str  # its name, which seeds its random bytes
    time_ns: int
    given: str  # its script, arguments, environment, folder and streams
    # The same, with a placeholder for each of `accidents`, and the words of its command sorted: a tool that
    # has been started again lists the members of a set in another order.
    work: str
    accidents: tuple[str, ...]  # the ids, nodes, times and random names in `work`


def start_of(
    layer: Layer, tree: str, time_ns: int, argv: Sequence[str], streams: Streams, options: Mapping[str, Any]
) -> Start:
    """The `Start` of a tree. `options` are those of `Supervisor.spawn`."""
    env, script = options["env"], layer.locate(Path(argv[0])) if argv[0].startswith(str(SPOOL)) else None
    rest = {name: value for name, value in options.items() if name not in ("env", "first_pid", *_STREAMS)}
    line, setting = (
        [os.fsdecode(script.read_bytes()) if script else "", *argv],
        (sorted(env.items()), streams, rest),
    )
    # An id must not be part of a longer number, though zeros may pad it.
    own = [rf"(?<![1-9]){env[name]}(?!\d)" for name in _ACCIDENTS if env.get(name, "").isdecimal()]
    pattern = re.compile("|".join([_RANDOM_NAMES, rf"\b{re.escape(options['node'])}\b", *own]))
    text = repr((sorted(" ".join(line).split(), key=lambda word: pattern.sub("", word)), setting))
    return Start(tree, time_ns, repr((line, setting)), pattern.sub("\0", text), tuple(pattern.findall(text)))


class Tape(Struct, eq=False):
    """The recording of one process tree. Its sets of names hold paths within the run's folder."""

    start: Start
    steps: list[Step] = field(default_factory=list)
    logs: set[str] = field(default_factory=set)  # the paths of its standard output and error
    names_seen: set[str] = field(default_factory=set)
    names_read: set[str] = field(default_factory=set)
    names_written: set[str] = field(default_factory=set)
    is_spoilt: bool = False


class Startups:
    """A nameless file for the supervisor's images of a baseline's processes, each after its start-up."""

    def __init__(self) -> None:
        self.descriptor, path = tempfile.mkstemp()
        weakref.finalize(self, os.close, self.descriptor)
        os.unlink(path)

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size


class Tapes(Struct):
    """The tapes of one baseline. It records start-ups only if it is given a place for them."""

    startups: Startups | None = None
    by_work: dict[str, list[Tape]] = field(default_factory=dict)
    by_job: dict[str, list[Tape]] = field(default_factory=dict)  # by the name of the job script's tree
    # The paths outside its folder that the baseline looked up without changing, and the folders that it
    # listed there.
    software: frozenset[str] = frozenset()
    software_folders: frozenset[str] = frozenset()
    size: int = 0  # in bytes, roughly


def ask(send: Callable[..., tuple[int, Reply]], request: int, *fields: Field) -> tuple[int, int, Reply]:
    """Sends a tape request.

    Returns the position of the latest step on any tape, the virtual time of the latest system call by a real
    process, and the rest of the reply.
    """
    position, reply = send(_TAPE, request, *fields)
    return position, reply.number(), reply


def streams_of(send: Callable[..., tuple[int, Reply]], command: int) -> Streams:
    """The standard streams of a pending command that a real process has started."""
    reply, streams = ask(send, Request.STREAMS, command)[2], list[sv.File | Pipe | None]()
    while reply:
        is_file, appends, path = reply.number(), reply.number(), reply.text()
        streams.append(
            sv.File(path, True)
            if is_file and appends
            else None
            if path == "/dev/null"
            else Pipe(bool(is_file))
        )
    return tuple(streams)


def own_streams(options: Mapping[str, Any], of_command: Callable[[int], Streams]) -> Streams:
    """The streams in the options of `Supervisor.spawn`, with what each borrowed one really is."""
    given = (options.get(name) for name in _STREAMS)
    return tuple(
        of_command(one.command)[number] if isinstance(one, sv.Borrow) else one
        for number, one in enumerate(given)
    )


def changed_outside(layer: Layer) -> set[str]:
    """The paths outside the run's folder that it has changed."""
    changes = (event for event in layer.record() if event.op != "read" and not event.name)
    return {path for event in changes for path in (event.path, event.source)}
