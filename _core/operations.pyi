from chaos._core.calendar import Calendar
from chaos._core.hits import Hits
from chaos._core.link import Link
from chaos._core.site import Site

class Operations(Hits):
    link: Link | None
    calendar: Calendar | None
    sites: dict[str, Site]
    def add_site(self, site: Site) -> None: ...
