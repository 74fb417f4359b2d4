from chaos._core.kernel.calendar import Calendar
from chaos._core.kernel.hits import Hits
from chaos._core.kernel.link import Link
from chaos._core.records.site import Site

class Operations(Hits):
    link: Link | None
    calendar: Calendar | None
    sites: dict[str, Site]
    def add_site(self, site: Site) -> None: ...
