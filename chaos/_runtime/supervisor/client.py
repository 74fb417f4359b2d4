"""Runs trees of real processes on virtual time, through the supervisor in `_core/supervisor/`.

Times are nanoseconds of virtual time since the start of the run. The processes move only during
`Supervisor.run`: every other method changes what the next `run` will find. docs/supervisor.md has the
design, and its limits.
"""

import contextlib
import functools
import hashlib
import ipaddress
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Final, Self

import msgspec

from chaos._runtime.supervisor.events import FILE_OPS, Command, Emptied, Event, FileOp, decode
from chaos._runtime.supervisor.layer import OWN_FOLDER, Layer
from chaos._runtime.supervisor.nodes import Nodes
from chaos._runtime.supervisor.wire import NEVER, NUMBER, PROGRAMS, Field, Reply, encode, numbers, signed
from chaos._schedulers.processes import OWN_LIMITS, Limits

# The only environment variables that the supervisor inherits. _core/supervisor/run/digest.c explains this
# one.
_SETTINGS = ["CHAOS_SIM_CALL_LOG"]
_DAY_NS = 86_400 * 10**9
# To tools such as make, files that exist before a run must look older than the run's virtual start. So their
# dates are shifted back until this date, 1 January 2045, falls a day before that start. A shift that depended
# on today's date would give another digest tomorrow. See _core/supervisor/fs/dates.c.
_LAST_REAL_DATE_NS = 2_366_841_600 * 10**9
_Request, _Stream, _Answer = numbers("RequestKind"), numbers("StreamKind"), numbers("AnswerKind")


class SupervisorError(Exception):
    """The supervisor could not start, or died. This is always a harness error."""


@functools.cache
def why_unavailable() -> str | None:
    """Why no process tree can be supervised on this machine, or None if one can."""
    if sys.platform != "linux":
        return f"it needs Linux, and this is {sys.platform}"
    if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
        return f"it needs x86-64 or 64-bit Arm, and this is {machine}"
    if not os.access(PROGRAMS / "chaos-supervisor", os.X_OK):
        return "its supervisor was not compiled when chaos-sim was installed (pip install -v shows why)"
    try:
        with Supervisor(seed=0, epoch_ns=0, commands=["probe"], namespaces=False) as supervisor:
            supervisor.spawn("probe", ["/probe"], env={}, cwd="/")
            if not isinstance(supervisor.run(None), Command):
                return f"programs in {PROGRAMS} cannot be run"
    except SupervisorError as error:
        return str(error)
    return None


class Host(msgspec.Struct, frozen=True):
    """The optional features that this machine allows the supervisor."""

    namespaces: bool  # process ids are the same in every run
    fixed_addresses: bool  # addresses in a program's memory are the same in every run
    fast_descriptors: bool  # Linux has pidfd_getfd; without it, a call on a socket needs an extra ptrace stop


@functools.cache
def this_host() -> Host:
    """This machine's features. It starts a supervisor to find them, so ask `why_unavailable` first."""
    with Supervisor(seed=0, epoch_ns=0) as supervisor:
        return supervisor.host


class File(msgspec.Struct, frozen=True):
    """A stream that is a file, relative to the tree's working directory. Output truncates it unless `append`.

    If standard output and error are equal, they share one descriptor, as with `2>&1`.
    """

    path: str
    append: bool = False


class Inherit(msgspec.Struct, frozen=True):
    """The simulator's own stdin, stdout or stderr. Input from it is waited for in real time."""


class Borrow(msgspec.Struct, frozen=True):
    """The stdin, stdout or stderr of the pending `Command` with that id, as `srun` gives its tasks."""

    command: int


# The name of a tree that works for the simulator. Its use of files counts as the simulator's own.
OWN_TREE: Final = "chaos-sim"
Stream = File | Inherit | Borrow | None  # None is /dev/null


class Files(msgspec.Struct, frozen=True):
    """Which files the run sees and may change. By default it changes the real ones."""

    folder: Path = Path("/")  # where the run starts; `ask` and `log` apply only to the files below it
    writable: Sequence[Path] = (Path("/"),)  # changes anywhere else go to the private layer
    visible: Sequence[str] | None = None  # the relative paths in the folder that the run sees; None: all
    keeps_dates: bool = False  # real files show their true dates, which suits a clock that starts now
    ask: frozenset[FileOp] = frozenset()  # these become `FileOperation` events, which need an answer
    ask_during: tuple[int, int] = (0, NEVER)  # but only from the first of these times to the second
    log: bool = False  # stop at every read in the folder, so that `Layer.record` has its size
    tapes: bool = False  # what trees do may be recorded, for `chaos/_runtime/replay/` to play back
    # The descriptor of a file of process snapshots, with which programs skip start-up work such as imports,
    # or -1. They are saved if the file is empty, and otherwise restored. See
    # _core/supervisor/dispatch/startups.c.
    startups: int = -1
    keeps_unsynced: bool = False  # track changes not yet synced to disk, so that a power loss can undo them
    always_synced: Sequence[str] = ()  # patterns of files in the folder that no loss of power harms

    def fields(self, epoch_ns: int) -> list[Field]:
        """These settings as fields of the CONFIGURE request: see _core/supervisor/run/requests.c."""
        # A real file whose date is still after this, once shifted back, is given a date between this and the
        # run's start.
        latest_ns = epoch_ns - (1_000_000 if self.keeps_dates else _DAY_NS)
        return [
            *(os.path.realpath(tempfile.gettempdir()), str(OWN_FOLDER), os.path.realpath(self.folder)),
            sorted({os.path.realpath(path) for path in self.writable}),
            *(self.visible is None, self.visible or []),
            *(0 if self.keeps_dates else max(_LAST_REAL_DATE_NS - latest_ns, 0), latest_ns),
            *(sum(1 << FILE_OPS.index(op) for op in self.ask), *self.ask_during, self.log, self.tapes),
            *(self.startups, self.keeps_unsynced),
            list(self.always_synced),
        ]


class Wait(msgspec.Struct, frozen=True):
    """A live process, and what it waits for."""

    tree: str
    pid: int
    argv: list[str]
    waits_for: str  # such as "a child process to end"; the waits of several threads are joined by "; "
    until: int | None  # the earliest timeout of those waits, in virtual ns
    command: int | None  # the id of its `Command` event, if the process is a pending command
    cpu_s: float  # the real processor time that it has used
    has_children: bool
    awake_since: int  # when one of its threads last woke from a wait during which virtual time passed


class Stats(msgspec.Struct, frozen=True):
    """Counts of the whole run so far."""

    digest: str  # a hash of the intercepted system calls: which thread made which, and when
    calls: int  # the system calls that were intercepted
    jumps: int  # how often the clock has moved
    # How often real time decided something, as when a thread that makes no calls is pre-empted. A run with
    # none is reproducible.
    interventions: int
    cpu_s: float  # the processor time of the supervisor itself
    namespaces: bool
    # Addresses that failed without a `Refused` event: closed local ports, name servers.
    unreachable: list[str]


def _resolve(network: Iterable[str]) -> tuple[list[str], list[str]]:
    """Resolves the entries of `network` before the run.

    Returns the allowed addresses in numeric form, as the supervisor's addresses.c compares them, and lines
    for the run's /etc/hosts. "*" and Unix sockets ("/path" or "@name") stay as they are.
    """
    allowed, lines = [], []
    for entry in network:
        if entry == "*" or entry.startswith(("/", "@")):
            allowed.append(entry)
            continue
        host, colon, port = entry.rpartition(":")
        if not (colon and port.isdigit() and (":" not in host or host.endswith("]"))):
            host, port = entry, ""
        host = host.strip("[]")
        try:
            addresses = [ipaddress.ip_address(host)]
        except ValueError:
            try:
                found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                raise SupervisorError(f"network: cannot look up {host!r}: {error}") from None
            addresses = [ipaddress.ip_address(info[4][0]) for info in found]
            lines += [f"{address} {host}\n" for address in addresses]
        for address in addresses:
            numeric = f"[{address}]" if address.version == 6 else str(address)
            allowed.append(f"{numeric}:{int(port)}" if port else numeric)
    return allowed, lines


class Supervisor:
    """One run. All its processes die when it is closed, or when this process dies.

    An exec of any path whose base name matches one of `commands` becomes a `Command` event, whether or not
    the file exists; to a shell, those commands seem to be in /usr/bin. Those in `refused` never run, and
    cannot be found.
    `network` lists the outside addresses that may be reached: "host", "host:port", a socket's path or
    "*". With `asks_about_flows`, each new connection is a `FlowOpened` event.

    Threads run one at a time. One that uses `cpu_slice_s` of CPU time without a system call is pre-empted,
    which counts in `Stats.interventions`. With `readings_take_time`, each reading of the clock advances the
    process's own view of it by a microsecond, and at its next system call the process waits for virtual time
    to catch up.

    `epoch_ns` is the wall clock at virtual time 0. Real files seem older than that, and whatever the run
    writes gets the virtual time. Random bytes follow from the seed, unless `real_random`.
    """

    def __init__(
        self,
        *,
        seed: int,
        epoch_ns: int,
        commands: Iterable[str] = (),
        refused: Iterable[str] = (),
        network: Iterable[str] = (),
        asks_about_flows: bool = False,
        records_traffic: bool = False,
        namespaces: bool = True,
        files: Files = Files(),  # noqa: B008 - it is frozen
        real_random: bool = False,
        cpu_slice_s: float = 3.0,
        readings_take_time: bool = False,
    ) -> None:
        self.now, self.files = 0, files
        self.layer = Layer(self._ask, lambda tree: "" if (name := self._trees[tree][0]) == OWN_TREE else name)
        self._trees: list[tuple[str, str]] = []  # the name and node of each, by id
        self._live: dict[str, int] = {}  # by name: the id of each tree that still has a process
        self._starts: Counter[str] = Counter()  # by name: how many trees have been started under it
        self.nodes = Nodes(self._send, self._ask)
        self._stats = Stats("", 0, 0, 0, 0.0, False, [])
        self._awaits_reply = self._closed = False
        allowed, host_lines = _resolve(network)
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        self._replies = self._socket.makefile("rb")
        with theirs:
            theirs.setblocking(True)
            try:
                env = {name: os.path.abspath(os.environ[name]) for name in _SETTINGS if name in os.environ}
                line = [str(PROGRAMS / "chaos-supervisor"), str(theirs.fileno())]
                passed = [fd for fd in (theirs.fileno(), files.startups) if fd >= 0]
                self._process = subprocess.Popen(line, pass_fds=passed, cwd="/", env=env)
            except OSError as error:
                self._replies.close()
                self._socket.close()
                raise SupervisorError(f"cannot start the supervisor: {error}") from None
        try:
            _, reply = self._ask(
                _Request.CONFIGURE,
                *(signed(seed), epoch_ns, round(cpu_slice_s * 1e9), readings_take_time),
                *(namespaces, real_random),
                *(str(PROGRAMS / "chaos-command"), list(commands), list(refused), allowed),
                *files.fields(epoch_ns),
                *(asks_about_flows, records_traffic),
            )
            self.host = Host(bool(reply.number()), bool(reply.number()), bool(reply.number()))
            with contextlib.suppress(OSError):
                host_lines.append(Path("/etc/hosts").read_text(errors="replace") + "\n")
            self._send(_Request.HOSTS, "".join(host_lines).encode())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.closing(self):
            if error[0] is None:
                self._finish()

    def _finish(self) -> None:
        """For subclasses: called before closing, if the run has raised nothing."""

    def spawn(
        self,
        tree: str,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str,
        stdin: Stream = None,
        stdout: Stream = None,
        stderr: Stream = None,
        node: str = "login",
        foreground: bool = False,
        limits: Limits = OWN_LIMITS,
        first_pid: int = 0,
    ) -> None:
        """Starts a tree, whose processes are told that their host's name is `node`.

        argv[0] is looked up in the PATH of `env`. A program that cannot be run exits with 127 or 126,
        as in a shell. If `cwd` or a stream cannot be opened, this raises OSError. Random bytes are
        keyed by the seed and the tree's name. With a `first_pid`, its processes take the unused ids from
        that one on, where the machine allows it.

        A `foreground` tree stays in this process's group and session, so it has the terminal. Ctrl-C
        then reaches both the tree and this process, so the caller should give SIGINT a handler that does
        nothing, and run on until `Exited`.
        """
        if tree in self._live or not argv:
            raise ValueError(f"tree {tree!r} is already running" if argv else "there is no program to run")
        key = hashlib.blake2b(os.fsencode(f"{tree} {self._starts[tree]}"), digest_size=8).digest()
        streams: list[Field] = []
        for number, stream in enumerate((stdin, stdout, stderr)):
            match stream:
                case File() if number == 2 and stream == stdout:
                    streams += [_Stream.AS_STDOUT, "", 0]
                case File(path, append):
                    kind = _Stream.READ if number == 0 else _Stream.APPEND if append else _Stream.WRITE
                    streams += [kind, os.path.join(os.path.abspath(cwd), path), 0]
                case Borrow(command):
                    streams += [_Stream.BORROW, "", command]
                case _:
                    streams += [_Stream.NONE if stream is None else _Stream.INHERIT, "", 0]
        error, reply = self._ask(
            _Request.SPAWN,
            *(
                len(self._trees),
                signed(int.from_bytes(key)),
                first_pid,
                foreground,
                node,
                os.path.abspath(cwd),
            ),
            *(list(argv), [f"{name}={value}" for name, value in env.items()], *streams),
            *(limits.umask, len(limits.soft), *(number for pair in limits.soft for number in pair)),
        )
        if error:
            raise OSError(error, os.strerror(error), reply.text())
        self._starts[tree] += 1
        self._live[tree] = len(self._trees)
        self._trees.append((tree, node))

    def run(
        self,
        until_ns: int | None,
        *,
        stop_when_idle: bool = False,
        max_calls: int | None = None,
        max_real_s: float | None = None,
    ) -> Event:
        """Runs to the next event. Events that have already happened come first, with the clock unmoved.

        `Idle` comes only without `until_ns`, or with `stop_when_idle`. It never comes while a thread waits
        for input from outside the run; the clock then goes at real speed. `max_calls` counts intercepted
        system calls, so unlike `max_real_s` it runs out at the same point in every run.
        """
        kind, reply = self._ask(
            _Request.RUN,
            NEVER if until_ns is None else until_ns,
            stop_when_idle,
            NEVER if max_calls is None else max_calls,
            NEVER if max_real_s is None else round(min(max_real_s * 1e9, NEVER)),
        )
        self.now = reply.number()
        event = decode(kind, self.now, reply, self._trees)
        if isinstance(event, Emptied):
            del self._live[event.tree]
        return event

    def read_input(self, command: int) -> None:
        """Makes a command read its standard input to the end. An `Input` event follows."""
        self._send(_Request.READ_INPUT, command)

    def catch(self, command: int, signals: Iterable[int]) -> None:
        """Makes these signals, when they reach a command, into `CommandSignalled` events."""
        self._send(_Request.CATCH, command, signed(sum(1 << number - 1 for number in set(signals))))

    def write(self, command: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        """Makes a command print, and leaves it pending."""
        if stdout or stderr:
            self._send(_Request.PRINT, command, stderr, stdout)

    def reply(self, command: int, code: int, stdout: bytes = b"", stderr: bytes = b"") -> None:
        """Makes a command print and exit."""
        self.write(command, stdout, stderr)
        self._send(_Request.EXIT, command, code)

    def restrict(self, tree: str, relayed: Iterable[str], permitted: Iterable[str]) -> None:
        """Refuses every program that this one tree starts, except `commands` and those named here.

        A `permitted` program runs. A `relayed` one that exists becomes a `Command`, in this tree only.
        """
        self._send(_Request.RESTRICT, self._live[tree], list(relayed), list(permitted))

    def post(self, channel: int, mailbox: int, data: bytes, signal: int = 0) -> None:
        """Answers a `Message` with data, and may signal the process's main thread. A dead one is ignored."""
        self._send(_Request.POST, channel, mailbox, signal, data)

    def signal(self, tree: str, number: int, *, everyone: bool = False) -> None:
        """Signals a tree's first process, or all of them. A tree that has gone is ignored."""
        if tree in self._live:
            self._send(_Request.SIGNAL, self._live[tree], number, everyone)

    def kill(self, tree: str) -> None:
        """Kills all of a tree. The events of its end come from the next calls of `run`."""
        self.signal(tree, 9, everyone=True)

    def proceed(self, operation: int, *, hide_until: int | None = None) -> None:
        """Lets a file operation happen. A create or rename can hide its file from the other nodes."""
        self._send(_Request.ANSWER, operation, _Answer.PROCEED, hide_until or 0)

    def hide(self, path: str, node: str, until_ns: int) -> None:
        """Hides a file in `Files.folder` from every node but `node`, until that time. A past time reveals it.

        This is for files that the simulator makes itself, which cause no `FileOperation`.
        """
        self._send(_Request.HIDE, path, node, until_ns)

    def fail(self, operation: int, errno: int) -> None:
        if not 0 < errno < 512:  # from 512 on, Linux has its own codes for restarting a call
            raise ValueError(f"{errno} is not an errno")
        self._send(_Request.ANSWER, operation, _Answer.FAIL, errno)

    def shorten(self, operation: int, size: int, *, silent: bool = False) -> None:
        """Lets a write store only `size` bytes. It returns that count; or, if `silent`, the full count."""
        kind = _Answer.SHORTEN_SILENTLY if silent else _Answer.SHORTEN
        self._send(_Request.ANSWER, operation, kind, max(size, 0))

    def waits(self) -> list[Wait]:
        """Every live process outside `OWN_TREE`, oldest first."""
        _, reply = self._ask(_Request.WAITS)
        waits = []
        while reply:
            tree, pid, command = self._trees[reply.number()][0], reply.number(), reply.number()
            argv, cpu_s, is_parent = reply.words(), reply.number() / 1e9, bool(reply.number())
            threads = [(reply.text(), reply.number(), reply.number()) for _ in range(reply.number())]
            counts = Counter(what for what, _, _ in threads)
            words = "; ".join(what if n == 1 else f"{what} ({n} threads)" for what, n in counts.items())
            until = min((deadline for _, deadline, _ in threads if deadline != NEVER), default=None)
            awake_since = max(since for _, _, since in threads)
            waits.append(Wait(tree, pid, argv, words, until, command or None, cpu_s, is_parent, awake_since))
        return [wait for wait in waits if wait.tree != OWN_TREE]

    def stats(self) -> Stats:
        """The counts so far. This also works after `close`."""
        if not self._closed:
            _, reply = self._ask(_Request.STATS)
            digest, calls, jumps, interventions, cpu_ns, namespaces = (reply.number() for _ in range(6))
            unreachable = []
            while reply:
                unreachable.append(reply.text())
            self._stats = Stats(
                f"{digest % 2**64:016x}",
                calls,
                jumps,
                interventions,
                cpu_ns / 1e9,
                bool(namespaces),
                unreachable,
            )
        return self._stats

    def close(self) -> None:
        """Kills every process of the run, and waits until they have gone."""
        if self._closed:
            return
        try:
            if not self._awaits_reply:  # a reply is outstanding if an exception cut a `run` short
                with contextlib.suppress(SupervisorError):
                    self.stats()
        finally:
            self._closed = True
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            self._replies.close()
            self._socket.close()
            self._process.wait()

    def _send(self, *fields: Field) -> None:
        if self._closed or self._awaits_reply:
            raise SupervisorError("the supervisor was closed" if self._closed else "a run was interrupted")
        body = b"".join(encode(fields))
        # If the supervisor has died, the next request that has a reply reads its error message.
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(NUMBER.pack(len(body)) + body, socket.MSG_NOSIGNAL)

    def _receive(self, size: int) -> bytes:
        with contextlib.suppress(ConnectionError):
            if len(data := self._replies.read(size)) == size:
                return data
        raise SupervisorError(f"the supervisor ended unexpectedly, with status {self._process.wait()}")

    def _ask(self, *fields: Field) -> tuple[int, Reply]:
        """Sends a request, and returns the first number of its reply and the rest."""
        self._send(*fields)
        self._awaits_reply = True
        reply = Reply(self._receive(NUMBER.unpack(self._receive(NUMBER.size))[0]))
        if (first := reply.number()) < 0:
            raise SupervisorError(reply.text())
        self._awaits_reply = False
        return first, reply
