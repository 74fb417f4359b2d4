"""The kind `workflow`: any command line, and all that it starts, on virtual time with a simulated Slurm.

supervisor.py drives the processes, and world.py joins them to the kernel. session.py is one run in a
copy of the user's folder, twin.py judges it, and execute.py is `chaos-sim exec`.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from chaos._engine.kind import Kind, amended, with_defaults
from chaos._engine.mishaps import Mishap
from chaos._engine.outcome import Outcome
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._hosting.repeats import require_alike
from chaos._schedulers import configuration
from chaos._schedulers.mishaps import cluster_mishaps
from chaos._schedulers.sites import CLUSTER_SITES, DAEMON_SITES, command_site
from chaos._settings import Key, Reading, Table
from chaos._workflow import files, folder, supervisor, twin
from chaos._workflow.main_command import MAIN
from chaos._workflow.mishaps import MISHAPS
from chaos._workflow.session import run_once
from chaos._workflow.settings import SETTINGS
from chaos._workflow.world import COMMANDS
from chaos._workloads import generate
from chaos._workloads.table import Workload

_BY_THE_TWIN = frozenset({"nothing-lost", "truthful", "no-duplicates", "no-leaks"})
_MOST_TWINS = 256


class WorkflowKind(Kind):
    """Every run with faults needs its twin, so a campaign keeps the twins that it has run."""

    name = "workflow"
    summary = "any command line and all that it starts, unedited, on virtual time, with jobs that really run"
    runs_users_code = True
    keeps_transcript = True
    item_noun = "job"
    resource_noun = "node"
    settings = SETTINGS
    sites = (
        MAIN,
        *CLUSTER_SITES,
        *DAEMON_SITES,
        *(command_site(name, command.is_query) for name, command in COMMANDS.items()),
        *files.SITES,
    )
    metrics: ClassVar[Mapping[str, str]] = {
        "commands": "scheduler commands that were run",
        "jobs": "jobs that were submitted",
        "restarts": "times that the command was started again",
        "interventions": "times that real time had to decide something; a run with none repeats exactly",
    }
    check_meanings: ClassVar[Mapping[str, str]] = {
        "completes": "the command, after its last restart, exits 0",
        "nothing-lost": "every output is there at the end",
        "truthful": "if the command exits 0, its outputs are there by then, and as they are without faults",
        "no-duplicates": "no job runs to a successful end more often than without faults",
        "no-leaks": "no job outlives the command, unless some do without faults",
    }
    workload_settings = with_defaults(
        generate.SETTINGS, without=("arrival", "size", "output", "graph"), items=1000, duration=0
    )

    def __init__(self) -> None:
        self._twins: dict[str, twin.Facts] = {}

    def why_unavailable(self) -> str | None:
        return supervisor.why_unavailable()

    def begin_campaign(self) -> None:
        self._twins.clear()  # programs outside the folder may have changed

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        configuration.check(plan.settings, reading)
        home = (plan.settings["folder"] or reading.folder_of(("system", "folder"))).resolve()
        reading.files["system", "folder"] = home  # so that a stored result names it, and a journal watches it
        plan = amended(plan, settings=plan.settings | {"folder": home})
        if stale := folder.outputs_among_inputs(home, plan.settings["outputs"], plan.settings["files"]):
            plan = amended(
                plan, f"the output {stale[0]} is in the folder already, so each run begins with it"
            )
        if plan.settings["accept"] and plan.settings["stop_at"]:
            plan = amended(plan, "accept is used only if the command exits before stop_at")
        return plan

    def mishaps(self, site: SiteSpec) -> Sequence[Mishap]:
        return cluster_mishaps(site) or MISHAPS[site.name]

    def portable(self, plan: Plan, system: Table) -> tuple[Table, dict[Key, Path]]:
        home = plan.settings["folder"]
        system = {key: value for key, value in system.items() if key != "log"}
        return system | {"folder": str(home)}, {("system", "folder"): home}

    def code_in(self, plan: Plan, folder: Path) -> Iterable[Path]:
        return [path for path in _inputs(plan) if path.is_file()]

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        workload, inputs = self.workload(plan, seed), _inputs(plan)
        key = _twin_key(plan, seed, workload, inputs)
        calm = self._twins.get(key)
        has_faults = any(fault.values["rate"] > 0 for fault in plan.faults)
        unlogged = amended(plan, settings=plan.settings | {"log": None})
        if has_faults and calm is None:
            _, calm, _ = run_once(unlogged.without_faults(), seed, workload, UNWATCHED, inputs, None)
        guide = calm if has_faults else None
        outcome, facts, history = run_once(plan, seed, workload, watch, inputs, guide)
        if plan.settings["twice"]:
            unwatched = Watch(moments=watch.moments)  # which changes the calls that are stopped
            require_alike(history, run_once(unlogged, seed, workload, unwatched, inputs, guide)[2])
        calm = guide or facts
        if calm.outliving is not None and len(self._twins) < _MOST_TWINS:  # no limit cut it short
            self._twins[key] = calm
        outcome.judged = twin.verdicts(
            facts, calm, bool(plan.settings["outputs"]), bool(plan.settings["accept"])
        )
        outcome.unjudged = (_BY_THE_TWIN - set(outcome.judged)) | {"attributed"}
        return outcome


def _inputs(plan: Plan) -> list[Path]:
    return folder.inputs(plan.settings["folder"], plan.settings["files"], but=plan.settings["log"])


def _twin_key(plan: Plan, seed: int, workload: Workload, inputs: Sequence[Path]) -> str:
    """All that a run without faults depends on. A policy at `main` acts only after a fault."""
    policies = [(one.kind, one.sites, one.make) for one in plan.policies if one.sites != ("main",)]
    stats = [(path, path.lstat().st_mtime_ns, path.lstat().st_size) for path in inputs if not path.is_dir()]
    return repr(hash((repr((plan.settings, policies, stats, os.environ)), seed, bytes(workload.duration_ns))))


KIND = WorkflowKind()
