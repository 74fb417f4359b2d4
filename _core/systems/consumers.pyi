from typing import Any, final

from chaos._core.kernel.kernel import Kernel
from chaos._core.parts.group import Group
from chaos._core.parts.sink import Sink

@final
class Consumers(Group):
    sink: Sink
    def __init__(self, kernel: Kernel, workload: object, **settings: Any) -> None: ...
