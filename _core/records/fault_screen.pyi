from typing import final

from chaos._core.records.faults import Fault

@final
class FaultScreen:
    def __init__(self, faults: list[Fault]) -> None: ...
