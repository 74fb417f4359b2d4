"""Each check is shown a system that is broken in just the way that it must catch."""

import pytest
from chaos._core.kernel.bridge import Bridge
from chaos._core.records.ledger import Claim, Ledger, Names
from support import judged_run, variant

from chaos._campaign.one_run import judge
from chaos._engine.assemble import assemble
from chaos._engine.outcome import outcome_of
from chaos._engine.plan import UNWATCHED

SECOND = 10**9


class Sound(Bridge):
    """Does ten jobs in turn, holding one slot. Job 3 fails, and is isolated."""

    def on_start(self):
        self.slot = self.k.ledger.gauge("slots", 1)
        self.begin(0)

    def begin(self, item):
        if item == 10:
            return self.k.finish()
        self.slot.adjust(1)
        self.attempt(self.open(self.k.sites["job"], item), -1, SECOND)

    def on_settle(self, op, judged_run):
        item = self.look(op)[0]
        self.slot.adjust(-1)
        self.account(item, judged_run == "succeeded")
        self.go_on(item, judged_run == "succeeded")

    def account(self, item, succeeded):
        self.claim(item, Claim.DONE if succeeded else Claim.FAILED)

    def go_on(self, item, succeeded):
        self.begin(item + 1)


class NeverEnds(Sound):
    def begin(self, item):
        if item < 10:
            super().begin(item)


class ForgetsFailures(Sound):
    def account(self, item, succeeded):
        if succeeded:
            super().account(item, succeeded)


class AlwaysSaysDone(Sound):
    def account(self, item, succeeded):
        super().account(item, True)


class CriesWolf(Sound):
    def account(self, item, succeeded):
        super().account(item, succeeded and item != 7)


class Repeats(Sound):
    def go_on(self, item, succeeded):
        self.begin(item if item == 5 and self.k.now_ns == 6 * SECOND else item + 1)


class KeepsTheSlot(Sound):
    def go_on(self, item, succeeded):
        self.slot.adjust(item == 9)
        super().go_on(item, succeeded)


class PassesItsCap(Sound):
    def go_on(self, item, succeeded):
        self.slot.adjust(2)
        self.slot.adjust(-2)
        super().go_on(item, succeeded)


class Mumbles(Sound):
    def go_on(self, item, succeeded):
        if not succeeded:
            self.k.report(
                self.k.sites["job"].index, item, -1, self.k.ledger.intern("oops"), Names.NAMES_SITE, False
            )
        super().go_on(item, succeeded)


class Sulks(Sound):
    def go_on(self, item, succeeded):
        self.after(0 if succeeded else 60 * SECOND, 0, item + 1)

    def on_ring(self, timer, item):
        self.begin(item)


def violated(system_class, **checks):
    made = variant(
        "batch",
        faults={"it": {"site": "job", "effect": "fail", "items": [3]}},
        policies={"job": [{"kind": "isolate"}]},
        checks={"recovers": {"within": 5}, "bounds": {"attempts": {"max": 11}}, **checks},
    )
    kernel = assemble(made.plan, 0, Ledger(10, 0), UNWATCHED)
    system_class(kernel)
    kernel.run()
    return judge(made, outcome_of(kernel, made.plan, {})).violated


@pytest.mark.parametrize(
    ("system_class", "checks"),
    [
        (Sound, []),
        (NeverEnds, ["completes"]),
        (ForgetsFailures, ["nothing-lost"]),
        (AlwaysSaysDone, ["truthful"]),
        (CriesWolf, ["truthful"]),
        (Repeats, ["no-duplicates"]),
        (KeepsTheSlot, ["no-leaks"]),
        (PassesItsCap, ["no-leaks"]),
        (Mumbles, ["attributed"]),
        (Sulks, ["recovers"]),
    ],
)
def test_a_broken_system_is_caught_by_its_check_alone(system_class, checks):
    assert violated(system_class) == checks


def test_bounds_catch_the_extra_attempt():
    assert violated(Repeats, bounds={"attempts": {"max": 10}}, **{"no-duplicates": False}) == ["bounds"]
    assert violated(Sound, bounds={"succeeded": {"min": 10}}) == ["bounds"]


def chain(most, **sections):
    faults = {"it": {"site": "job", "effect": "fail", "items": [3]}}
    workload = {"items": 10, "duration": 60, "graph": {"shape": "chain"}}
    return judged_run(
        "batch",
        workload=workload,
        faults=faults,
        policies={"job": [{"kind": "isolate"}]},
        checks={"blast-radius": {"max": most}},
        **sections,
    )


def test_failing_everything_politely_is_caught_by_the_blast_radius():
    assert chain(5).evidence == {
        "blast-radius": "6 jobs that no fault touched fared worse (at most 5 may); first: job 4, skipped"
    }
    assert chain(6).violated == []


def test_the_blast_radius_leaves_out_what_fares_badly_without_faults_too():
    run = chain(0, system={"time_limit": "390s"})  # jobs 6 to 9 would not have been done anyway
    assert run.evidence["blast-radius"].startswith("2 jobs")


def test_the_blast_radius_counts_resources():
    faults = {"it": {"site": "job", "effect": "fail", "nth": [1]}}
    run = judged_run(
        "batch", faults=faults, policies={"job": [{"kind": "quarantine"}]}, checks={"blast-radius": True}
    )
    assert run.evidence["blast-radius"].startswith("1 node that no fault touched")


def test_a_blank_error_has_no_cause_until_a_policy_gives_it_one():
    def run(*policies):
        faults = {"it": {"site": "job", "effect": "fail", "message": "", "nth": [1]}}
        return judged_run("batch", faults=faults, policies={"job": [{"kind": kind} for kind in policies]})

    assert run("isolate").violated == ["attributed"] and run("annotate", "isolate").violated == []


def test_a_check_with_nothing_to_judge_says_so():
    assert judged_run("batch", checks={"recovers": {"within": 1}}).not_judged == ["recovers"]


def recovery(kind, *policies, **workload):
    return judged_run(
        kind,
        system={"processors": 1} if kind == "batch" else {},
        workload={"items": 5, "duration": 100, **workload},
        faults={"it": {"site": "job", "effect": "fail", "items": [0]}},
        policies={"job": [*policies, {"kind": "isolate"}]},
        checks={"recovers": {"within": 10}},
    )


def test_refusing_all_the_remaining_work_at_once_is_no_recovery():
    run = recovery("batch", {"kind": "breaker", "failures": 1})  # opens at 100 s, on the other four jobs
    assert run.evidence == {
        "recovers": "no job succeeded from the last fault, at 1m40s, to the end, at 1m40s"
    }


@pytest.mark.parametrize("kind", ["batch", "pool"])  # a pool takes minutes more to shut its pilots down
def test_recovery_is_not_judged_when_the_fault_leaves_nothing_to_succeed(kind):
    run = recovery(kind, graph={"shape": "chain"})
    assert (run.violated, run.not_judged) == ([], ["recovers"])
