from typing import final

from chaos._core.records.faults import Fault
from chaos._core.records.policy import Policy

from chaos._engine.plan import SiteSpec

@final
class Site:
    name: str
    index: int
    visits: int
    false_successes: int
    faults: list[Fault]
    policies: list[Policy]
    triggers: list[Fault]
    runs_on: Site | None
    def __init__(self, spec: SiteSpec, runs_on: Site | None = None) -> None: ...
    def add_fault(self, fault: Fault) -> None: ...
    def add_trigger(self, fault: Fault) -> None: ...
    def add_policy(self, policy: Policy) -> None: ...
