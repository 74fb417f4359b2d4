from typing import Any

from chaos._core.kernel import Kernel
from chaos._core.system import System

class Cluster(System):
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
