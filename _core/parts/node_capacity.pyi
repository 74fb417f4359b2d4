from typing import final

@final
class NodeCapacity: ...
