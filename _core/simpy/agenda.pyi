from typing import Any, final

from chaos._core.kernel.kernel import Kernel
from chaos._core.simpy.timeline import Timeline

class RunOver(BaseException): ...

@final
class Agenda:
    has_stepped: bool
    is_over: bool
    host: Any
    entries: Any
    def __init__(
        self, timeline: Timeline, kernel: Kernel, host: object, unit_ns: float, endless: bool
    ) -> None: ...
    def instant(self, time: float) -> int: ...
    def arrive(self, time: float) -> None: ...
    def is_empty(self) -> bool: ...
