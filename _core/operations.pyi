from chaos._core.hits import Hits
from chaos._core.site import Site

class Operations(Hits):
    sites: dict[str, Site]
    def add_site(self, site: Site) -> None: ...
