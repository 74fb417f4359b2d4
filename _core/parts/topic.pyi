from typing import final

@final
class Topic: ...
