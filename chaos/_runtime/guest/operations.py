"""A driver's operations, inside its process: runs and interrupts their functions as the simulator says.

The simulator sends an operation three sorts of message: "start" and "stop", each with the number of one run
of its function, and at last "end". Work that is a number of seconds is timed by the simulator, and gets only
"end".
"""

from __future__ import annotations

import _thread
import contextlib
import functools
import os
import signal
import threading
from typing import TYPE_CHECKING, Any

from ..._hosting.failure import Failure, Isolated
from ..._hosting.payloads import Delivery, Payloads
from . import channel, stacks

if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable

END = object()  # the value of a step past an iterator's end, which no fault may damage
_STOP_SIGNAL = 62  # a real-time signal, with which the simulator interrupts the main thread's function
_FOR_EVER_S = 2**32  # longer work, even infinite, is cut to this, whose nanoseconds fit 64 bits
_payloads = Payloads()
_main_thread_runs: list[int] = []  # the runs of functions that the main thread is inside, outermost first
_async_listeners: dict[int, Callable[[list[Any]], object]] = {}  # by operation


class CalledOff(BaseException):
    """Interrupts one numbered run of a function. The program's `except Exception` must not catch it."""


def packed(failure: Failure) -> list[Any]:
    """A failure, in the form in which it travels to the simulator."""
    return [isinstance(failure, Isolated), *failure.args]


class _Operation:
    """The state of one operation. Leaving its `with` block before it has ended cancels it."""

    def __init__(self, work: Any, site: str, item: Any, resource: Any) -> None:
        self.number = channel.new_mailbox()
        self.to_start: list[int] = []
        self.to_stop: list[int] = []
        self.ending: list[Any] | None = None
        length_ns = None if callable(work) else max(round(min(work, _FOR_EVER_S) * 1e9), 0)
        self._subject, self._request = (site, item), (site, item, resource, length_ns)
        self._values: dict[int, Any] = {}
        self._error: Exception | None = None

    def begin(self, mailbox: int, stop_signal: int = 0) -> _Operation:
        """Begins the operation.

        The simulator will post to `mailbox`, and send `stop_signal` (unless it is 0) with each "stop".
        """
        channel.send("operate", self.number, mailbox, stop_signal, *self._request)
        return self

    def __enter__(self) -> _Operation:
        return self

    def __exit__(self, *error: object) -> None:
        if self.ending is None:
            channel.send("abandon", self.number)

    def hear(self, news: list[Any]) -> None:
        """Handles a message from the simulator. A "stop" for a run that has not begun just cancels it."""
        verb, *details = news
        if verb == "end":
            self.ending = details
        elif verb == "start":
            self.to_start.append(details[0])
        elif details[0] in self.to_start:
            self.to_start.remove(details[0])
            channel.send("interrupted", details[0])
        else:
            self.to_stop.append(details[0])

    def report(self, run: int, value: Any = None, error: Exception | None = None) -> None:
        """Reports how a run of the work ended.

        An exception fails the attempt, and a policy may then retry.
        """
        self._values[run], self._error = value, error
        if error is not None and not isinstance(error, Failure):
            error = Failure(stacks.headline(error))
        channel.send("finish", run, error and packed(error))

    def result(self) -> Any:
        assert self.ending is not None
        # `known` is None or a `packed` failure, and `run` numbers the run whose value is the result.
        known, run, delivery = self.ending
        if known is None:
            value = self._values.get(run)
            return value if value is END else _payloads.receive(self._subject, value, Delivery(*delivery))
        is_isolated, cause, *place = known
        # If the failure is the function's own exception, the caller gets that exception itself.
        if self._error and not is_isolated and cause == stacks.headline(self._error):
            raise self._error
        raise (Isolated if is_isolated else Failure)(cause, *place) from self._error


def run(work: Any, site: str, item: Any, resource: Any) -> Any:
    """Runs a plain function as an operation. Attempts run one at a time, so a hedge waits for its turn."""
    operation = _Operation(work, site, item, resource)
    can_interrupt = callable(work) and threading.current_thread() is threading.main_thread()
    with operation.begin(operation.number, _stop_signal() if can_interrupt else 0):
        while operation.ending is None:
            if operation.to_start:
                _call(operation, operation.to_start.pop(0), work, _main_thread_runs if can_interrupt else [])
            else:
                for _, news in channel.receive(operation.number):
                    operation.hear(news)
    return operation.result()


def _call(operation: _Operation, run: int, function: Callable[[], Any], open_runs: list[int]) -> None:
    """Calls the function and reports how it ended. During the call, `run` is on the stack `open_runs`."""
    try:
        open_runs.append(run)
        try:
            value = function()
        finally:
            open_runs.pop()
    except Exception as error:
        operation.report(run, error=error)
    except CalledOff as stop:
        channel.send("interrupted", run)
        if stop.args != (run,):  # it is an enclosing run that is being stopped
            raise
    else:
        operation.report(run, value)


@functools.lru_cache(maxsize=None)  # noqa: UP033, since Python 3.8 has no `cache`
def _stop_signal() -> int:
    """Installs the handler that interrupts the main thread, and returns its signal."""

    def interrupt(*_: object) -> None:
        stopped = channel.ask("stopped_among", _main_thread_runs)
        if stopped:
            raise CalledOff(stopped[0])

    signal.signal(_STOP_SIGNAL, interrupt)
    return _STOP_SIGNAL


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _async_mailbox(pid: int) -> int:
    """The mailbox of async operations.

    An event loop cannot wait on it, so one thread in each process does. `pid` only keys the cache, so that
    the child of a fork gets a thread of its own.
    """
    mailbox = channel.new_mailbox()

    def listen() -> None:
        while True:
            for number, news in channel.receive(mailbox):
                with contextlib.suppress(KeyError, RuntimeError):  # the operation, or its loop, has gone
                    _async_listeners[number](news)

    _thread.start_new_thread(listen, ())
    return mailbox


async def run_async(work: Any, site: str, item: Any, resource: Any) -> Any:
    """Runs an async function as an operation. Each run is a task, so it can be cancelled or hedged."""
    import asyncio

    loop, has_news = asyncio.get_running_loop(), asyncio.Event()
    operation = _Operation(work, site, item, resource)
    tasks: dict[int, asyncio.Task[None]] = {}

    def hear(news: list[Any]) -> None:
        operation.hear(news)
        has_news.set()

    async def call(run: int) -> None:
        try:
            operation.report(run, await work())
        except Exception as error:
            operation.report(run, error=error)

    _async_listeners[operation.number] = lambda news: loop.call_soon_threadsafe(hear, news)
    try:
        with operation.begin(_async_mailbox(os.getpid())):
            while True:
                for run in operation.to_stop:
                    if tasks.pop(run).cancel():
                        channel.send("interrupted", run)
                for run in operation.to_start:
                    tasks[run] = loop.create_task(call(run))
                    tasks[run].add_done_callback(lambda _: has_news.set())
                operation.to_stop.clear()
                operation.to_start.clear()
                if any(task.cancelled() for task in tasks.values()):
                    raise asyncio.CancelledError  # the program cancelled it from inside the work
                if operation.ending is not None:
                    return operation.result()
                await has_news.wait()
                has_news.clear()
    finally:
        del _async_listeners[operation.number]
        for task in tasks.values():
            if not loop.is_closed():
                task.cancel()
