"""Clean shutdown on signals and time limits, so that no process or scratch file is left behind."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

GRACE_S = 2  # for a process to end its own children and remove its scratch files
# The signals that end a process by default, and that a terminal, a shell or a batch system sends.
ENDING = tuple(signal.Signals[f"SIG{name}"] for name in ("TERM", "HUP", "QUIT", "USR1", "USR2", "XCPU"))
# The shell script of a `Keeper`. `read` returns when our process dies and so closes the pipe. The script then
# sends SIGTERM to the process $1, polls it every 0.1 s, and sends SIGKILL after GRACE_S.
_KEEPER = f"""
read -r _
kill -s TERM -- "$1"
turns=0
while kill -s 0 -- "$1" && [ $((turns += 1)) -le {10 * GRACE_S} ]; do sleep 0.1; done
[ $turns -le {10 * GRACE_S} ] || kill -s KILL -- "$1"
"""


class Signalled(KeyboardInterrupt):
    """A signal asks us to end. It unwinds the stack as Ctrl-C does."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class OutOfTime(BaseException):
    """Raised by `time_box`. Users' code that catches `Exception` does not stop it."""


def unwind(number: int, _: object) -> NoReturn:
    """A signal handler that raises Signalled.

    Further signals are ignored for 2 * GRACE_S, so that clean-up can finish. One that comes later kills us.
    """
    patient_until = time.monotonic() + 2 * GRACE_S

    def again(number: int, _: object) -> None:
        if time.monotonic() > patient_until:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    for one in ENDING:
        if signal.getsignal(one) is unwind:
            signal.signal(one, again)
    raise Signalled(number)


@contextmanager
def unwinding() -> Iterator[None]:
    """Within it, a signal that would end the process first unwinds the stack, and then ends the process.

    A signal that is ignored, as under `nohup`, or that the caller handles, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in ENDING if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, unwind)
    try:
        try:
            yield
        finally:
            for number in taken:
                signal.signal(number, signal.SIG_DFL)
    except Signalled as signalled:
        if signalled.number in taken:
            signal.raise_signal(signalled.number)
        raise


@contextmanager
def time_box(seconds: float | None) -> Iterator[None]:
    """Raises OutOfTime in the `with` block after that much real time. It works only in the main thread."""
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> NoReturn:
        raise OutOfTime

    handler = signal.signal(signal.SIGALRM, ring)
    # A time of 0 would turn the timer off.
    timer = signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.001))
    try:
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, *timer)
        finally:
            signal.signal(signal.SIGALRM, handler)


class Keeper:
    """A watchdog process that kills the process `pid` if we die without cleaning up, as by SIGKILL.

    It reads from a pipe whose write end, `lifeline`, only we hold, so it wakes when we die.
    """

    def __init__(self, pid: int) -> None:
        theirs, self.lifeline = os.pipe()  # a process that we fork must close the lifeline
        self._pid = None
        try:
            with suppress(OSError):  # if no process can be started, carry on without a keeper
                self._pid = os.posix_spawn(
                    "/bin/sh",
                    ["chaos-sim-keeper", "-c", _KEEPER, "keeper", str(pid)],
                    {"PATH": os.environ.get("PATH", os.defpath)},
                    file_actions=[
                        (os.POSIX_SPAWN_DUP2, theirs, 0),
                        *((os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)),
                    ],
                    setpgroup=0,
                )
        finally:
            os.close(theirs)

    def dismiss(self) -> None:
        if self._pid is not None:
            with suppress(ChildProcessError, ProcessLookupError):  # the caller may auto-reap its children
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        os.close(self.lifeline)
