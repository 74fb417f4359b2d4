"""Baselines: the runs without faults that other runs are judged against, and a campaign's cache of them."""

import os
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property

from chaos._engine.kind import amended
from chaos._engine.plan import UNWATCHED, Plan, Watch
from chaos._fingerprints import Input
from chaos._runtime.replay.tapes import Tapes
from chaos._workflow.judging.addresses import contents
from chaos._workflow.judging.facts import Facts
from chaos._workflow.replaying import new_tapes, run_and_tape
from chaos._workflow.session import run_once
from chaos._workloads.table import Workload

_MOST_KEPT, _MOST_KEPT_BYTES = 256, 2**31
# How much later the second baseline's clock starts. It is chosen so that every field of a date differs.
_LATER = timedelta(days=557, hours=7, minutes=23, seconds=29)


class Baseline:
    """A run of the same plan and seed without faults.

    If that run has already been made, pass its `facts`, `inputs` and `tapes`. Otherwise it is made now.
    `asker` is the `Watch` of that run, or of the run that needs this baseline. It decides whether
    the baseline also records a trace and injection points, and measures its files.
    """

    def __init__(
        self,
        plan: Plan,
        seed: int,
        workload: Workload,
        facts: Facts | None = None,
        inputs: Iterable[Input] = (),
        tapes: Tapes | None = None,
        asker: Watch = UNWATCHED,
    ) -> None:
        self._plan = amended(plan.without_faults(), settings=plan.settings | {"log": None, "twice": False})
        self._seed, self._workload = seed, workload
        self.inputs = set(inputs)  # the real files that it has used
        self._watch = Watch(read=self.inputs.update)
        self.tapes = tapes or new_tapes(asker)
        self._measures_files = asker.measures_files
        watch = self._watch._replace(
            trace=asker.may_be_drawn,
            injection_points=asker.injection_points,
            measures_files=asker.measures_files,
        )
        self.facts = facts or run_and_tape(self._plan, seed, workload, watch, self.tapes)[1]
        self._repeats: list[Facts] = []

    def serves(self, plan: Plan, asker: Watch) -> bool:
        """Whether it can be this plan's baseline, and has recorded what the asker's report needs.

        Plans with different time limits can share a baseline that succeeded before both limits.
        """
        if asker.measures_files and not self._measures_files:
            return False
        limits_ns = {plan.time_limit_ns, self._plan.time_limit_ns}
        return len(limits_ns) == 1 or (
            not self.facts.failure and all(self.facts.effort.end_ns < ns for ns in limits_ns if ns)
        )

    def is_stale(self) -> bool:
        """Whether a real file that it used has changed since, except at writable paths, which runs change."""
        writable = tuple(os.path.join(os.path.realpath(path), "") for path in self._plan.settings["writable"])
        return any(one.has_changed() for one in self.inputs if not f"{one.path}/".startswith(writable))

    def repeat(self, number: int) -> Facts:
        """The facts of the nth repeat of this run, from 0.

        Repeats may differ only where memory addresses are randomised; see judging/addresses.py.
        """
        while len(self._repeats) <= number:
            facts = run_once(self._plan, self._seed, self._workload, self._watch)[1]
            self._repeats.append(self.facts if contents(facts) == contents(self.facts) else facts)
        return self._repeats[number]

    @cached_property
    def second(self) -> Facts:
        """A second baseline with another seed, clock, job ids and nodes.

        Whatever differs between the two baselines varies even without faults, so the judge can discount it.
        """
        start = self._plan.settings["start"] + _LATER
        plan = amended(self._plan, settings=self._plan.settings | {"accept": None, "start": start})
        return run_once(plan, self._seed ^ 1, self._workload, self._watch, is_displaced=True)[1]


class Baselines:
    """A cache that drops the least recently used baselines when they are too many or too large."""

    def __init__(self) -> None:
        self._kept: dict[int, Baseline] = {}

    def clear(self) -> None:
        self._kept.clear()

    def get(
        self,
        plan: Plan,
        seed: int,
        workload: Workload,
        facts: Facts | None = None,
        inputs: Iterable[Input] = (),
        tapes: Tapes | None = None,
        asker: Watch = UNWATCHED,
    ) -> Baseline:
        """Returns the cached baseline if it is still valid, or else a new one. `facts` forces a new one."""
        key = _key(plan, seed, workload)
        baseline = None if facts else self._kept.get(key)
        if baseline is None or not baseline.serves(plan, asker) or baseline.is_stale():
            baseline = Baseline(plan, seed, workload, facts, inputs, tapes, asker)
        self._kept.pop(key, None)
        while self._kept and (
            len(self._kept) >= _MOST_KEPT
            or sum(one.facts.kept_bytes for one in self._kept.values()) > _MOST_KEPT_BYTES
        ):
            del self._kept[next(iter(self._kept))]
        self._kept[key] = baseline
        return baseline


def _key(plan: Plan, seed: int, workload: Workload) -> int:
    """A hash of all that a baseline depends on, besides files.

    Policies at the site `main` are left out, since they act only after a fault.
    """
    policies = [(one.kind, one.sites, one.make) for one in plan.policies if one.sites != ("main",)]
    needs = plan.recipe["jobs"], workload.earlier_jobs
    return hash(
        (
            repr((plan.settings | {"plain": None}, needs, policies, os.environ)),
            seed,
            bytes(workload.duration_ns),
        )
    )
