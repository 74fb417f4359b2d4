from typing import final

@final
class Ends: ...
