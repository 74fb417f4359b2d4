from chaos._core.kernel.resources import Resources
from chaos._core.records.faults import Fault

class Hits(Resources):
    faults: list[Fault]
