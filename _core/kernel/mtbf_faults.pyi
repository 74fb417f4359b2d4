from typing import final

@final
class MtbfFaults: ...
