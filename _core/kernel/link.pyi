from typing import final

from chaos._core.kernel.clock import Clock

@final
class Link:
    def __init__(self, clock: Clock, shared: int, cap: int | None) -> None: ...
