"""The data types of tapes, and helpers that the recorder and the player share.

A tape records one process tree of a job: how it was started, its file lookups and scheduler commands with
their answers, and its changes to files.
"""

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import Struct, field

from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor.layer import SPOOL, Layer
from chaos._runtime.supervisor.wire import Field, Reply, numbers
from chaos._schedulers.processes import Limits

Request, StepKind, LookFlag, Effect = map(numbers, ("TapeRequest", "StepKind", "LookFlag", "FileEffect"))
Use = Literal["look", "read", "change"]
_TAPE = numbers("RequestKind").TAPE
_STREAMS = ("stdin", "stdout", "stderr")
# "Accidents" are values that differ between two starts of the same job without changing its work: the values
# of these variables, the node's name, and random names.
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
    name: str  # the path within the run's folder, or empty for one outside it


class Pipe(NamedTuple):
    """A command's stream that a replay cannot reopen: anything but /dev/null or a file open for appending."""

    is_file: bool  # it is a regular file with an offset, and not a true pipe, socket or terminal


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
    """One piece of a command's output; or, if `code` is set, the command's exit."""

    command: int
    stdout: bytes = b""
    stderr: bytes = b""
    code: int | None = None


class End(NamedTuple):
    """The exit status of the tree's first process; or, with None, the end of its last process."""

    status: int | None


class Step(NamedTuple):
    """One entry of a tape. `position` orders the steps of all tapes of one run."""

    position: float
    time_ns: int
    action: Look | Deed | Call | Answer | End


class Start(NamedTuple):
    """Everything that a process tree is started with, in a form that can be compared between runs."""

    tree: str  # its name, which seeds its random bytes
    time_ns: int
    given: str  # its script, arguments, environment, folder and streams
    # The key for finding a tape of the same work: `given`, with a placeholder for each of `accidents`. The
    # words of the script and arguments are sorted, since a restarted tool may list a set in another order.
    work: str
    command: str  # the part of `work` that has the script and arguments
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
    command = repr(sorted(" ".join(line).split(), key=lambda word: pattern.sub("", word)))
    text = command + repr(setting)
    work, command = pattern.sub("\0", text), pattern.sub("\0", command)
    return Start(tree, time_ns, repr((line, setting)), work, command, tuple(pattern.findall(text)))


class Tape(Struct, eq=False):
    """The recording of one process tree."""

    start: Start
    steps: list[Step] = field(default_factory=list)
    logs: set[str] = field(default_factory=set)  # the paths of its standard output and error
    # By a path within the run's folder and a way of using it: the times of the first and the last such use.
    uses: dict[tuple[str, Use], tuple[int, int]] = field(default_factory=dict)
    is_spoilt: bool = False  # the tree did something that a replay cannot reproduce


class Startups:
    """An unlinked temporary file, in which the supervisor saves snapshots of a baseline's processes.

    Later runs restore them to skip start-ups, such as Python's imports: see the supervisor's startups.c.
    """

    def __init__(self) -> None:
        self.descriptor, path = tempfile.mkstemp()
        weakref.finalize(self, os.close, self.descriptor)
        os.unlink(path)

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size


class Tapes(Struct):
    """All that can be replayed in the runs of one baseline. Its start-ups are saved if `startups` is set."""

    startups: Startups | None = None
    by_work: dict[str, list[Tape]] = field(default_factory=dict)
    by_job: dict[str, list[Tape]] = field(default_factory=dict)  # by the name of the job script's tree
    commands: dict[str, str] = field(default_factory=dict)  # by tree, even if its tape is not kept
    # The paths outside the run's folder that it looked up without changing, and the folders that it listed
    # there. They are mostly installed software, and a run that changes one cannot use the tapes.
    software: frozenset[str] = frozenset()
    software_folders: frozenset[str] = frozenset()
    size: int = 0  # in bytes, roughly, without the start-ups

    def all(self) -> list[Tape]:
        return [tape for own in self.by_work.values() for tape in own]

    def of_its_job(self, tape: Tape) -> list[Tape]:
        """If this is the tape of a job's script, all the tapes of that job; otherwise none."""
        return self.by_job.get(tape.start.tree, [])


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
    """The three standard streams in the options of `Supervisor.spawn`.

    A stream that is borrowed from a command is replaced by that command's own, which `of_command` gives.
    """
    given = (options.get(name) for name in _STREAMS)
    return tuple(
        of_command(one.command)[number] if isinstance(one, sv.Borrow) else one
        for number, one in enumerate(given)
    )


def changed_outside(layer: Layer) -> set[str]:
    """The paths that the run has changed outside its folder, where events have an empty `name`."""
    changes = (event for event in layer.record() if event.op != "read" and not event.name)
    return {path for event in changes for path in (event.path, event.source)}
