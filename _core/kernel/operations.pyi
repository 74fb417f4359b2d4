from chaos._core.kernel.calendar import Calendar
from chaos._core.kernel.link import Link
from chaos._core.kernel.resources import Resources
from chaos._core.records.faults import Fault
from chaos._core.records.site import Site

class Operations(Resources):
    faults: list[Fault]
    link: Link | None
    calendar: Calendar | None
    sites: dict[str, Site]
    def add_site(self, site: Site) -> None: ...
