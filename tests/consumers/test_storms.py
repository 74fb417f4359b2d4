"""What each way of committing promises holds under any mix of honest faults, policies and settings."""

from hypothesis import given, settings
from hypothesis import strategies as st
from support import variant

from chaos._campaign.one_run import judge, simulate
from chaos._engine import kind_named
from chaos._engine.plan import Watch

SITES = kind_named("consumers").sites
WHEN = [{"rate": 0.03}, {"nth": [2, 3]}, {"every": "20s"}, {"during": ["6s", "18s"]}]
POLICIES = [
    {"kind": "hedge", "after": "1s"},
    {"kind": "reconcile", "every": "4s"},
    {"kind": "restart", "after": "2s"},
    {"kind": "quarantine", "failures": 3},
    {"kind": "verify"},
]
LAST_RESORT = [
    {"kind": "timeout", "after": "40s"},
    {"kind": "retry", "attempts": 30, "backoff": "1s", "factor": 1},
]


@st.composite
def storms(draw):
    """All spans are round, so that events often tie."""

    def pick(*options):
        return draw(st.sampled_from(options))

    faults = {}
    for number in range(draw(st.integers(1, 4))):
        site = pick(*SITES)
        effect = pick(*(one for one in ("fail", "crash", "delay", "hang", "drop") if one in site.effects))
        more = {"by": "15s"} if effect == "delay" else {}
        faults[f"f{number}"] = {"site": site.name, "effect": effect, **pick(*WHEN), **more}
        faults[f"f{number}"]["after_effect"] = pick(False, False, True)
    policies = {
        site.name: draw(st.lists(st.sampled_from(POLICIES), max_size=2)) + LAST_RESORT
        for site in SITES
        if not site.is_resource
    }
    policies["consumer"] = pick([], POLICIES[2:3], POLICIES[3:4])
    is_idempotent = pick(False, True)
    policies["process"] += [{"kind": "deduplicate"}] * is_idempotent
    system = {
        "partitions": pick(1, 3, 5),
        "consumers": pick(1, 2, 4),
        "batch": pick(1, 4),
        "prefetch": pick(0, 2),
        "commit": pick("before", "after", "transactional"),
        "fence": pick("nothing", "commits", "writes"),
        "await_commit": pick(True, False),
        "fetch_time": pick(0, 1),
        "commit_time": pick(0, 3),
        "rebalance": pick(0, 2),
        "replace": pick(0, 3, 30),
        "time_limit": "1h",
        **pick({}, {"poll_timeout": "21s"}),
    }
    workload = {"items": 40, "duration": pick(0, 1, 2), "arrival": pick(0, 1)}
    return variant(
        "consumers", system=system, workload=workload, faults=faults, policies=policies
    ), is_idempotent


@settings(max_examples=5 * settings().max_examples)
@given(storms(), st.integers(0, 1000))
def test_the_promises_hold(storm, seed):
    made, is_idempotent = storm
    ours = simulate(made, seed)
    violated, commit = judge(made, ours).violated, made.plan.settings["commit"]
    assert simulate(made, seed, Watch(trace=True)).digest == ours.digest
    assert "truthful" not in violated
    if commit != "before":
        assert "ordered" not in violated
        assert "nothing-lost" not in violated or "completes" in violated
    work_is_repeated = any(
        policy.kind == "hedge" for policy in made.plan.policies if "process" in policy.sites
    ) or any(
        fault.values["after_effect"]
        for fault in made.plan.faults
        if fault.sites[0] in ("process", "consumer")
    )
    is_once = commit != "after" and made.plan.settings["fence"] != "nothing" and not work_is_repeated
    if is_idempotent or (is_once and (commit == "transactional" or made.plan.settings["await_commit"])):
        assert "no-duplicates" not in violated
