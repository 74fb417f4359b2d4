"""The kind `program`: a user's real Python code, in a process of its own, on the kernel's clock.

This process holds the kernel, the simulated commands, and the conversation with the program (session.py).
guest/ is all that runs beside the program itself.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import ClassVar

from chaos import _imports
from chaos._engine.kind import Kind, with_defaults
from chaos._engine.mishaps import Mishap, usual_mishaps
from chaos._engine.outcome import Outcome
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._hosting.repeats import require_alike
from chaos._program import adapter
from chaos._program.child import files_to_copy
from chaos._program.command_set import FAMILIES, CommandSet
from chaos._program.session import Session
from chaos._program.settings import SETTINGS, module_target
from chaos._schedulers import configuration
from chaos._schedulers.mishaps import cluster_mishaps
from chaos._schedulers.sites import CLUSTER_SITES, DAEMON_SITES, command_site, site_of
from chaos._settings import Key, Reading, Table
from chaos._workloads import generate
from chaos._workloads.table import Workload


class ProgramKind(Kind):
    """Declares a site for each command and each of the driver's own, and runs a session for each seed."""

    name = "program"
    summary = "your own Python code, unedited, on virtual time, with simulated Slurm and HTCondor"
    runs_users_code = True
    item_noun = "job"
    resource_noun = "node"
    settings = SETTINGS
    sites = (
        *(
            command_site(name, command.is_query)
            for family in FAMILIES.values()
            for name, command in family.items()
        ),
        *CLUSTER_SITES,
        *DAEMON_SITES,
    )
    metrics: ClassVar[Mapping[str, str]] = {
        "commands": "commands that the program ran",
        "jobs": "jobs that it submitted",
        "drained_busy": "HTCondor machines that it drained while they had work",
    }
    workload_settings = with_defaults(
        generate.SETTINGS, without=("arrival", "size", "output", "graph"), items=1000, duration="10m"
    )

    def declare(
        self, settings: Table, reading: Reading, workload: Callable[[], Workload] | None
    ) -> tuple[tuple[SiteSpec, ...], Mapping[str, str]]:
        if settings["run"] is None or any(key[:1] == ("system",) for key, _ in reading.problems):
            return (), {}
        if settings["folder"] and settings["run"].is_module:
            settings["run"] = module_target(settings["run"].name, settings["folder"])
        commands = CommandSet(settings).commands
        sites = {site_of(name): command_site(name, command.is_query) for name, command in commands.items()}
        for glob, name in (settings["aliases"] or {}).items():
            if name not in commands:
                reading.complain(("system", "aliases", glob), f"{name!r} is not in system.commands")
        configuration.check(settings, reading)
        own_sites, own_metrics = adapter.declared(settings["run"].findings, reading)
        sites |= {site.name: site for site in CLUSTER_SITES if settings["commands"]}
        if FAMILIES["slurm"] in (settings["commands"] or ()):
            sites |= {site.name: site for site in DAEMON_SITES}
        # A driver's own site keeps its name, even if that is a daemon's.
        sites |= {site.name: site for site in own_sites}
        return tuple(sites.values()), {**self.metrics, **own_metrics}

    def mishaps(self, site: SiteSpec) -> list[Mishap]:
        return cluster_mishaps(site) or usual_mishaps(site)

    def portable(self, plan: Plan, system: Table) -> tuple[Table, dict[Key, Path]]:
        system, target = {key: value for key, value in system.items() if key != "log"}, plan.settings["run"]
        if not target.is_module:
            return system, {}
        return system | {"folder": str(target.folder)}, {("system", "folder"): target.folder}

    def code_in(self, plan: Plan, folder: Path) -> Iterable[Path]:
        return _imports.top_level_files(folder, plan.settings["run"].name)

    def data_files(self, plan: Plan) -> Iterable[Path]:
        patterns = plan.settings["files"]
        files = files_to_copy(plan.settings["run"].folder.resolve(), patterns)
        return [path for path in files if patterns or not path.name.startswith(".")]  # which may hold secrets

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        first = Session(plan, seed, self.workload(plan, seed), watch)
        outcome = first.run()
        if plan.settings["twice"]:
            second = Session(plan, seed, self.workload(plan, seed), UNWATCHED)
            second.run()
            require_alike(first.history, second.history)
        return outcome


KIND = ProgramKind()
