from typing import final

@final
class Requests: ...
