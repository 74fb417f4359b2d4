"""`Kind`, the base class through which each kind of system declares its settings and runs a simulation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from chaos import _limits
from chaos._core.kernel.clock import Ending
from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System
from chaos._core.records.ledger import Claim, ItemState, Ledger
from chaos._engine.assemble import assemble
from chaos._engine.fault_templates import FaultTemplate
from chaos._engine.metrics import Metrics
from chaos._engine.outcome import Outcome, outcome_of
from chaos._engine.plan import UNWATCHED, Plan, SiteSpec, Watch
from chaos._settings import Key, Reading, Setting, Table
from chaos._units import format_duration
from chaos._workloads import generate
from chaos._workloads.table import Workload

_ENDED_BY_ITSELF = (int(Ending.FINISHED), int(Ending.ABORTED))


class Kind:
    """The base of all kinds.

    A built-in model sets the class attributes and defines `build`. A kind that runs users' code overrides
    `simulate` instead of `build`.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    item_noun: ClassVar[str] = "item"
    resource_noun: ClassVar[str] = "resource"
    caller_noun: ClassVar[str | None] = None  # who receives errors in `explain`; by default, the kind's name
    wide_items: ClassVar[bool] = False  # whether an item may hold several resources at once
    is_stream: ClassVar[bool] = False  # whether its work is a flow, which is best seen as rates
    keeps_transcript: ClassVar[bool] = False  # whether its notes narrate the whole run, to be shown in order
    settings: ClassVar[tuple[Setting, ...]] = ()
    sites: ClassVar[tuple[SiteSpec, ...]] = ()
    metrics: ClassVar[Metrics] = {}  # besides the common ones
    check_meanings: ClassVar[Mapping[str, str]] = {}  # of the checks that it judges in its own way
    item_columns: ClassVar[tuple[str, ...]] = ()  # the names of the columns in `Outcome.item_details`
    workload_settings: ClassVar[tuple[Setting, ...]] = generate.SETTINGS
    reads_files: ClassVar[bool] = True  # whether [workload] may name a file
    runs_users_code: ClassVar[bool] = False  # otherwise it is a model, which runs from its settings alone
    judge_version = 0  # raise it when verdicts change: journalled runs of another version are rerun

    def declare(
        self, settings: Table, reading: Reading, workload: Callable[[], Workload] | None
    ) -> tuple[tuple[SiteSpec, ...], Metrics]:
        """Returns the sites and metrics, which may depend on the settings.

        It is called even if the scenario has mistakes. An invalid setting is then None, and so is `workload`
        if the [workload] table is invalid.
        """
        return self.sites, self.metrics

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        """Checks the settings against each other and the workload, and fills in what follows from them."""
        return plan

    def why_unavailable(self) -> str | None:
        """Why this machine cannot run the kind, if it cannot."""
        return None

    def begin_campaign(self) -> None:
        """Forgets all that was kept from earlier runs in this process: files may have changed since."""

    def resource_count(self, plan: Plan) -> int | None:
        """How many resources the system has, or None if that is not known before the run."""
        return None

    def asked_for(self, plan: Plan) -> tuple[str, ...]:
        """Metrics to show even if the scenario's `show` omits them, such as `cost` when `price` is set."""
        return ()

    def machine_size(self, plan: Plan) -> int | None:
        """The number of resources onto which an outage file's nodes are mapped, or None if unknown."""
        return self.resource_count(plan) or plan.settings.get("nodes")

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> System:
        raise NotImplementedError

    def workload(self, plan: Plan, seed: int) -> Workload:
        return plan.workload if plan.workload is not None else generate.generate(plan.recipe, seed)

    def simulate(self, plan: Plan, seed: int, watch: Watch = UNWATCHED) -> Outcome:
        return self.simulate_together(plan, [seed], watch)[0]

    def simulate_together(self, plan: Plan, seeds: Sequence[int], watch: Watch) -> list[Outcome]:
        """Simulates a built-in model on several seeds.

        Each phase is done for all seeds before the next begins, which makes better use of the CPU's caches.
        """
        workloads = [self.workload(plan, seed) for seed in seeds]
        kernels = [
            assemble(plan, seed, Ledger(len(workload.duration_ns), 0), watch, workload.ids)
            for seed, workload in zip(seeds, workloads, strict=True)
        ]
        systems = [
            self.build(kernel, plan, workload) for kernel, workload in zip(kernels, workloads, strict=True)
        ]
        for kernel in kernels:
            kernel.run()
        return [
            self.close(system, plan, workload) for system, workload in zip(systems, workloads, strict=True)
        ]

    def close(self, system: System, plan: Plan, workload: Workload | None) -> Outcome:
        """Ends the run and builds its outcome, explaining any items that are stuck or never started."""
        kernel, submit_ns = system.k, None if workload is None else workload.submit_ns
        stranded = system.stranded() if kernel.ending not in _ENDED_BY_ITSELF else ()
        for item, why in stranded:
            kernel.note(item, -1, f"can never run again: {why}")
        outcome = outcome_of(kernel, plan, system.metrics(), 0 if submit_ns is None else int(submit_ns[0]))
        outcome.item_noun, outcome.resource_noun = self.item_noun, self.resource_noun
        if workload is not None:
            outcome.workload, outcome.item_ids = workload, workload.ids
        if stranded:
            (item, why), others = stranded[0], len(stranded) - 1
            outcome.ending_detail = (
                f"{'deadlock' if outcome.ending == Ending.DEADLOCKED else 'stuck'} at "
                f"{format_duration(outcome.end_ns)}: {outcome.item_name(item)} can never run again: {why}"
                + f" (and {others:,} more cannot)"
                * (others > 0)
            )
        if outcome.metrics["lost"]:
            _, first = outcome.count(
                lambda state: state & (ItemState.CLAIM_MASK | ItemState.IS_STARTED) == Claim.UNCLAIMED
            )

            def locate(item: int) -> str | None:
                place = system.whereabouts(item)
                return f"{place[0]} {format_duration(place[1])}" if place else None

            outcome.locate, outcome.whereabouts = locate, locate(first) if first >= 0 else None
        return outcome

    def compare(self, outcome: Outcome, baseline: Outcome) -> dict[str, float]:
        """Metrics that compare a run with its baseline. Called only if the outcome has `shares`."""
        return {}

    def fault_templates(self, site: SiteSpec) -> Sequence[FaultTemplate] | None:
        """What `explore` tries at a site of real code. None for a model, where it tries every fault."""
        return None

    def portable(self, plan: Plan, system: Table) -> tuple[Table, dict[Key, Path]]:
        """Rewrites the [system] table to work from any folder. Also returns the paths added, by key."""
        return system, {}

    def code_in(self, plan: Plan, folder: Path) -> Iterable[Path] | None:
        """The files that affect the runs, in a folder that the scenario names. None means all of them."""
        return None

    def folder_of(self, plan: Plan) -> Path | None:
        """The working directory in which real code starts."""
        return None

    def data_files(self, plan: Plan) -> Iterable[Path]:
        """Further files that a run needs on another machine."""
        return ()


def with_defaults(
    settings: tuple[Setting, ...], without: tuple[str, ...] = (), **defaults: Any
) -> tuple[Setting, ...]:
    return tuple(
        setting._replace(default=defaults.get(setting.name, setting.default))
        for setting in settings
        if setting.name not in without
    )


def amended(plan: Plan, note: str | None = None, **changes: Any) -> Plan:
    """A copy of the plan with these fields changed, and with `note` added to its notes for the user."""
    return msgspec.structs.replace(plan, notes=plan.notes + ((note,) if note else ()), **changes)


def one_slot_each(plan: Plan, slots: int, reading: Reading) -> Plan:
    """Completes the plan of a kind in which an item takes one slot, whatever its size."""
    if slots > _limits.RESOURCES:
        reading.complain(("system",), f"{slots:,} slots in all is past the limit of {_limits.RESOURCES:,}")
    sized = plan.recipe["size"].a != 1 if plan.workload is None else plan.workload.size is not None
    return amended(
        plan, f"sizes are not used: in a {plan.kind}, every item takes one slot" if sized else None
    )
