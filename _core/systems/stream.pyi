from typing import Any, final

from chaos._core.base.table import Table
from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System

@final
class Stream(System):
    delivered_table: Table
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
