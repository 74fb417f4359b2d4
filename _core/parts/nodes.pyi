from typing import final

@final
class Nodes: ...
