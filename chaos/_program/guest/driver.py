"""What a driver sees as `chaos.program`: the names that a SimPy model finds on its environment."""

from __future__ import annotations

import atexit
import functools
import itertools
import numbers
import random as _random
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import stacks
from .clock import deadline_ns
from .link import link

if TYPE_CHECKING:
    from collections.abc import Callable, Generator, Iterable, Iterator

__all__ = ["Failure", "Isolated", "done", "failed", "metric", "owe", "random", "settings", "site"]

settings: dict[str, Any] = {}
_run: dict[str, Any] = {}
_streams: dict[str, _random.Random] = {}
_last_values: dict[tuple[str, Any], Any] = {}
_END = object()


class Failure(Exception):
    """A simulated failure that no policy handled."""

    def __init__(
        self, cause: str = "", site: str | None = None, item: Any = None, resource: Any = None
    ) -> None:
        super().__init__(cause, site, item, resource)
        self.cause, self.site, self.item, self.resource = str(cause), site, item, resource

    def __str__(self) -> str:
        parts = (("at", self.site), ("for item", self.item), ("on", self.resource))
        place = " ".join(f"{word} {name}" for word, name in parts if name is not None)
        return f"{self.cause} ({place})" if place else self.cause


class Isolated(Failure):
    """A policy has failed this item alone, and has reported it."""


def begin(plan: dict[str, Any]) -> None:
    _run.update(plan)
    settings.update(plan["settings"])


def _name(thing: Any) -> int | str | None:
    if thing is None or isinstance(thing, (str, numbers.Integral)):
        return thing if thing is None or isinstance(thing, str) else int(thing)
    raise TypeError(f"an item or a resource is named by text or a whole number, not by {thing!r}")


def owe(*items: int | str) -> None:
    """These items must be accounted for. A job that is named like one of them is its main work."""
    link.send("owe", [_name(item) for item in items])


def done(item: int | str) -> None:
    """The program says that the item succeeded."""
    link.send("done", _name(item))


def failed(item: int | str, cause: object = "") -> None:
    """The program says that the item failed: with the `Failure` that it caught, or in its own words."""
    known = [isinstance(cause, Isolated), *cause.args] if isinstance(cause, Failure) else None
    link.send("failed", _name(item), str(cause), known)


def metric(name: str, value: float | Callable[[], float] | None = None) -> None:
    """A number, or a function that gives one when the program exits."""
    if callable(value):
        atexit.register(lambda: metric(name, value()))
    else:
        link.send("metric", name, value if value is None or isinstance(value, int) else float(value))


def random(*key: int | str) -> _random.Random:
    """A stream that depends only on the seed and the key. Asking again carries on with it."""
    link.require()
    name = repr((_run["seed"], *map(_name, key)))
    return _streams.get(name) or _streams.setdefault(name, _random.Random(name))


def site(name: str, *, main: bool = False, payload: bool = False, on: str | None = None) -> Site:
    """A place where work can go wrong. The arguments are read before the program runs, so write literals."""
    link.send("site", name)
    return Site(name)


class Site:
    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, work: Any = 0, item: Any = None, resource: Any = None) -> Any:
        """Does the work, which is a function or a number of seconds, and returns its value as it arrives."""
        crossing = _Crossing(self.name, item, resource)
        for _ in crossing.attempts():
            if crossing.is_waiting():
                link.wait(None, lambda: not crossing.is_waiting())
                continue
            with crossing:
                crossing.value = work() if callable(work) else _sleep(work)
        return crossing.result()

    async def wait(self, work: Any = 0, item: Any = None, resource: Any = None) -> Any:
        """Likewise under asyncio. The work is an async function or a number of seconds."""
        import asyncio

        loop, news = asyncio.get_running_loop(), asyncio.Event()
        crossing = _Crossing(self.name, item, resource, lambda: loop.call_soon_threadsafe(news.set))
        for _ in crossing.attempts():
            if crossing.is_waiting():
                await news.wait()
                news.clear()
                continue
            with crossing:
                crossing.value = await (work() if callable(work) else asyncio.sleep(work))
        return crossing.result()

    def wrap(self, function: Any, *, item: Any = None, resource: Any = None, raises: Any = None) -> Any:
        """The function, with each call an operation. `item` and `resource` may be functions of its arguments.

        `raises` is a type of exception for the caller to get in place of `Failure`.
        """
        import inspect

        def operation(cross: Any, args: Any, options: Any) -> Any:
            names = [one(*args, **options) if callable(one) else one for one in (item, resource)]
            return cross(lambda: function(*args, **options), item=names[0], resource=names[1])

        def call(*args: Any, **options: Any) -> Any:
            try:
                return operation(self, args, options)
            except Failure as failure:
                raise raises(failure.cause) if raises else failure from None

        async def call_async(*args: Any, **options: Any) -> Any:
            try:
                return await operation(self.wait, args, options)
            except Failure as failure:
                raise raises(failure.cause) if raises else failure from None

        return functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)

    def iterate(self, iterable: Iterable[Any], *, resource: Any = None, raises: Any = None) -> Iterator[Any]:
        """The values, with each step an operation."""
        step = self.wrap(next, resource=resource, raises=raises)
        return _until_end(step, iter(iterable))


def _sleep(seconds: float) -> Any:
    link.wait(deadline_ns(seconds), lambda: False)


def _until_end(step: Callable[..., Any], iterator: Iterator[Any]) -> Iterator[Any]:
    while (value := step(iterator, _END)) is not _END:
        yield value


class _Crossing:
    """One operation. The kernel answers each message with "work", for an attempt, or with its end."""

    def __init__(self, site: str, item: Any, resource: Any, notify: Callable[[], object] = bool) -> None:
        self.value: Any = None
        self._place = site, _name(item), _name(resource)
        self._notify = notify
        self._error: Exception | None = None
        self._number = self._ask("cross", *self._place)

    def _ask(self, verb: str, *args: Any) -> int:
        self._news: list[Any] = []
        return link.start(verb, *args, then=self._hear)

    def _hear(self, news: list[Any]) -> None:
        self._news = news
        self._notify()

    def is_waiting(self) -> bool:
        return not self._news

    def attempts(self) -> Generator[None, None, None]:
        """Goes round until the operation has ended. If the caller leaves before that, it is called off."""
        try:
            while self._news[:1] in ([], ["work"]):
                yield
        except GeneratorExit:
            link.send("abandon", self._number)

    def __enter__(self) -> None:
        self._error = None

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> bool:
        """An exception from the work fails the attempt, and a policy may then ask for another."""
        if error is not None and not isinstance(error, Exception):
            return False
        self._error = error
        cause = error and (error.cause if isinstance(error, Failure) else stacks.headline(error))
        self._ask("worked", self._number, self._news[1], cause)
        return True

    def result(self) -> Any:
        fate, *details = self._news
        if fate == "received":
            return self._as_received(*details)
        if fate == "unhandled" and self._error and not isinstance(self._error, Failure):
            raise self._error
        raise (Failure if fate == "unhandled" else Isolated)(details[0], *self._place) from self._error

    def _as_received(self, damage: str | None, replacement: Any, kept: float, remember: bool) -> Any:
        value, subject = self.value, (self._place[0], self._place[1])
        if value is _END:
            return value
        if damage == "outdated":
            value = _last_values.get(subject, value)
        elif damage == "cut" and isinstance(value, Mapping):
            value = dict(itertools.islice(value.items(), int(len(value) * kept)))
        elif damage == "cut":
            value = (
                value[: int(len(value) * kept)]
                if hasattr(value, "__len__") and hasattr(value, "__getitem__")
                else None
            )
        elif damage is not None:
            value = replacement
        if remember:
            _last_values[subject] = value
        return value
