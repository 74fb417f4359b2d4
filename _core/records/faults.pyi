from enum import IntEnum
from typing import Any, final

AT_RANDOM: int

class Effect(IntEnum):
    EFFECT_FAIL = 0
    EFFECT_CRASH = 1
    EFFECT_DELAY = 2
    EFFECT_HANG = 3
    EFFECT_DROP = 4
    EFFECT_CORRUPT = 5
    EFFECT_STALE = 6
    EFFECT_TRUNCATE = 7
    EFFECT_DUPLICATE = 8

class Per(IntEnum):
    PER_ATTEMPT = 0
    PER_ITEM = 1
    PER_RESOURCE = 2

@final
class Fault:
    index: int
    hits: int
    visits: int
    aimed_here: bool
    def __init__(self, index: int, stream: int, effect: int, **settings: Any) -> None: ...
    def add_item(self, item: int) -> None: ...
    def meet_resource(self, name: str, resource: int) -> None: ...
    def add_resource(self, resource: int) -> None: ...
