from typing import final

@final
class ArrivalBacklog: ...
