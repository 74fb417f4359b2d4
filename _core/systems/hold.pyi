from typing import final

from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System

@final
class Hold(System):
    def __init__(self, kernel: Kernel, pending: int, delay: tuple[int, float, float]) -> None: ...
    def advance(self, span_ns: int) -> int: ...
