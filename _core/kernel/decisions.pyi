from collections.abc import Sequence

from chaos._core.kernel.operations import Operations

class Decisions(Operations):
    item_ids: Sequence[int] | Sequence[str] | None
