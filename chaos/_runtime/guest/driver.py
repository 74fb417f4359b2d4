"""The module that drivers import as `chaos.program`. It mirrors the API of a SimPy model's environment."""

from __future__ import annotations

import atexit
import contextlib
import functools
import numbers
import random as _random
from typing import TYPE_CHECKING, Any

from ..._hosting.failure import Failure, Isolated
from . import channel, operations

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

__all__ = ["Failure", "Isolated", "done", "failed", "metric", "owe", "random", "settings", "site"]

_streams: dict[str, _random.Random] = {}


@functools.lru_cache(maxsize=None)  # noqa: UP033, since Python 3.8 has no `cache`
def _seed_and_settings() -> Any:
    return channel.ask("hello")


settings: dict[str, Any] = {}
with contextlib.suppress(RuntimeError):  # outside a run, this module can be imported but not used
    settings.update(_seed_and_settings()[1])


def _name(thing: Any) -> int | str | None:
    if thing is None or isinstance(thing, (str, numbers.Integral)):
        return thing if thing is None or isinstance(thing, str) else int(thing)
    raise TypeError(f"an item or a resource is named by text or a whole number, not by {thing!r}")


def owe(*items: int | str) -> None:
    """Declares items that the run must account for. A job with an item's name counts as that item's work."""
    channel.send("owe", [_name(item) for item in items])


def done(item: int | str) -> None:
    """The program says that the item succeeded."""
    channel.send("done", _name(item))


def failed(item: int | str, cause: object = "") -> None:
    """The program says that the item failed: with the `Failure` that it caught, or in its own words."""
    known = operations.packed(cause) if isinstance(cause, Failure) else None
    channel.send("failed", _name(item), str(cause), known)


def metric(name: str, value: float | Callable[[], float] | None = None) -> None:
    """Sets a metric to a number, or to the result of a function that is called when the program exits."""
    if callable(value):
        atexit.register(lambda: metric(name, value()))
    else:
        channel.send("metric", name, value if value is None or isinstance(value, int) else float(value))


def random(*key: int | str) -> _random.Random:
    """A random stream that depends only on the seed and the key. Asking again continues the same stream."""
    name = repr((_seed_and_settings()[0], *map(_name, key)))
    return _streams.get(name) or _streams.setdefault(name, _random.Random(name))


def site(name: str, *, main: bool = False, payload: bool = False, on: str | None = None) -> Site:
    """Declares a place where work can go wrong. Write literals, since the call is parsed before the run."""
    channel.send("site", name)
    return Site(name)


class Site:
    """A declared site. Calling it does work there, as an operation that faults and policies act on."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, work: Any = 0, item: Any = None, resource: Any = None) -> Any:
        """Does the work, which is a function or a number of seconds, and returns its value after faults."""
        return operations.run(work, self.name, _name(item), _name(resource))

    async def wait(self, work: Any = 0, item: Any = None, resource: Any = None) -> Any:
        """Like calling the site, under asyncio. The work is an async function or a number of seconds."""
        return await operations.run_async(work, self.name, _name(item), _name(resource))

    def wrap(self, function: Any, *, item: Any = None, resource: Any = None, raises: Any = None) -> Any:
        """Wraps the function so that each call is an operation.

        `item` and `resource` may be functions of its arguments. `raises` is a type of exception for the
        caller to get in place of `Failure`.
        """
        import inspect

        def operation(operate: Any, args: Any, options: Any) -> Any:
            names = [one(*args, **options) if callable(one) else one for one in (item, resource)]
            return operate(lambda: function(*args, **options), item=names[0], resource=names[1])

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
        """Yields the iterable's values, with each step as an operation."""
        step = self.wrap(next, resource=resource, raises=raises)
        return _until_end(step, iter(iterable))


def _until_end(step: Callable[..., Any], iterator: Iterator[Any]) -> Iterator[Any]:
    while (value := step(iterator, operations.END)) is not operations.END:
        yield value
