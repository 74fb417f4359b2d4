from typing import final

@final
class Allocator: ...
