"""Runs a workflow while recording its jobs on tapes, or while replaying them from its baseline's tapes.

chaos/_runtime/replay/ explains tapes. This module decides when they may be used, and retries a run whose
replay goes wrong.
"""

from collections.abc import Iterator
from functools import partial

from chaos._engine.outcome import Outcome
from chaos._engine.plan import FaultPlan, Plan, Watch
from chaos._runtime.file_faults import fixed_window, is_named
from chaos._runtime.replay.player import Diverged, Player, Replay
from chaos._runtime.replay.recorder import Recorder
from chaos._runtime.replay.renaming import Renamer
from chaos._runtime.replay.tapes import Call, Look, Startups, Step, StepKind, Tape, Tapes
from chaos._schedulers.sites import CONTROLLER
from chaos._workflow.judging.facts import Facts
from chaos._workflow.session import run_once
from chaos._workloads.table import Workload

# When a replay diverges, the run starts again. If it `may_approximate` (see `Watch`), the first so many
# retries drop only the tapes that diverged. Later retries, and all those of other runs, also drop every tape
# that had not been played to its end.
_MOST_NEW_STARTS = 3
# Any of these settings rules replay out. Either the setting needs a job's real processes, or starting the run
# again would repeat real side effects.
_SETTINGS_AGAINST = ("plain", "twice", "log", "stop_at", "writable", "network")
# A fault at one of these sites rules replay out too.
_SITES_AGAINST = {"process", "clock"}


def _may_replay(plan: Plan) -> bool:
    return not any(plan.settings[name] for name in _SETTINGS_AGAINST) and not plan.settings["drivers"].calls


def new_tapes(watch: Watch) -> Tapes:
    """Empty tapes for a baseline.

    For `explore` they also get a file for start-ups: snapshots of processes that have finished their imports,
    which later runs restore. Only `explore` makes enough runs from one baseline to repay saving those.
    """
    return Tapes(Startups() if watch.injection_points else None)


def run_and_tape(
    plan: Plan, seed: int, workload: Workload, watch: Watch, tapes: Tapes
) -> tuple[Outcome, Facts, list[str]]:
    """Like `run_once`, for a run without faults. It fills in `tapes`."""
    if not _may_replay(plan):
        return run_once(plan, seed, workload, watch)
    outcome, facts, history = run_once(plan, seed, workload, watch, supervisor=partial(Recorder, tapes))
    facts.kept_bytes += tapes.size + (tapes.startups.size if tapes.startups else 0)
    return outcome, facts, history


def run_and_replay(
    plan: Plan, seed: int, workload: Workload, watch: Watch, baseline: Facts, tapes: Tapes
) -> tuple[Outcome, Facts, list[str]]:
    """Like `run_once`, with jobs replayed. The run restarts whenever a job diverges from its tape midway."""
    may_replay = _may_replay(plan) and all(_SITES_AGAINST.isdisjoint(fault.sites) for fault in plan.faults)
    usable = set(tapes.all()) if may_replay else set()

    def allows(tape: Tape, start_ns: int, rename: Renamer) -> bool:
        """Whether no fault may hit the tape's tree, if it starts then, or the steps that it runs."""
        late_ns, own = start_ns - tape.start.time_ns, {tape, *tapes.of_its_job(tape)}
        return tape in usable and not any(
            _may_strike(fault, one, late_ns, rename) for fault in plan.faults for one in own
        )

    starts_left = _MOST_NEW_STARTS * watch.may_approximate
    startups = tapes.startups if may_replay and tapes.startups and tapes.startups.size else None
    while usable or startups:
        replay = Replay(tapes, allows, watch.may_approximate, startups)
        try:
            outcome, facts, history = run_once(
                plan, seed, workload, watch, baseline, supervisor=partial(Player, replay)
            )
        except Diverged as diverged:
            if diverged.by_startup:
                startups = None
            else:
                usable = (usable if starts_left > 0 else usable & set(replay.finished)) - diverged.tapes
                starts_left -= 1
        else:
            outcome.replayed, outcome.is_approximate = len(replay.finished), replay.is_approximate
            outcome.skipped_startups = replay.skipped_startups
            return outcome, facts, history
    return run_once(plan, seed, workload, watch, baseline)


def _may_strike(fault: FaultPlan, tape: Tape, late_ns: int, rename: Renamer) -> bool:
    """Whether the fault may hit the taped tree's files or commands, which a replay would hide.

    The replay would begin `late_ns` later than the tape did. A fault that is triggered by a file operation
    always may, and so may one that hides new files, if the tree lists a folder. Otherwise, a fault with a
    fixed time window cannot hit a tree that runs wholly outside it, and one at the scheduler's controller
    hits any tree in its window that runs a scheduler command. Failing those, the fault may hit if it is at a
    file site and its `paths` match a file that the tree used, under the name that the replay would give it.
    """
    if any(site.startswith("file.") for site in fault.trigger_sites):
        return True
    if "file.appear" in fault.sites and any(_is_listing(step) for step in tape.steps):
        return True
    if window := fixed_window(fault):
        if window[1] < tape.start.time_ns + late_ns or tape.steps[-1].time_ns + late_ns < window[0]:
            return False
        if CONTROLLER in fault.sites and any(isinstance(step.action, Call) for step in tape.steps):
            return True
    return any(is_named(rename(name), fault.values["paths"]) for name in _names_at(fault.sites, tape))


def _is_listing(step: Step) -> bool:
    return isinstance(step.action, Look) and step.action.kind == StepKind.LISTING


def _names_at(sites: tuple[str, ...], tape: Tape) -> Iterator[str]:
    """The names of the taped tree's files that a fault at these sites could affect."""
    for site in sites:
        if site.startswith("file."):
            yield from tape.names_written if site != "file.read" else ()
            yield from tape.names_read if site != "file.write" else ()
            yield from tape.names_seen if site not in ("file.read", "file.write") else ()
