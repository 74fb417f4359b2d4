from enum import IntEnum
from typing import Any, Self, final

from chaos._core.base.table import Table

LOG_LIMIT: int

class Claim(IntEnum):
    UNCLAIMED = 0
    DONE = 1
    FAILED = 2
    SKIPPED = 3

class ItemState(IntEnum):
    CLAIM_MASK = 3
    ONE_EFFECT = 4
    MANY_EFFECTS = 8
    EFFECT_MASK = 12
    IS_FLAWED = 16
    IS_TOUCHED = 32
    IS_STARTED = 64
    WAS_EARLY = 128

class ResourceState(IntEnum):
    IS_DOWN = 1
    IS_QUARANTINED = 2
    WAS_HIT = 4
    WAS_HARMED = 8
    IS_CRASHED = 16
    IS_RESTARTING = 32

class Names(IntEnum):
    NAMES_SITE = 1
    NAMES_ITEM = 2
    NAMES_RESOURCE = 4
    SPARED_RESOURCE = 8

class What(IntEnum):
    BEGAN = 0
    HIT = 1
    TOOK_EFFECT = 2
    REPLIED = 3
    ERRED = 4
    STOPPED = 5
    ACTED = 6
    REPORTED = 7
    CLAIMED = 8
    WENT_DOWN = 9
    CAME_UP = 10
    NOTED = 11

@final
class Log:
    table: Table
    count: int

@final
class Gauge:
    name: str
    level: int
    peak: int
    cap: int
    def adjust(self, amount: int) -> None: ...

@final
class Ledger:
    items: int
    open: int
    kept: int
    state_table: Table
    retry_table: Table
    more_retry_table: Table
    time_table: Table | None
    cause_table: Table
    resource_table: Table
    report_table: Table
    all_attempts: int
    last_claim_ns: int
    last_hit_ns: int
    recovered_ns: int
    duplicates: int
    hits: Log
    gauges: list[Gauge]
    texts: list[Any]
    def __new__(cls, items: int, resources: int, kept: int = -1) -> Self: ...
    def keep_times(self) -> None: ...
    def intern(self, text: object) -> int: ...
    def gauge(self, name: str, cap: int) -> Gauge: ...
    def add_resources(self, count: int) -> int: ...
    def owe(self, count: int) -> int: ...
    def counts(self, tally: dict[int, tuple[int, int]]) -> dict[str, float]: ...
    def tally(self) -> dict[int, tuple[int, int]]: ...
