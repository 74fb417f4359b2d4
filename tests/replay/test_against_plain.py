"""The runs of a search on each shared workflow give the same verdicts and outputs, replayed and plain.

`make test-replay` runs it, with their packages on the PATH. CHAOS_SIM_REPLAY is the number of runs of each.
"""

import itertools
import os

import pytest
from support import SHARED, needs_shared
from workflows import needs_supervisor

import chaos
from chaos._campaign.exploring.common.fault_keys import named
from chaos._campaign.exploring.real_code.agenda import Agenda
from chaos._campaign.exploring.real_code.probe import RealCase, probe
from chaos._campaign.one_run import judge, simulate, variant_of
from chaos._engine.plan import UNWATCHED, Watch
from chaos._runtime.replay import recorder
from chaos._workflow import KIND

RUNS = int(os.environ.get("CHAOS_SIM_REPLAY", "0"))
pytestmark = [
    needs_shared,
    needs_supervisor,
    pytest.mark.skipif(not RUNS, reason="`make test-replay` runs it"),
]


def cases(variant):
    baseline = probe(variant, RealCase(seed=0, faults={}), UNWATCHED)
    assert baseline.run.verdict == "pass", baseline.run
    templates = [
        (site.name, template)
        for site in variant.plan.sites
        for template in KIND.fault_templates(site)
        if template.fault["effect"] in site.effects
    ]
    agenda = Agenda(templates, set(), baseline, seed=0)
    for (one,) in itertools.islice(itertools.chain(agenda.first, agenda.later()), RUNS):
        policies = {one.site: list(one.template.policies)} if one.template.policies else {}
        limit = {"time_limit": f"{2 * baseline.end_ns // 10**9 + 2 * one.length_s + 600}s"}
        yield RealCase(seed=0, faults=named(one.faults(), ()), policies=policies, system=limit)


@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("workflows/*")))
def test_replayed_and_plain_runs_agree(name, monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "FEWEST_CALLS", 0)
    variant = chaos.load(SHARED / "workflows" / name / "scenario.toml").variants[0]
    counts = dict.fromkeys(("runs", "exact", "approximate", "skipped start-ups", "unlike"), 0)
    for case in cases(variant):
        seen = []
        for plain in (False, True):
            made, kept = variant_of(case.table(variant)), tmp_path / f"{counts['runs']}-{plain}"
            made.plan.settings["plain"] = plain
            outcome = simulate(made, 0, Watch(keep=kept, may_approximate=True, injection_points=True))
            paths = (
                path for pattern in made.plan.settings["outputs"] for path in (kept / "folder").glob(pattern)
            )
            outputs = {path.name: path.read_bytes() for path in paths}
            seen.append((judge(made, outcome).violated, outputs, outcome.end_ns // 10**9))
            if not plain:
                counts["approximate" if outcome.is_approximate else "exact"] += bool(outcome.replayed)
                counts["skipped start-ups"] += outcome.skipped_startups
        counts["runs"] += 1
        if seen[0] != seen[1]:
            counts["unlike"] += 1
            print(case.faults, *seen, sep="\n  ")
    print(name, counts)
    assert not counts["unlike"]
