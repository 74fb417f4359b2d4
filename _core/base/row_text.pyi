from typing import Any

from numpy.typing import NDArray

def format_rows(
    fields: list[bytes | NDArray[Any] | tuple[list[bytes], NDArray[Any]]], count: int
) -> bytes: ...
