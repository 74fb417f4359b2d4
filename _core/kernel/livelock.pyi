from collections.abc import Callable

from chaos._core.kernel.mtbf_faults import Wear

class Lookout(Wear):
    watcher: Callable[[int, int], None] | None
    patience: int
    barren_events: int
