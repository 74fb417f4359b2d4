from typing import Any, final

from chaos._core.kernel.kernel import Kernel
from chaos._core.parts.cluster import Cluster

@final
class Batch(Cluster):
    def __init__(
        self, kernel: Kernel, workload: object, ended_badly: object, cluster: dict[str, Any]
    ) -> None: ...
