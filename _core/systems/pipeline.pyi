from typing import Any

from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System

class Pipeline(System):
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
