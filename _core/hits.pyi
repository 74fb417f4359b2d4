from chaos._core.faults import Fault
from chaos._core.resources import Resources

class Hits(Resources):
    faults: list[Fault]
