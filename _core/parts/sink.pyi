from typing import final

@final
class Sink:
    out_of_order: int
    first_late: int
    overtaken_by: int
