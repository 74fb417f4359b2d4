from collections.abc import Iterable

from chaos._core.kernel.clock import Clock

class Calendar:
    def __init__(self, clock: Clock, closures: Iterable[tuple[int, int, int]]) -> None: ...
