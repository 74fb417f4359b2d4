"""The line to the kernel, which runs in the parent process, and this side's copy of the clock.

Each message is one line of JSON: a verb, the time here, and arguments. Only `wait` is answered: with
the kernel's time, and the results of whatever has ended. Reading the time needs no message.
"""

from __future__ import annotations

import contextlib
import faulthandler
import itertools
import json
import os
import signal
import sys
import threading
from typing import TYPE_CHECKING, Any, NoReturn

from . import stacks

if TYPE_CHECKING:
    from collections.abc import Callable

# The kernel hears of times to this grain, so that a few more readings of the clock change no event.
GRAIN_NS = 10**6
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")


class Link:
    """The program's end of the line. There is one, `link`."""

    def __init__(self) -> None:
        self.now_ns = 0
        self.alarm_ns: int | None = None
        self.alarm_every_ns = 0
        self.before_waiting: list[Callable[[], None]] = []
        self.interruption: BaseException | None = None  # raised in the main thread's wait, once
        self.users: set[threading.Thread] = set()  # that have run a command or an operation
        self.is_waiting = False  # some thread is, for the kernel's answer
        self.on_jump: Callable[[int], None] = lambda by_ns: None  # the main thread has let time pass
        self.on_stop: Callable[[bool], None] = lambda is_hang: None  # the kernel has ended the run
        self._callbacks: dict[int, Callable[[Any], None]] = {}
        self._tickets = itertools.count()
        self._lock = threading.RLock()
        self._pid = 0

    def open(self, read_fd: int, write_fd: int) -> dict[str, Any]:
        """Connect, start the watchdog, and return what the parent says about this run."""
        os.set_inheritable(read_fd, False)
        os.set_inheritable(write_fd, False)
        self._reader = os.fdopen(read_fd, "rb")
        self._write_fd = write_fd
        self._pid = os.getpid()
        self._thread = threading.get_ident()
        plan: dict[str, Any] = json.loads(self._reader.readline())
        # faulthandler writes the stack even from a loop in C, and then lets the signal end the process.
        stack_fd = os.open(plan["stack_file"], os.O_WRONLY | os.O_CREAT)
        faulthandler.register(signal.SIGPROF, stack_fd, all_threads=True, chain=True)
        self._watchdog_s = plan["watchdog_s"]
        self._set_timer = signal.setitimer
        self.feed_watchdog()
        sys.addaudithook(self._notice_imports)
        return plan

    def require(self) -> None:
        if not self._pid:
            raise RuntimeError(
                'chaos.program works only in a program that a scenario of kind = "program" runs'
            )

    @property
    def is_forked(self) -> bool:
        return os.getpid() != self._pid

    @property
    def is_main(self) -> bool:
        """Whether the caller is the one thread that lives on virtual time."""
        return threading.get_ident() == self._thread and not self.is_forked

    @property
    def is_busy(self) -> bool:
        return bool(self._callbacks or self.before_waiting)

    def feed_watchdog(self) -> None:
        self._set_timer(signal.ITIMER_PROF, self._watchdog_s)

    def _notice_imports(self, event: str, args: tuple[Any, ...]) -> None:
        """Importing a large library for the first time takes seconds, and is no hang."""
        if event == "exec" and getattr(args[0], "co_filename", "").endswith(".py"):
            self.feed_watchdog()
            self._tell_import(args[0].co_filename)
        elif event == "import" and args[1]:  # a compiled module
            self._tell_import(args[1])

    def _tell_import(self, file: str) -> None:
        """A journal wants to know of it. Even an empty line shows the parent that the program is alive."""
        is_standard = file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
        message = "" if is_standard else json.dumps(["imported", 0, os.path.abspath(file)])
        self._write(message.encode() + b"\n")

    def send(self, verb: str, *args: Any) -> None:
        self.require()
        if self.is_forked and verb != "refused":
            self.refuse("a forked process used the simulation, but child processes are not virtual")
        self._write(json.dumps([verb, self.now_ns // GRAIN_NS * GRAIN_NS, *args]).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        with contextlib.nullcontext() if self.is_forked else self._lock:
            try:
                while data:
                    data = data[os.write(self._write_fd, data) :]
            except OSError:
                os._exit(1)  # the simulator is gone

    def start(self, verb: str, *args: Any, then: Callable[[Any], None]) -> int:
        """Begin something that takes time. Some later `wait` passes its result to `then`."""
        ticket = next(self._tickets)
        self.users.add(threading.current_thread())
        # In one piece, or another thread could wait for it before the kernel has heard of it.
        with contextlib.nullcontext() if self.is_forked else self._lock:
            self._callbacks[ticket] = then
            self.send(verb, ticket, *args)
        return ticket

    def listen(self, ticket: int, then: Callable[[Any], None]) -> None:
        """For something that has more results to come."""
        self._callbacks[ticket] = then

    def forget(self, ticket: int) -> None:
        self._callbacks.pop(ticket, None)

    def cancel(self, ticket: int) -> None:
        if self._callbacks.pop(ticket, None):
            self.send("cancel", ticket)

    def wait(self, until_ns: int | None, done: Callable[[], object], *, idle: bool = True) -> None:
        """Let time pass until `until_ns`, or until `done`. Unless `idle`, the program counts as spinning."""
        while not done() and (until_ns is None or self.now_ns < until_ns):
            before_ns = self.now_ns
            self._step(
                min((ns for ns in (until_ns, self.alarm_ns) if ns is not None), default=None), done, idle
            )
            if idle and self.now_ns > before_ns:
                self.feed_watchdog()
            if self.alarm_ns is not None and self.now_ns >= self.alarm_ns:
                self.alarm_ns = self.now_ns + self.alarm_every_ns if self.alarm_every_ns else None
                signal.raise_signal(signal.SIGALRM)
            if self.interruption is not None and self.is_main:
                interruption, self.interruption = self.interruption, None
                raise interruption

    def _step(self, until_ns: int | None, done: Callable[[], object], idle: bool) -> None:
        with self._lock:
            while self.before_waiting:
                self.before_waiting.pop(0)()
            if done():  # another thread took delivery while this one waited for the lock
                return
            self.send("wait", until_ns and -(-until_ns // GRAIN_NS) * GRAIN_NS, idle)
            self.is_waiting = True
            try:
                answer = json.loads(self._reader.readline() or '{"now_ns": 0, "is_hang": true}')
            finally:
                self.is_waiting = False
            if self.is_main:
                self.on_jump(max(answer["now_ns"] - self.now_ns, 0))
            if "is_hang" in answer:
                self.on_stop(answer["is_hang"])
                self._leave("stopped", stacks.here())
            self.now_ns = max(self.now_ns, answer["now_ns"])
            for ticket, result in answer["ended"]:
                if ticket in self._callbacks:
                    self._callbacks.pop(ticket)(result)

    def refuse(self, reason: str, stack: str | None = None) -> NoReturn:
        """End the run as a harness error, in a way that no `except` can catch."""
        self._leave("refused", reason, stacks.here() if stack is None else stack)

    def _leave(self, verb: str, *args: Any) -> NoReturn:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self.send(verb, *args)
        os._exit(1)


link = Link()
