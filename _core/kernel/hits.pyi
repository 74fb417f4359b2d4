from typing import final

@final
class Hits: ...
