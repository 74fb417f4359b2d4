from typing import final

@final
class Mux: ...
