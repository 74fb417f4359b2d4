"""The declaration of `kind = "program"`, which runs one Python script or module on virtual time.

The program can submit jobs to the simulated scheduler. They take simulated time, but their scripts are not
executed.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import ClassVar

from chaos import _imports
from chaos._engine.fault_templates import FaultTemplate, usual_templates
from chaos._engine.kind import Kind, amended
from chaos._engine.outcome import Outcome
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._hosting.repeats import require_alike
from chaos._program.session import run_once
from chaos._program.settings import SETTINGS, module_target
from chaos._runtime.command_settings import declare
from chaos._runtime.commands.command_set import SCHEDULERS, CommandSet
from chaos._runtime.commands.fault_templates import cluster_templates
from chaos._runtime.folder import files_to_send
from chaos._runtime.supervisor import client as supervisor
from chaos._runtime.world import JOB_COLUMNS
from chaos._schedulers import configuration, needs
from chaos._settings import Key, Reading, Table
from chaos._workloads.table import Workload


class ProgramKind(Kind):
    """Judges a program by how it exits, which jobs it leaves behind, and what it claims via `chaos.program`.

    Unlike a workflow, it is not compared with a baseline run.
    """

    name = "program"
    summary = "your own Python code, unedited, on virtual time, with simulated Slurm and HTCondor"
    runs_users_code = True
    judge_version = 2
    item_noun = "job"
    resource_noun = "node"
    settings = SETTINGS
    sites = tuple(CommandSet({"commands": list(SCHEDULERS), "aliases": {}}, runs_jobs=False).sites())
    item_columns = JOB_COLUMNS
    metrics: ClassVar[Mapping[str, str]] = {
        "commands": "commands that the program ran",
        "jobs": "jobs that it submitted",
        "drained_busy": "HTCondor machines that it drained while they had work",
    }
    workload_settings = needs.workload_settings(duration="10m")

    def why_unavailable(self) -> str | None:
        return supervisor.why_unavailable()

    def declare(
        self, settings: Table, reading: Reading, workload: Callable[[], Workload] | None
    ) -> tuple[tuple[SiteSpec, ...], Mapping[str, str]]:
        if settings["run"] is None or any(key[:1] == ("system",) for key, _ in reading.problems):
            return (), {}
        if settings["folder"] and settings["run"].is_module:
            settings["run"] = module_target(settings["run"].name, settings["folder"])
        sites, metrics = declare(settings, reading, [settings["run"].source], runs_jobs=False)
        return sites, {**self.metrics, **metrics}

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        settings = configuration.complete(plan.settings, reading)
        return amended(plan, configuration.note_on(settings), settings=settings)

    def fault_templates(self, site: SiteSpec) -> list[FaultTemplate]:
        return cluster_templates(site) or usual_templates(site)

    def portable(self, plan: Plan, system: Table) -> tuple[Table, dict[Key, Path]]:
        system, target = {key: value for key, value in system.items() if key != "log"}, plan.settings["run"]
        if not target.is_module:
            return system, {}
        return system | {"folder": str(target.folder)}, {("system", "folder"): target.folder}

    def code_in(self, plan: Plan, folder: Path) -> Iterable[Path]:
        return _imports.top_level_files(folder, plan.settings["run"].name)

    def folder_of(self, plan: Plan) -> Path:
        return Path(plan.settings["run"].folder).resolve()

    def data_files(self, plan: Plan) -> Iterable[Path]:
        """The files to send to another machine: `system.files`, or else small ones beside the program.

        The default takes files of up to 1 MiB, except hidden ones, which may hold secrets.
        """
        home, patterns = self.folder_of(plan), plan.settings["files"]
        if patterns is not None:
            return files_to_send(home, patterns)
        beside = (path for path in home.glob("[!.]*") if path.is_file() and os.access(path, os.R_OK))
        return [path for path in beside if path.stat().st_size <= 2**20]

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        outcome, history = run_once(plan, seed, self.workload(plan, seed), watch)
        if plan.settings["twice"]:
            require_alike(history, run_once(plan, seed, self.workload(plan, seed), UNWATCHED)[1])
        return outcome


KIND = ProgramKind()
