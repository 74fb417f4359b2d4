from typing import final

@final
class RankedBacklog: ...
