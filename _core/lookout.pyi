from collections.abc import Callable

from chaos._core.strikes import Strikes

class Lookout(Strikes):
    watcher: Callable[[int, int], None] | None
    patience: int
    barren_events: int
