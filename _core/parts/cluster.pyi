from typing import Any

from chaos._core.kernel import Kernel
from chaos._core.system import System

class Cluster(System):
    processor_count: int
    node_size: int
    free: int
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
