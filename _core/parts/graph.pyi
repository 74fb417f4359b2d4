from typing import final

@final
class Graph:
    def whereabouts(self, item: int) -> tuple[str, int]: ...
