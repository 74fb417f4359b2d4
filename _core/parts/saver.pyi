from chaos._core.kernel.kernel import Kernel

class Saver:
    def __init__(self, kernel: Kernel) -> None: ...
