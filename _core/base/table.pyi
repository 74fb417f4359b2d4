from typing import Self, final

# A Table is not a bytearray, but before Python 3.12 NumPy's stubs accept no other type for a buffer.
@final
class Table(bytearray):
    rows: int
    def __new__(cls, width: int, rows: int = 0) -> Self: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
