from typing import final

@final
class Hours: ...
