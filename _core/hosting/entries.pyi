from collections.abc import Callable
from typing import Any, final

from chaos._core.kernel.kernel import Kernel
from chaos._core.records.faults import Fault

@final
class Register:
    names: list[Any]
    rows: dict[int | str, int]
    wanted_by: dict[str, list[Fault]]
    def __init__(
        self,
        name_of: Callable[[object], int | str],
        grow: Callable[[int], object],
        enlist: Callable[[Fault, int], None],
    ) -> None: ...
    def row(self, thing: object) -> int: ...
    def name(self, row: int) -> int | str | None: ...

class Entries:
    k: Kernel
    items: Register
    resources: Register
    sites: dict[str, Any]
    has_main: bool
    _last_failures: dict[int, Any]
    def __init__(self, kernel: Kernel, items: Register, resources: Register) -> None: ...
    def owe(self, *items: object) -> None: ...
    def done(self, item: object) -> None: ...
    def _owed(self, item: object) -> int: ...
