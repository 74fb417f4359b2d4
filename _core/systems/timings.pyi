from typing import final

@final
class Timings: ...
