from chaos._core.faults import Fault
from chaos._core.policy import Policy

from chaos._engine.plan import SiteSpec

class Site:
    name: str
    index: int
    crossings: int
    hollow_successes: int
    faults: list[Fault]
    policies: list[Policy]
    triggers: list[Fault]
    runs_on: Site | None
    def __init__(self, spec: SiteSpec, runs_on: Site | None = None) -> None: ...
    def add_fault(self, fault: Fault) -> None: ...
    def add_trigger(self, fault: Fault) -> None: ...
    def add_policy(self, policy: Policy) -> None: ...
