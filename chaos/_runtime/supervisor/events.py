"""What the supervisor reports when it stops running the processes. Each event has the virtual time."""

from collections.abc import Sequence
from typing import Literal, cast

import msgspec

from chaos._runtime.supervisor.nodes import Flow, take_flow
from chaos._runtime.supervisor.wire import Reply, numbers
from chaos._schedulers.processes import OWN_LIMITS, Limits

FileOp = Literal["read", "write", "create", "rename", "open", "stat", "sync"]
# What a `Refused` event is about: a system call that cannot be kept on virtual time, an address outside the
# run, a refused command, a change that the private layer cannot hold, or an MPI rank that needs PMIx.
Refusal = Literal["call", "address", "command", "write", "rank"]
_Kind = numbers("EventKind")
# The names in the order of protocol.h's enums. OPS is not an operation, but the number of them.
FILE_OPS = cast(list[FileOp], [name.lower() for name in vars(numbers("FileOp")) if name != "OPS"])
_REFUSALS = cast(list[Refusal], [name.lower() for name in vars(numbers("Refusal"))])


class Reached(msgspec.Struct, frozen=True):
    """The clock has come to `until_ns`, and nothing more can run at this instant."""

    now: int


class Idle(msgspec.Struct, frozen=True):
    """Every thread is blocked without a deadline, or none is left. The clock has not moved on."""

    now: int


class OutOfBudget(msgspec.Struct, frozen=True):
    """`max_calls` or `max_real_s` has run out. The next `run` goes on as if nothing had happened."""

    now: int
    budget: Literal["calls", "real time"]


class Command(msgspec.Struct, frozen=True):
    """An intercepted command has started. It is "pending" until `Supervisor.reply`, or until it is killed."""

    now: int
    id: int
    tree: str
    name: str  # the entry of the supervisor's `commands` that matched; argv[0] can be anything
    argv: list[str]
    cwd: str
    env: dict[str, str]
    # What its standard input is. This is the path if it is a file of which nothing has been read yet.
    # Otherwise it is "-" for a file or pipe with data waiting, "|" for one without, and "" for a device or
    # anything that comes from outside the run.
    input_from: str = ""
    limits: Limits = OWN_LIMITS


class Input(msgspec.Struct, frozen=True):
    """All of a command's standard input, as `read_input` asked."""

    now: int
    id: int
    data: bytes


class CommandSignalled(msgspec.Struct, frozen=True):
    """A pending command has received a signal that it was told to `catch`, and is still alive."""

    now: int
    id: int
    signal: int


class CommandKilled(msgspec.Struct, frozen=True):
    """A command has died before its reply. Later calls with its id are ignored."""

    now: int
    id: int
    signal: int


class Message(msgspec.Struct, frozen=True):
    """What a process has sent to the simulator, in one or more writes. `Supervisor.post` answers.

    `channel` identifies the process, and `mailbox` the virtual descriptor that it wrote to: see
    chaos/_runtime/guest/channel.py.
    """

    now: int
    channel: int
    tree: str
    mailbox: int
    data: bytes


class ChannelClosed(msgspec.Struct, frozen=True):
    """The process that had this channel has ended, or has started another program."""

    now: int
    channel: int


class Exited(msgspec.Struct, frozen=True):
    """A tree's first process has ended. `status` is its exit code, or -N for signal N."""

    now: int
    tree: str
    status: int


class Emptied(msgspec.Struct, frozen=True):
    """A tree's last process has ended. This follows its `Exited`, and frees its name."""

    now: int
    tree: str


class FileOperation(msgspec.Struct, frozen=True):
    """A thread is about to operate on a file, and waits for `Supervisor.proceed`, `fail` or `shorten`.

    To delay the call, answer late; to hang it, never answer. Only a fatal signal ends the wait, as on NFS.
    A call that copies between files is reported as a read and then a write.
    """

    now: int
    id: int
    tree: str
    node: str
    op: FileOp
    path: str  # relative to `Files.folder`; for a rename, the new name
    offset: int
    size: int


class Listening(msgspec.Struct, frozen=True):
    """A program on a service's node has begun to take connections or datagrams."""

    now: int
    node: str
    port: int


class FlowOpened(msgspec.Struct, frozen=True):
    """A program opens a connection, or sends a first datagram to a peer. It waits for `Nodes.start`."""

    now: int
    flow: Flow


class Written(msgspec.Struct, frozen=True):
    """What a program has written to an intercepted connection. Empty data means the end of the stream."""

    now: int
    flow: int  # the `Flow.id`
    side: int  # who wrote: 0 is the client, and 1 the server
    data: bytes


class Refused(msgspec.Struct, frozen=True):
    """A harness error: something that the run may not do. The call has failed, so the run can go on."""

    now: int
    tree: str
    kind: Refusal
    what: str  # such as "ptrace", "192.0.2.1:443" or "ssh"
    program: str  # the command line of the process


Event = (
    Reached
    | Idle
    | OutOfBudget
    | Command
    | Input
    | CommandSignalled
    | CommandKilled
    | Message
    | ChannelClosed
    | Exited
    | Emptied
    | FileOperation
    | Listening
    | FlowOpened
    | Written
    | Refused
)


def decode(kind: int, now: int, reply: Reply, trees: Sequence[tuple[str, str]]) -> Event:
    """Reads the fields of an event. `trees` has the name and node of each, by id."""
    match kind:
        case _Kind.REACHED:
            return Reached(now)
        case _Kind.IDLE:
            return Idle(now)
        case _Kind.OUT_OF_BUDGET:
            return OutOfBudget(now, "real time" if reply.number() else "calls")
        case _Kind.COMMAND:
            command, tree, name = reply.number(), trees[reply.number()][0], reply.text()
            argv, cwd = reply.words(), reply.text()
            env = {key: value for key, _, value in (entry.partition("=") for entry in reply.words())}
            input_from, umask, soft = reply.text(), reply.number(), []
            while reply:
                soft.append((reply.number(), reply.number()))
            return Command(now, command, tree, name, argv, cwd, env, input_from, Limits(umask, tuple(soft)))
        case _Kind.INPUT:
            return Input(now, reply.number(), reply.data())
        case _Kind.COMMAND_KILLED:
            return CommandKilled(now, reply.number(), reply.number())
        case _Kind.MESSAGE:
            return Message(now, reply.number(), trees[reply.number()][0], reply.number(), reply.data())
        case _Kind.CHANNEL_CLOSED:
            return ChannelClosed(now, reply.number())
        case _Kind.EXITED:
            return Exited(now, trees[reply.number()][0], reply.number())
        case _Kind.EMPTIED:
            return Emptied(now, trees[reply.number()][0])
        case _Kind.FILE:
            operation, (tree, node) = reply.number(), trees[reply.number()]
            op, path = FILE_OPS[reply.number()], reply.text()
            offset, size = reply.number(), reply.number()
            return FileOperation(now, operation, tree, node, op, path, offset, size)
        case _Kind.COMMAND_SIGNALLED:
            return CommandSignalled(now, reply.number(), reply.number())
        case _Kind.LISTENING:
            return Listening(now, reply.text(), reply.number())
        case _Kind.FLOW:
            return FlowOpened(now, take_flow(reply))
        case _Kind.WRITTEN:
            return Written(now, reply.number(), reply.number(), reply.data())
        case _:
            tree, why = trees[reply.number()][0], reply.number()
            what, program = reply.text(), " ".join(reply.words())
            return Refused(now, tree, _REFUSALS[why], what, program)
