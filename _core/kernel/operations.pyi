from chaos._core.kernel.attachments import Attachments
from chaos._core.kernel.calendar import Calendar
from chaos._core.records.faults import Fault
from chaos._core.records.site import Site

class Operations(Attachments):
    faults: list[Fault]
    calendar: Calendar | None
    sites: dict[str, Site]
    def add_site(self, site: Site) -> None: ...
