"""What a model's or a driver's own code handles. This imports only the standard library and the core."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from chaos._core import draws

Name = int | str


class Failure(Exception):
    """A simulated failure that no policy handled. Left uncaught, it ends the run.

    The work of an operation may raise one itself, with only a cause, to fail that attempt.
    """

    def __init__(
        self, cause: str = "", site: str | None = None, item: Name | None = None, resource: Name | None = None
    ) -> None:
        super().__init__(cause, site, item, resource)  # SimPy copies an exception from its `args`
        self.cause, self.site, self.item, self.resource = str(cause), site, item, resource

    def __str__(self) -> str:
        parts = (("at", self.site), ("for item", self.item), ("on", self.resource))
        place = " ".join(f"{word} {name}" for word, name in parts if name is not None)
        return f"{self.cause} ({place})" if place else self.cause


class Isolated(Failure):
    """A policy has failed this item alone and reported it. Left uncaught, it ends only its process."""


class Item(NamedTuple):
    """One item of the scenario's [workload]. Times are in the model's unit, from the start of the run."""

    id: Name
    arrival: float
    duration: float
    size: int
    output: int  # bytes
    parents: tuple[Name, ...]


class Stream(random.Random):
    """A `random.Random` whose nth draw is a hash of the run's seed, the stream's key and n."""

    def __init__(self, key: int, counter: Iterator[int]) -> None:
        self._key, self._counter, self.gauss_next = key, counter, None

    def random(self) -> float:
        return draws.uniform(self._key, next(self._counter))

    def getrandbits(self, k: int, /) -> int:
        bits = 0
        for _ in range(0, k, 64):
            bits = bits << 64 | draws.bits(self._key, next(self._counter))
        return bits >> -k % 64

    def seed(self, *args: Any, **options: Any) -> None:
        raise TypeError("the scenario's seed and the key decide this stream; it cannot be seeded")
