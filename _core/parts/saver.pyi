from typing import final

from chaos._core.kernel.kernel import Kernel

@final
class Saver:
    def __init__(self, kernel: Kernel) -> None: ...
