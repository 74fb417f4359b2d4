from collections.abc import Callable
from typing import Any, final

import simpy
from chaos._core.hosting.operation import Operation

@final
class Site:
    def __init__(self, host: Any, name: str) -> None: ...
    def __call__(
        self,
        work: float | Callable[[], Any] = 0,
        item: object = None,
        *,
        resource: int | str | None = None,
        value: Any = None,
        apply: Callable[[], object] | None = None,
    ) -> simpy.Event: ...
    def _ask(
        self,
        event: simpy.Event,
        work: Any,
        item: object,
        resource: object,
        value: Any,
        effect: Callable[[], object] | None,
    ) -> None: ...

class ModelOperation(Operation):
    asked_at: Site
    event: simpy.Event
    work: Any
    effect: Callable[[], object] | None
    caller: Any
    def forget(self) -> None: ...
