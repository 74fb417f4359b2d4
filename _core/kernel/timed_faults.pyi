from typing import final

@final
class TimedFaults: ...
