from typing import Any, final

from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System

@final
class Pool(System):
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
