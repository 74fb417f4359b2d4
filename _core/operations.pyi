from chaos._core.clock import Clock
from chaos._core.faults import Fault
from chaos._core.site import Site

class Hooks: ...

class Operations(Clock):
    sites: dict[str, Site]
    faults: list[Fault]
    def add_site(self, site: Site) -> None: ...
    def revive(self, resource: int) -> int: ...
