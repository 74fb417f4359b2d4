"""Runs a workflow while recording its jobs on tapes, or while replaying them from its baseline's tapes.

chaos/_runtime/replay/ explains tapes. This module decides when they may be used, and retries a run whose
replay goes wrong.
"""

from functools import partial
from typing import get_args

from chaos._engine.outcome import Outcome
from chaos._engine.plan import FaultPlan, Plan, Watch
from chaos._runtime.file_faults import fixed_window, is_named
from chaos._runtime.replay.player import Diverged, Player, Replay
from chaos._runtime.replay.recorder import Recorder
from chaos._runtime.replay.renaming import Renamer
from chaos._runtime.replay.tapes import Call, Startups, Tape, Tapes, Use
from chaos._runtime.supervisor.wire import NEVER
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
# The uses of a file that a fault at each site could affect. A replay hides new files as a real job would.
_USES_AT: dict[str, tuple[Use, ...]] = {"file.read": ("read",), "file.write": ("change",), "file.appear": ()}
_ALL_USES = get_args(Use)  # for any other file site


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
    always may. One at the scheduler's controller may if the tree runs a scheduler command in the fault's
    window. One at a file site may if its `paths` match a file that the tree uses in that window, under the
    name that the replay would give it.
    """
    if any(site.startswith("file.") for site in fault.trigger_sites):
        return True
    window = fixed_window(fault)
    start_ns, end_ns = (time_ns - late_ns for time_ns in window or (-NEVER, NEVER))
    calls_ns = (step.time_ns for step in tape.steps if isinstance(step.action, Call))
    if window and CONTROLLER in fault.sites and any(start_ns <= ns <= end_ns for ns in calls_ns):
        return True
    struck = {
        use for site in fault.sites if site.startswith("file.") for use in _USES_AT.get(site, _ALL_USES)
    }
    return any(
        use in struck
        and start_ns <= last_ns
        and first_ns <= end_ns
        and is_named(rename(name), fault.values["paths"])
        for (name, use), (first_ns, last_ns) in tape.uses.items()
    )
