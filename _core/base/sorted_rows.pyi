from typing import final

@final
class SortedRows: ...
