"""The kind `workflow`: any command line, and all that it starts, on virtual time with a simulated Slurm.

It is built on `_runtime/`. session.py is one run, judging/ compares a run with its baseline from
baselines.py, and execute.py is `chaos-sim exec`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from chaos._engine.fault_templates import FaultTemplate, usual_templates
from chaos._engine.kind import Kind, amended
from chaos._engine.metrics import Metrics
from chaos._engine.outcome import Outcome
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._fingerprints import Input
from chaos._hosting.repeats import require_alike
from chaos._runtime import file_faults, folder
from chaos._runtime.command_settings import declare, drivers_in
from chaos._runtime.commands.command_set import CommandSet
from chaos._runtime.commands.fault_templates import cluster_templates
from chaos._runtime.processes.main_command import MAIN
from chaos._runtime.services import sites as node_sites
from chaos._runtime.supervisor import client as supervisor
from chaos._runtime.world import JOB_COLUMNS
from chaos._schedulers import configuration, hours, needs
from chaos._settings import Key, Reading, Table
from chaos._workflow.baselines import Baseline, Baselines
from chaos._workflow.exploring.service_templates import SERVICE_TEMPLATES
from chaos._workflow.exploring.templates import FAULT_TEMPLATES
from chaos._workflow.judging import VERSION, addresses
from chaos._workflow.judging.facts import Facts
from chaos._workflow.judging.verdicts import Judge
from chaos._workflow.replaying import new_tapes, run_and_replay, run_and_tape
from chaos._workflow.session import run_once
from chaos._workflow.settings import SETTINGS
from chaos._workloads.table import Workload

# The checks that a driver's claims about its items can also decide: see `_judge`.
_CHECKS_OF_CLAIMS = frozenset({"nothing-lost", "truthful", "no-duplicates", "attributed"})


class WorkflowKind(Kind):
    """Runs a command line under faults, and judges it against its baseline, which a campaign caches."""

    name = "workflow"
    summary = "any command line and all that it starts, unedited, on virtual time, with jobs that really run"
    runs_users_code = True
    judge_version = VERSION
    keeps_transcript = True
    item_noun = "job"
    resource_noun = "node"
    settings = SETTINGS
    sites = (
        MAIN,
        *CommandSet({"commands": ["slurm"], "aliases": {}}, runs_jobs=True).sites(),
        *file_faults.SITES,
        *node_sites.SITES,
    )
    item_columns = JOB_COLUMNS
    metrics: ClassVar[Metrics] = {
        "commands": "scheduler commands that were run",
        "jobs": "jobs that were submitted",
        "restarts": "times that the command was started again",
        "interventions": "times that real time had to decide something; a run with none repeats exactly",
        **hours.METRICS,
    }
    check_meanings: ClassVar[Mapping[str, str]] = {
        "completes": "the command, after its last restart, exits 0",
        "nothing-lost": "every output is made by the end, and no line of a once file is lacking",
        "truthful": "if the command exits 0, its outputs are there in time, and as they are without faults",
        "no-duplicates": "no effect is made more often than without faults",
        "no-leaks": "no job outlives the command unless it does without faults, and none waits for ever",
    }
    workload_settings = needs.workload_settings(duration=0)

    def __init__(self) -> None:
        self._baselines = Baselines()

    def why_unavailable(self) -> str | None:
        return supervisor.why_unavailable()

    def begin_campaign(self) -> None:
        self._baselines.clear()  # what is at a writable path or an allowed address may have changed

    def declare(
        self, settings: Table, reading: Reading, workload: Callable[[], Workload] | None
    ) -> tuple[tuple[SiteSpec, ...], Metrics]:
        if any(key[:2] in (("system", "commands"), ("system", "aliases")) for key, _ in reading.problems):
            return (), {}
        home, drivers = settings["folder"] or reading.folder_of(("system", "folder")), []
        for key in ("run", "resume"):
            try:
                drivers += drivers_in(settings[key] or "", home)
            except ValueError as error:
                reading.complain(("system", key), str(error))
        own = (MAIN, *file_faults.SITES, *node_sites.SITES)
        sites, metrics = declare(settings, reading, drivers, runs_jobs=True, own=own)
        cost = {} if settings["price"] is None else hours.COSTS
        return sites, {**self.metrics, **cost, **metrics}

    def asked_for(self, plan: Plan) -> tuple[str, ...]:
        return () if plan.settings["price"] is None else ("cost",)

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        settings = configuration.complete(plan.settings, reading)
        home = (plan.settings["folder"] or reading.folder_of(("system", "folder"))).resolve()
        reading.files["system", "folder"] = home  # so that a stored result names it
        cluster = configuration.node_names(settings) if "node" in {one.name for one in plan.sites} else ()
        faults = node_sites.with_nodes_named(plan.faults, settings["services"], cluster, reading)
        note = configuration.note_on(settings)
        return amended(plan, note, settings=settings | {"folder": home}, faults=faults)

    def fault_templates(self, site: SiteSpec) -> Sequence[FaultTemplate]:
        shared, own = cluster_templates(site), (FAULT_TEMPLATES | SERVICE_TEMPLATES).get(site.name)
        return usual_templates(site) if shared is None and own is None else [*(shared or ()), *(own or ())]

    def portable(self, plan: Plan, system: Table) -> tuple[Table, dict[Key, Path]]:
        home = plan.settings["folder"]
        system = {key: value for key, value in system.items() if key != "log"}
        return system | {"folder": str(home)}, {("system", "folder"): home}

    def code_in(self, plan: Plan, folder: Path) -> Iterable[Path]:
        return ()  # none are listed ahead: the supervisor records the files that a run really uses

    def folder_of(self, plan: Plan) -> Path:
        return Path(plan.settings["folder"])

    def data_files(self, plan: Plan) -> Iterable[Path]:
        return folder.files_to_send(plan.settings["folder"], plan.settings["files"])

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        workload = self.workload(plan, seed)
        inputs: set[Input] = set()
        has_faults = any(fault.values["rate"] > 0 for fault in plan.faults)
        known = self._baselines.get(plan, seed, workload, asker=watch) if has_faults else None
        # `guide` is the baseline's facts, if this run has faults. `own` is `watch`, changed to collect the
        # real files that the run reads in `inputs`.
        guide, own = known.facts if known else None, watch._replace(read=inputs.update)
        if known:
            outcome, facts, history = run_and_replay(
                plan, seed, workload, own if watch.read else watch, known.facts, known.tapes
            )
            baseline = known
        elif watch.is_last and not watch.read:  # no later run needs tapes or a cached baseline
            outcome, facts, history = run_once(plan, seed, workload, watch)
            baseline = Baseline(plan, seed, workload, facts)
        else:
            tapes = new_tapes(watch)
            outcome, facts, history = run_and_tape(plan, seed, workload, own, tapes)
            baseline = self._baselines.get(plan, seed, workload, facts, inputs, tapes, watch)
        unlogged = amended(plan, settings=plan.settings | {"log": None})
        # For repeats of this run. Collecting injection points changes which system calls stop, so a repeat
        # must collect them too.
        unwatched = Watch(injection_points=watch.injection_points)  # nothing else is observed
        if plan.settings["twice"] and not outcome.no_verdict:
            require_alike(history, run_once(unlogged, seed, workload, unwatched, guide)[2])
        outcome.baseline_activity = guide.activity if guide else None
        needed = None if baseline.facts.failure else baseline.facts.useful_hours
        hours.settle(outcome.metrics, needed, plan.settings["price"])
        _judge(outcome, facts, baseline.facts, lambda: baseline.second, plan.settings)
        # With randomised memory addresses, a violation may be chance, so it must recur in repeats.
        if any(outcome.judged.values()) and not supervisor.this_host().fixed_addresses:

            def judge_again(number: int) -> Outcome:
                again, repeated, _ = run_once(unlogged, seed, workload, unwatched, guide)
                _judge(again, repeated, baseline.repeat(number), lambda: baseline.second, plan.settings)
                return again

            addresses.confirm(outcome, facts, baseline.facts, judge_again)
        if watch.read:
            watch.read(frozenset(inputs | baseline.inputs))
        return outcome


def _judge(
    outcome: Outcome, facts: Facts, baseline: Facts, second: Callable[[], Facts], settings: Table
) -> None:
    """Judges the run against the baseline. `second` gives the second baseline, if that is needed.

    If the command runs drivers that make claims about their items, a check in `_CHECKS_OF_CLAIMS` that passes
    this comparison is left to be decided by those claims.
    """
    by_claims = _CHECKS_OF_CLAIMS - outcome.unjudged if settings["drivers"].calls else set()
    Judge(facts, baseline, second, settings).fill_in(outcome)
    outcome.judged = {name: found for name, found in outcome.judged.items() if found or name not in by_claims}
    outcome.unjudged -= by_claims


KIND = WorkflowKind()
