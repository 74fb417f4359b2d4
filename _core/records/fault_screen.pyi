from typing import final

@final
class FaultScreen: ...
