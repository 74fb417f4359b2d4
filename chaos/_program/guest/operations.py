"""A driver's operations, on the program's side: runs and interrupts their functions as the host says.

The host sends an operation three sorts of news: "start" and "stop", each with the number of one run of
its function, and at last "end". Work that is a number of seconds is timed by the host, and only ends.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._hosting.failure import Failure, Isolated
from ..._hosting.payloads import Delivery, Payloads
from . import stacks
from .clock import deadline_ns
from .link import GRAIN_NS, link

if TYPE_CHECKING:
    import asyncio
    from collections.abc import Callable

END = object()  # the value of a step past an iterator's end, which no fault may damage
_FOR_EVER_S = 2**32
_payloads = Payloads()
_working: list[_Operation] = []  # those whose plain function the main thread is inside, outermost first


class CalledOff(BaseException):
    """Interrupts a plain function in its wait. The program's `except Exception` must not catch it."""


def packed(failure: Failure) -> list[Any]:
    """A failure, in the form in which it travels to the host."""
    return [isinstance(failure, Isolated), *failure.args]


class _Operation:
    """One operation's conversation with the host. Leaving its `with` block early calls it off."""

    def __init__(self, work: Any, site: str, item: Any, resource: Any, notify: Callable[[], object]) -> None:
        self.to_start: list[int] = []
        self.to_stop: list[int] = []
        self.ending: list[Any] | None = None
        self._subject, self._notify = (site, item), notify
        self._values: dict[int, Any] = {}
        self._error: Exception | None = None
        self._due_ns = None if callable(work) else deadline_ns(min(work, _FOR_EVER_S))
        length_ns = None if self._due_ns is None else self._due_ns - link.now_ns
        self._ticket = link.start("operate", site, item, resource, length_ns, then=self._hear)

    def __enter__(self) -> _Operation:
        return self

    def __exit__(self, *error: object) -> None:
        if self.ending is None:
            link.forget(self._ticket)
            link.send("abandon", self._ticket)

    def _hear(self, news: list[Any]) -> None:
        verb, *details = news
        if verb == "end":
            self.ending = details
        else:
            link.listen(self._ticket, self._hear)
        if verb == "start":
            self.to_start.append(details[0])
        elif verb == "stop" and details[0] in self.to_start:
            self.to_start.remove(details[0])
            link.send("interrupted", details[0])
        elif verb == "stop":
            self.to_stop.append(details[0])
            if self in _working:
                link.interruption = CalledOff()
        self._notify()

    def report(self, run: int, value: Any = None, error: Exception | None = None) -> None:
        """An exception from the work fails the attempt, and a policy may then ask for another."""
        self._values[run], self._error = value, error
        if error is not None and not isinstance(error, Failure):
            error = Failure(stacks.headline(error))
        link.send("finish", run, error and packed(error))

    def result(self) -> Any:
        assert self.ending is not None
        known, run, delivery = self.ending
        if self._due_ns is not None and 0 < self._due_ns - link.now_ns <= GRAIN_NS:
            link.now_ns = self._due_ns  # the host knew the start only to the grain
        if known is None:
            value = self._values.get(run)
            return value if value is END else _payloads.receive(self._subject, value, Delivery(*delivery))
        is_isolated, cause, *place = known
        if self._error and not is_isolated and cause == stacks.headline(self._error):
            raise self._error
        raise (Isolated if is_isolated else Failure)(cause, *place) from self._error


def run(work: Any, site: str, item: Any, resource: Any) -> Any:
    """A plain function runs one attempt at a time, so a hedge waits for its turn."""
    with _Operation(work, site, item, resource, bool) as operation:
        while operation.ending is None:
            if operation.to_start:
                _call(operation, operation.to_start.pop(0), work)
            else:
                link.wait(None, lambda: operation.to_start or operation.ending)
    return operation.result()


def _call(operation: _Operation, run: int, function: Callable[[], Any]) -> None:
    stack = _working if link.is_main else []  # no other thread can be interrupted
    stack.append(operation)
    try:
        operation.report(run, function())
    except Exception as error:
        operation.report(run, error=error)
    except CalledOff:
        link.send("interrupted", run)
        if any(outer.to_stop for outer in stack[:-1]):
            raise
    finally:
        stack.pop()
        operation.to_stop.clear()


async def run_async(work: Any, site: str, item: Any, resource: Any) -> Any:
    """Each run of an async function is a task, so that it can be cancelled, and a hedge can run beside it."""
    import asyncio

    loop, news = asyncio.get_running_loop(), asyncio.Event()
    tasks: dict[int, asyncio.Task[None]] = {}

    async def call(run: int) -> None:
        try:
            operation.report(run, await work())
        except Exception as error:
            operation.report(run, error=error)

    try:
        with _Operation(work, site, item, resource, lambda: loop.call_soon_threadsafe(news.set)) as operation:
            while True:
                for run in operation.to_stop:
                    if tasks.pop(run).cancel():
                        link.send("interrupted", run)
                for run in operation.to_start:
                    tasks[run] = loop.create_task(call(run))
                    tasks[run].add_done_callback(lambda _: news.set())
                operation.to_stop.clear()
                operation.to_start.clear()
                if any(task.cancelled() for task in tasks.values()):
                    raise asyncio.CancelledError  # by the program itself, from inside the work
                if operation.ending is not None:
                    return operation.result()
                await news.wait()
                news.clear()
    finally:
        for task in tasks.values():
            if not loop.is_closed():
                task.cancel()
