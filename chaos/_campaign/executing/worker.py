"""Worker processes: `serve` is the loop that one runs, and `Worker` is the parent's handle on it.

A worker sends each answer as soon as it has it, so if it dies, the first unanswered task is what killed it.
`concurrent.futures` cannot tell that, and gives up the whole pool at the first death.
"""

import gc
import os
import pickle
import signal
import socket
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from chaos._campaign.executing.executor import Executor
from chaos._campaign.executing.tasks import Answers, Backlog, Lost, Task, Work
from chaos._campaign.one_run import variant_of
from chaos._engine.plan import Watch
from chaos._scenario.scenario import Variant
from chaos._settings import Table
from chaos._signals import ENDING, GRACE_S, Keeper, unwind

_LENGTH_BYTES = 8  # the size of the length prefix before each pickled message
_REPORT_EVERY_S = 0.2  # the interval between a worker's progress messages


class Worker:
    """The campaign's side of a worker process."""

    def __init__(self, pid: int, link: socket.socket) -> None:
        self.pid, self.link = pid, link
        self.owed: deque[Task] = deque()  # the tasks sent and not yet answered, in order
        self.share_done = 0.0  # the fraction done of the current task
        self.exit_code: int | None = None
        self._received = bytearray()
        self._keeper = Keeper(pid)  # kills the worker if this process dies without stopping it

    @classmethod
    def forked(cls, variants: Iterable[Variant], others: Iterable["Worker"]) -> "Worker":
        """Forks a worker. It inherits the loaded variants, so no file is read and no script is run again."""

        def begin(link: socket.socket) -> None:
            for other in others:
                other.link.close()  # otherwise that worker would not notice the campaign's death
                os.close(other._keeper.lifeline)
            gc.freeze()  # a collection would touch, and so copy, every inherited page
            serve(link, dict(enumerate(variants)))

        ours, theirs = socket.socketpair()
        _flush()
        with theirs, warnings.catch_warnings():
            # Python warns of forking with threads, but the child uses none.
            warnings.simplefilter("ignore", DeprecationWarning)
            if (pid := os.fork()) == 0:
                ours.close()
                _end_after(begin, theirs)
        return cls(pid, ours)

    @classmethod
    def fresh(cls) -> "Worker":
        """Starts a worker in a new interpreter, for a parent whose threads make forking unsafe."""
        ours, theirs = socket.socketpair()
        code = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import main; main()"
        with theirs:
            pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-c", code],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)],
            )
        return cls(pid, ours)

    def give(self, work: Work, tasks: list[Task], tables: Mapping[int, Table] | None = None) -> None:
        """Sends tasks to the worker, which must be idle, or both sides may block.

        `tables` holds the scenario table of each variant that the worker did not inherit, by variant index.
        """
        self.owed.extend(tasks)
        with suppress(OSError):  # the worker is dead, which `collect` will find
            _send(self.link, (work, tasks, tables))

    def collect(self) -> Answers:
        """Waits for answers. If the worker has died, sets `exit_code` and answers one task as lost."""
        data = b""
        with suppress(ConnectionError):
            data = self.link.recv(2**20)
        if not data:
            self.stop()
            return [(self.owed.popleft(), Lost(_cause_of_death(self.exit_code or 0)))] if self.owed else []
        self._received += data
        answers = []
        # A message is either a float (the fraction done of the current task) or a list of answers.
        for message in _whole_messages(self._received):
            self.share_done = message if isinstance(message, float) else 0.0
            if not isinstance(message, float):
                answers += [(self.owed.popleft(), answer) for answer in message]
        return answers

    def stop(self) -> None:
        if self.exit_code is not None:
            return
        self.link.close()
        self.exit_code, deadline = 0, time.monotonic() + GRACE_S
        with suppress(ChildProcessError, ProcessLookupError):  # the caller may auto-reap its children
            os.kill(self.pid, signal.SIGTERM)
            while not (ended := os.waitpid(self.pid, os.WNOHANG))[0]:
                if time.monotonic() > deadline:
                    os.kill(self.pid, signal.SIGKILL)
                time.sleep(0.001)
            self.exit_code = os.waitstatus_to_exitcode(ended[1])
        self._keeper.dismiss()


def _cause_of_death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"the worker process exited with status {exit_code} during this run"
    hint = "; if memory ran out, use fewer --jobs" if exit_code == -signal.SIGKILL else ""
    return (
        f"the worker process died during this run: signal {-exit_code} ({signal.strsignal(-exit_code)}){hint}"
    )


def _send(link: socket.socket, message: object) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    link.sendall(len(data).to_bytes(_LENGTH_BYTES) + data)


def _whole_messages(received: bytearray) -> list[Any]:
    """Removes the complete messages from the front of the buffer, and returns them."""
    messages = []
    while len(received) >= (end := _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES])):
        messages.append(pickle.loads(received[_LENGTH_BYTES:end]))
        del received[:end]
    return messages


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()


def _end_after(body: Callable[[socket.socket], None], link: socket.socket) -> NoReturn:
    """Sets up a worker's signal handlers, calls `body`, and exits the process.

    A forked process must not return to its parent's code or run its exit handlers.
    """
    try:
        # Ctrl-C reaches the whole process group, but only the parent should act on it. Use an empty handler,
        # because the programs that this worker starts would inherit SIG_IGN.
        signal.signal(signal.SIGINT, lambda *_: None)
        # Termination signals raise an exception, so that clean-up code runs. One that was ignored (as under
        # `nohup`) stays ignored, except SIGTERM, which `Worker.stop` sends.
        for number in ENDING:
            if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, unwind)
        signal.set_wakeup_fd(-1)
        body(link)
    finally:
        os._exit(128 + signal.SIGTERM)


def main() -> NoReturn:
    """The entry point of a worker started by `Worker.fresh`.

    The socket to the parent arrives as standard input. It is moved, so that users' code cannot read it.
    """
    link = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _end_after(lambda link: serve(link, {}), link)


def serve(link: socket.socket, variants: dict[int, Variant]) -> None:
    """The worker's own side: does the tasks that it is sent, until the link closes."""
    due = time.monotonic() + _REPORT_EVERY_S

    def variant(index: int, tables: Mapping[int, Table]) -> Variant:
        if index not in variants:
            variants[index] = variant_of(tables[index])
        return variants[index]

    def report(part: int, whole: int) -> None:
        nonlocal due
        if time.monotonic() > due:
            due = time.monotonic() + _REPORT_EVERY_S
            try:
                _send(link, part / max(whole, 1))
            except OSError:
                raise KeyboardInterrupt from None  # the campaign is gone

    watch, received = Watch(progress=report), bytearray()
    while data := link.recv(2**20):
        received += data
        for work, tasks, tables in _whole_messages(received):
            executor, backlog = Executor(work, partial(variant, tables=tables), watch), Backlog(tasks)
            while backlog:
                answers = [answer for _, answer in executor.do_next(backlog)]
                _flush()
                _send(link, answers)
