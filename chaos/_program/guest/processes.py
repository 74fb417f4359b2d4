"""The third seam: `subprocess`, `os.system`, and the calls that signal or wait for a child.

No process is started here. The command line goes to the simulator, which answers when it has ended.
"""

from __future__ import annotations

import contextlib
import errno
import io
import itertools
import os
import signal
import subprocess
import sys
from typing import TYPE_CHECKING, Any

from .clock import deadline_ns
from .link import link

if TYPE_CHECKING:
    from collections.abc import Callable

_POLL_NS = 10**6
_HARMLESS = {0, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH}
_FIRST_PID = 2**22 + 1  # above any real process id, so a stray signal can hit nothing
_pids = itertools.count(_FIRST_PID)
_available: set[str] = set()
_unreaped: dict[int, Process] = {}


class Process:
    """One command line in flight. `stdin`, `stdout` and `stderr` mean what they do to `Popen`."""

    def __init__(self, args: Any, stdin: Any, stdout: Any, stderr: Any, options: dict[str, Any]) -> None:
        words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        self._argv = [os.fsdecode(word) for word in words]
        if options.get("shell"):
            self._argv[:0] = [os.fsdecode(options.get("executable") or "sh"), "-c"]
        elif options.get("executable"):
            self._argv[0] = os.fsdecode(options["executable"])
        self._cwd = os.path.abspath(os.fsdecode(options.get("cwd") or "."))
        if not os.path.isdir(self._cwd):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self._cwd)
        env = os.environ if options.get("env") is None else options["env"]
        self._env = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        self.pid = next(_pids)
        self.in_own_group = bool(options.get("start_new_session"))
        self.code: int | None = None
        self.input = bytearray()
        self.output = {1: b"", 2: b""}
        self.listeners: list[Callable[[], None]] = []
        self._merge = stderr == subprocess.STDOUT or (
            stderr is stdout and stdout not in (None, subprocess.PIPE)
        )
        self._sinks = {1: _sink(stdout, 1), 2: _sink(stderr, 2)}
        self._ticket: int | None = None
        _unreaped[self.pid] = self
        self._connect(stdin)

    def _connect(self, stdin: Any) -> None:
        pipe = getattr(getattr(stdin, "buffer", stdin), "raw", None)
        if isinstance(pipe, _Output):

            def feed() -> None:
                self.input += pipe.process.output[pipe.fd]
                self.start()

            pipe.process.listeners.append(feed) if pipe.process.code is None else feed()
        elif stdin == subprocess.PIPE:
            link.before_waiting.append(self.start)  # with whatever has been written by then
        else:
            if stdin not in (None, subprocess.DEVNULL):
                with open(stdin if isinstance(stdin, int) else stdin.fileno(), "rb", closefd=False) as file:
                    self.input += file.read()
            self.start()

    def write(self, data: Any) -> None:
        if data and self._ticket is not None:
            link.refuse(
                f"the program wrote to {self._argv[0]!r} after waiting for something, which is not "
                "simulated: a command gets only the input that is written before the next wait"
            )
        self.input += data

    def start(self) -> None:
        if self._ticket is None and self.code is None:
            text = self.input.decode("utf-8", "surrogateescape")
            line = self._argv, self._cwd, self._env, text, self._merge
            self._ticket = link.start("run", *line, then=self._end)

    def _end(self, result: list[Any]) -> None:
        out, err = (text.encode("utf-8", "surrogateescape") for text in result[1:])
        self.output = {1: out + err, 2: b""} if self._merge else {1: out, 2: err}
        self.code = result[0]
        for fd, sink in self._sinks.items():
            if sink is not None:
                with contextlib.suppress(BrokenPipeError), open(sink, "wb") as file:
                    file.write(self.output[fd])
        for listener in self.listeners:
            listener()

    def wait(self, timeout_s: float | None = None) -> int | None:
        link.wait(deadline_ns(timeout_s), lambda: self.code is not None)
        return self.code

    def poll(self) -> int | None:
        """Asking takes a moment, or a loop that only asks would never see the command end."""
        link.wait(link.now_ns + _POLL_NS, lambda: self.code is not None, idle=False)
        return self.code

    def signal(self, number: int) -> None:
        if self.code is None and number not in _HARMLESS:
            if self._ticket is not None:
                link.cancel(self._ticket)
            self._end([-number, "", ""])

    def reap(self) -> None:
        _unreaped.pop(self.pid, None)


def _sink(target: Any, inherited: int) -> int | None:
    """A descriptor of our own, since the program may close its file before the command ends."""
    if target in (subprocess.PIPE, subprocess.DEVNULL, subprocess.STDOUT):
        return None
    return os.dup(inherited if target is None else target if isinstance(target, int) else target.fileno())


class _Output(io.RawIOBase):
    """A command's output pipe. Reading waits for the command's end."""

    def __init__(self, process: Process, fd: int) -> None:
        self.process = process
        self.fd = fd
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.process.wait()
        chunk = self.process.output[self.fd][self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def fileno(self) -> int:
        if sys._getframe(1).f_code.co_name in ("popen", "_pipe"):  # a text wrapper, asking for the encoding
            raise io.UnsupportedOperation
        link.refuse("the program asked for the file descriptor of a simulated command's pipe, which has none")


class _Input(io.RawIOBase):
    """A command's input pipe."""

    def __init__(self, process: Process) -> None:
        self._process = process

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._process.write(data)
        return len(data)


class Popen(subprocess.Popen):  # type: ignore[type-arg]
    """Takes the place of `subprocess.Popen`."""

    def __init__(
        self,
        args: Any,
        bufsize: int = -1,
        executable: Any = None,
        stdin: Any = None,
        stdout: Any = None,
        stderr: Any = None,
        preexec_fn: Any = None,
        close_fds: bool = True,
        shell: bool = False,
        cwd: Any = None,
        env: Any = None,
        universal_newlines: bool | None = None,
        **options: Any,
    ) -> None:
        if _is_probe(args):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), args[0])
        options.update(executable=executable, shell=shell, cwd=cwd, env=env)
        self._process = process = Process(args, stdin, stdout, stderr, options)
        self.args, self.pid, self.returncode = args, process.pid, None
        self.encoding, self.errors = options.get("encoding"), options.get("errors")
        self.text_mode = bool(universal_newlines or options.get("text") or self.encoding or self.errors)
        self._sigint_wait_secs = 0
        self.stdin = self._pipe(stdin, io.BufferedWriter(_Input(process)))
        self.stdout = self._pipe(stdout, io.BufferedReader(_Output(process, 1)))
        self.stderr = self._pipe(stderr, io.BufferedReader(_Output(process, 2)))

    def _pipe(self, wanted: Any, stream: Any) -> Any:
        if wanted != subprocess.PIPE:
            return None
        return io.TextIOWrapper(stream, self.encoding, self.errors) if self.text_mode else stream

    def _note(self, code: int | None) -> int | None:
        if code is not None:
            self.returncode = code
            self._process.reap()
        return code

    def poll(self) -> int | None:
        return self._note(self._process.poll())

    def wait(self, timeout: float | None = None) -> int:
        code = self._note(self._process.wait(timeout))
        if code is None:
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        return code

    def communicate(self, input: Any = None, timeout: float | None = None) -> tuple[Any, Any]:
        if self.stdin and not self.stdin.closed:
            if input:
                self.stdin.write(input)
            self.stdin.close()
        self.wait(timeout)
        return _drain(self.stdout), _drain(self.stderr)

    def send_signal(self, sig: int) -> None:
        self._process.signal(sig)


def _is_probe(args: Any) -> bool:
    """The standard library looks about with ldconfig, gcc and uname, and can do without them."""
    frame: Any = sys._getframe(2)
    while frame.f_globals.get("__name__") == "subprocess":
        frame = frame.f_back
    asker = frame.f_globals.get("__name__")
    return asker in ("ctypes.util", "platform", "uuid") and os.path.basename(args[0]) not in _available


def _drain(stream: Any) -> Any:
    if stream is None or stream.closed:
        return None
    with stream:
        return stream.read()


def _status(code: int) -> int:
    return code << 8 if code >= 0 else -code


def _system(command: Any) -> int:
    return _status(Popen(command, shell=True).wait())


def _signaller(real: Callable[[int, int], None]) -> Callable[[int, int], None]:
    def send(pid: int, number: int) -> None:
        _unreaped[abs(pid)].signal(number) if abs(pid) in _unreaped else real(pid, number)

    return send


def _waiter(real: Callable[[int, int], tuple[int, int]]) -> Callable[[int, int], tuple[int, int]]:
    def waitpid(pid: int, options: int) -> tuple[int, int]:
        children = [
            child
            for child in _unreaped.values()
            if pid in (-1, child.pid, -child.pid) or (pid == 0 and not child.in_own_group)
        ]
        if not children:
            return real(pid, options)
        once = bool(options & os.WNOHANG)
        until_ns = link.now_ns + _POLL_NS if once else None
        link.wait(until_ns, lambda: any(child.code is not None for child in children), idle=not once)
        for child in children:
            if child.code is not None:
                child.reap()
                return child.pid, _status(child.code)
        return 0, 0

    return waitpid


def install(commands: list[str]) -> None:
    _available.update(commands)
    getpgid = os.getpgid
    vars(subprocess)["Popen"] = Popen
    vars(os).update(
        system=_system,
        kill=_signaller(os.kill),
        killpg=_signaller(os.killpg),
        waitpid=_waiter(os.waitpid),
        wait=lambda: os.waitpid(-1, 0),
        getpgid=lambda pid: pid if pid in _unreaped else getpgid(pid),
    )
