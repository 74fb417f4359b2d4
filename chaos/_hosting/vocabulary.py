"""The types that chaos-sim hands to a user's model: workload items, and random number streams."""

import random
from collections.abc import Iterator
from typing import Any, NamedTuple

from chaos._core.base import draws

Name = int | str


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
        return bits >> -k % 64  # drop the bits that were drawn beyond k

    def seed(self, *args: Any, **options: Any) -> None:
        raise TypeError("the scenario's seed and the key decide this stream; it cannot be seeded")
