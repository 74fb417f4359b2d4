from chaos._core.base.table import Table
from chaos._core.records.ledger import Log
from numpy import int64
from numpy.typing import NDArray

def pair(log: Log) -> Table: ...
def lanes(
    threads: NDArray[int64], starts: NDArray[int64], ends: NDArray[int64], by_end: NDArray[int64]
) -> Table: ...
