"""The input and output of one run in a search.

A `Case` is a variant with other faults, and perhaps a smaller system. A `Trial` is the result of running one.
"""

import re

import msgspec
import numpy as np

from chaos._campaign.executing.inputs import portable
from chaos._campaign.one_run import judge, simulate, variant_of
from chaos._campaign.results import RunResult
from chaos._checks import ON_BY_DEFAULT
from chaos._core.kernel.clock import Ending
from chaos._engine.outcome import Outcome, entries
from chaos._engine.plan import Watch
from chaos._errors import HarnessError
from chaos._scenario.document import FILE_KEYS
from chaos._scenario.scenario import Variant
from chaos._settings import Table

RUNAWAY = "the run was given up: it took far more events than without these faults"
# The kernel reports its progress once in this many events: `CHECK_EVERY` in _core/kernel/clock.pxd.
_EVENTS_PER_CALLBACK = 4096
_ENDINGS = {
    Ending.ABORTED: "aborts the run",
    Ending.DEADLOCKED: "deadlocks the run",
    Ending.SPINNING: "leaves the run spinning",
    Ending.OUT_OF_TIME: "takes the run past its time limit",
}


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """One run to try: a seed, and changes to the variant. It holds no paths, so any machine can use it."""

    seed: int
    faults: dict[str, Table]  # these replace the variant's faults
    system: Table = {}  # merged over the variant's `[system]` table
    workload: Table = {}  # merged over `[workload]`; if not empty, any workload file is dropped
    off: list[str] = []  # the checks to switch off
    most_events: int | None = None  # a run is given up after this many events

    def table(self, variant: Variant) -> Table:
        """The case as a complete scenario."""
        base, _ = portable(variant)
        workload = base.get("workload", {}) | self.workload
        if self.workload:
            workload = {key: value for key, value in workload.items() if key not in FILE_KEYS}
        # A user's check may have a key of the form `FILE:NAME`, and `off` holds only the name.
        checks = {
            key: value
            for key, value in base.get("checks", {}).items()
            if key.rpartition(":")[2] not in self.off
        }
        sections = {
            "system": base["system"] | self.system,
            "workload": workload,
            "faults": self.faults,
            "policies": base.get("policies"),
            "checks": checks | {name: False for name in self.off if name in ON_BY_DEFAULT},
        }
        return {"schema": base["schema"], "seeds": [self.seed]} | {
            name: one for name, one in sections.items() if one
        }


class Trial(msgspec.Struct, kw_only=True):
    """The result of one case: its verdict, its symptom, and which faults fired where."""

    run: RunResult
    symptom: str | None  # None unless a check was violated; equal for failures that look alike
    struck: list[tuple[str, str]]  # the (fault, site) pairs that fired
    visits: dict[str, int]  # by site
    end_ns: int
    # Always None. It lets callers read `error` on any answer, whether a `Trial` or a `Lost`.
    error: None = None


def trial_of(variant: Variant, outcome: Outcome) -> Trial:
    run = judge(variant, outcome)
    hits, faults, sites = entries(outcome.ledger.hits), list(outcome.hits), list(outcome.visits)
    # A hit's `detail` is its fault's index. Each pair of a fault and a site is packed into one number.
    pairs = np.unique(hits["detail"].astype(np.int64) * len(sites) + hits["site"]).tolist()
    struck = [(faults[pair // len(sites)], sites[pair % len(sites)]) for pair in pairs]
    # The log keeps only the first hits. A fault that fired only later counts as firing at all its sites.
    unlogged = {name for name, count in outcome.hits.items() if count} - {name for name, _ in struck}
    struck += [
        (fault.name, site) for fault in variant.plan.faults if fault.name in unlogged for site in fault.sites
    ]
    return Trial(
        run=run,
        symptom=_symptom(outcome, run.violated[0]) if run.violated else None,
        struck=struck,
        visits=outcome.visits,
        end_ns=outcome.end_ns,
    )


def run_case(variant: Variant, case: Case, watch: Watch) -> tuple[Variant, Outcome]:
    """Runs the case, and returns the variant that it makes with the outcome.

    Raises HarnessError after `most_events` events. A limit on events, unlike one on real time, gives the same
    result on every machine.
    """
    callbacks = 0

    def on_progress(part: int, whole: int) -> None:
        nonlocal callbacks
        callbacks += 1
        if case.most_events and callbacks * _EVENTS_PER_CALLBACK > case.most_events:
            raise HarnessError(RUNAWAY)
        if watch.progress:
            watch.progress(part, whole)

    changed = variant_of(case.table(variant))
    return changed, simulate(changed, case.seed, watch._replace(progress=on_progress))


def try_case(variant: Variant, case: Case, watch: Watch) -> Trial:
    return trial_of(*run_case(variant, case, watch))


def _symptom(outcome: Outcome, check: str) -> str:
    """Describes a failure by `check`, the first one violated. After an abort, the rest are side effects."""
    if check != "completes":
        return f"breaks {check}"
    ending = _ENDINGS[Ending(outcome.ending)]
    if outcome.ending_detail and outcome.ending == Ending.ABORTED:  # an exception in users' code
        # Drop the time and all from the second colon on, so that failures that are alike get the same words.
        what = re.sub(r" at \d\S*?(?=:|$)", "", outcome.ending_detail.partition("\n")[0])
        return f"{ending} ({':'.join(what.split(':')[:2])})"
    site = next((report.site for report in outcome.reports if report.fatal), None)
    return f"{ending} at {site}" if site else ending
