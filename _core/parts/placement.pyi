from typing import final

@final
class Placement: ...
