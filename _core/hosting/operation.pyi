from typing import Any, final

@final
class Attempt:
    operation: Operation
    id: int
    handle: Any
    is_working: bool
    copies: int
    is_whole: bool
    is_keyed: bool

class Operation:
    site: str
    value: Any
    is_own_effect: bool
    id: int
    item: int
    resource: int
    runs: int
    effects: int
    is_open: bool
    is_keyed: bool
    is_repeat: bool
    is_orphan: bool
    def __init__(self, site: str, *, value: Any = None, is_own_effect: bool = False) -> None: ...
    @property
    def attempts(self) -> list[Attempt]: ...
    def duration_ns(self, attempt: Attempt) -> int | None: ...
    def start(self, attempt: Attempt) -> None: ...
    def interrupt(self, attempt: Attempt) -> None: ...
    def apply(self, attempt: Attempt) -> None: ...
    def release(self, attempt: Attempt) -> None: ...
    def settle(self, answer: Any) -> None: ...
