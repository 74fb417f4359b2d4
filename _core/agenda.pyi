from typing import Any

import simpy
from chaos._core.bridge import Bridge
from chaos._core.kernel import Kernel

class RunOver(BaseException): ...

class Agenda(Bridge):
    has_stepped: bool
    patient: bool
    endless: bool
    requested: dict[simpy.Resource, None]
    def __init__(self, kernel: Kernel, origin: float, unit_ns: float) -> None: ...
    def instant(self, time: float) -> int: ...
    def arrive(self, time: float) -> None: ...
    def is_empty(self) -> bool: ...
    def forgives(self, error: BaseException) -> bool: ...

class Stepper:
    _agenda: Any
