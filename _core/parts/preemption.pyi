from typing import final

@final
class PreemptionOrder: ...
