from typing import Any

from chaos._core.kernel import Kernel
from chaos._core.system import System
from chaos._core.table import Table

class Stream(System):
    delivered_table: Table
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
