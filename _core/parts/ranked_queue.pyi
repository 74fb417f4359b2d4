from typing import final

@final
class RankedQueue: ...
