from typing import Any

from chaos._core.kernel import Kernel
from chaos._core.system import System

class Stream(System):
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
