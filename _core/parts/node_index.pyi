from typing import final

@final
class NodeIndex: ...
