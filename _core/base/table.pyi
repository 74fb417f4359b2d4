from typing import Self, final

# It is no bytearray, but before Python 3.12 NumPy's stubs accept no other word for a buffer.
@final
class Table(bytearray):
    rows: int
    def __new__(cls, width: int, rows: int = 0) -> Self: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
