from collections.abc import Iterable
from typing import final

from chaos._core.kernel.clock import Clock

@final
class Calendar:
    def __init__(self, clock: Clock, windows: Iterable[tuple[int, int, int]]) -> None: ...
