from typing import final

from chaos._core.parts.cluster import Cluster

@final
class Runner(Cluster): ...
