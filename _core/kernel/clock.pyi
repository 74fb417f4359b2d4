from enum import IntEnum

from chaos._core.base.queue import Queue
from chaos._core.records.condenser import Condenser
from chaos._core.records.ledger import Ledger, Log

IS_CHECKED: bool
TRACE_LIMIT: int
CONDENSED_LIMIT: int

class Ending(IntEnum):
    UNDER_WAY = 0
    FINISHED = 1
    ABORTED = 2
    DEADLOCKED = 3
    SPINNING = 4
    OUT_OF_TIME = 5
    OUT_OF_EVENTS = 6

class Clock:
    seed: int
    now_ns: int
    events: int
    digest: int
    ending: int
    queue: Queue
    ledger: Ledger
    trace: Log | None
    condenser: Condenser | None
    def __init__(
        self,
        seed: int,
        ledger: Ledger,
        *,
        limit_ns: int | None = None,
        trace: bool = False,
        traced_item: int = -1,
        whole_rows: int | None = None,
    ) -> None: ...
    def note(self, item: int, resource: int, remark: str) -> int: ...
    def report(self, site: int, item: int, resource: int, cause: int, names: int, fatal: bool) -> int: ...
    def finish(self) -> int: ...
