"""What must hold of any generated scenario. Each oracle draws its own, and raises `Caught` if it does not."""

import copy
import math

from msgspec.structs import replace
from net.model_of_checks import Story
from net.scenarios import LONG_S, MODELS, load

from chaos._campaign.one_run import judge, simulate
from chaos._engine.plan import Watch
from chaos._scenario.policies import POLICIES

# Settings with which a system may break by design, with no fault or in spite of any policy, and values
# with which it may not. None stands for the default.
SAFE = {
    "batch": {"enforce_wall_time": None, "preempt": "requeue"},
    "pipeline": {"reuse": False},
    "scheduler": {"allowed_deaths": 1000},
    "consumers": {
        "commit": "transactional",
        "fence": "writes",
        "heartbeat": 1200,
        "session_timeout": 7200,  # longer than any policy holds up a heartbeat
        "poll_timeout": "100d",
        **dict.fromkeys(("retention", "allowed_deaths")),
    },
    "stream": {"length": "endless", "mode": "with-replacement"},
}
# For each kind whose work runs on resources: one resource for each count, and next to no time for all else.
BARE = {
    "batch": lambda count: {"processors": count, "repair": 0},
    "runner": lambda count: {"processors": count, "repair": 0, "build": 0, "submit": 0, "poll_every": 0.25},
    "scheduler": lambda count: {"workers": count, "replace": 0, "allowed_deaths": 0, "report": False},
    "pool": lambda count: {
        **dict.fromkeys(("pilots", "min_pilots", "max_pilots"), count),
        **dict.fromkeys(("heartbeat", "control_every"), 0.25),
        **{"slots": 1, "provision": 0, "status_every": "1h"},
    },
    "pipeline": lambda count: {
        "min_nodes": count,
        "max_nodes": count,
        "provision": 0,
        "transfer_overhead": 0,
    },
}
STUBBORN = {"kind": "retry", "attempts": 500}
TRACE = Watch(trace=True)
MOST_ROWS = 20_000  # of a trace that the model reads


class Caught(AssertionError):
    """An oracle has failed. The arguments are why, and the scenarios that show it."""


def expect(holds, why, *documents):
    if not holds:
        raise Caught(why, *documents)


def run(document, trace=False):
    """The judged run, with its variant and its outcome. Raises InputError if the draws do not go together."""
    variant = load(document)
    try:
        outcome = simulate(variant, variant.seeds[0], Watch(trace=trace))
        result = judge(variant, outcome)
    except Exception as error:
        raise Caught(f"the harness failed: {error}", document) from error
    _check_ranges(variant.plan, result.metrics, document)
    return result, variant, outcome


def _check_ranges(plan, metrics, document):
    for name, value in metrics.items():
        is_share = name == "utilisation" or getattr(plan.metrics[name], "share", False)
        most = 1 + 1e-9 if is_share else math.inf
        expect(value is not None and 0 <= value <= most, f"{name} is out of its range: {value}", document)
    ends = sum(metrics[name] for name in ("succeeded", "failed", "skipped", "lost"))
    expect(ends == metrics["items"], "the items do not add up", document)


def _base(dice, kind, safe=True):
    system = dice.system(kind) | (SAFE.get(kind.name, {}) if safe else {})
    system = {name: value for name, value in system.items() if value is not None}
    return {"seeds": [dice.randrange(1000)], "system": system, "workload": dice.workload(kind)}


def _main(kind):
    return next(site for site in kind.sites if site.main)


def _repaired(system):
    """With no setting that says "never"."""
    return {name: value for name, value in system.items() if value != "never"}


def _with_fall_back(policies):
    """Without that, a crash in the middle of a save ends the job by design."""
    return [{key: value for key, value in policy.items() if key != "fall_back"} for policy in policies]


def no_fault(dice):
    """With no fault, any policies pass, unless a timeout is too short for the work."""
    kind = dice.choice(MODELS)
    document = _base(dice, kind) | {"policies": dice.policies(kind.sites, 0.4)}
    for site in kind.sites:
        policies = document["policies"][site.name]
        for policy in policies:
            if policy["kind"] in ("timeout", "watchdog"):
                policy["after"] = "100d"
        # A client that only polls cannot call off a hedge's job in time, so that needs a key.
        if kind.name == "runner" and site.main and any(policy["kind"] == "hedge" for policy in policies):
            policies.append({"kind": "deduplicate"})
    result, _, _ = run(document)
    expect(not result.violated, f"it breaks without a fault: {result.evidence}", document)
    expect(result.metrics["succeeded"] == result.metrics["items"], "not every item succeeded", document)


def protected(dice):
    """Faults that pass do no harm where every site has a key, a timeout, a check and retries."""
    kind = dice.choice(MODELS)
    document = _base(dice, kind)
    is_long = dice.chance(0.03)
    document["system"] = _repaired(document["system"])
    document["faults"], document["policies"] = {}, {}
    for number in range(dice.randint(1, 3)):
        site = dice.choice([_main(kind), *kind.sites])
        if site.is_resource and dice.chance(0.7):
            ticks = {"every": dice.seconds(), "during": [0, 3600]}
            ticks = ticks if dice.chance(0.7) else {"mtbf": ticks["every"], "during": [0, 3600]}
            selector = dice.choice(
                (ticks, ticks | {"resources": [dice.randint(0, 1)]}, {"during": dice.window()})
            )
            fault = {"site": site.name, "effect": "crash", **selector}
        else:
            once = {"nth": dice.sample(range(1, 6), 2)}
            fault = dice.fault(
                site, **dice.choice((once, {"rate": 0.2} if site.main else once, {"during": dice.window()}))
            )
        document["faults"][f"f{number}"] = fault
    for site in kind.sites:
        if not site.is_resource:
            document["policies"][site.name] = _protection(
                dice, site, dice.choice(LONG_S) if is_long else 7200
            )
        elif kind.name == "simpy" or dice.chance(0.2):  # nothing else repairs the model's servers
            document["policies"][site.name] = [{"kind": "restart", "after": dice.seconds(), "limit": 5000}]
    result, _, _ = run(document)
    expect(not result.violated, f"it breaks in spite of its protection: {result.evidence}", document)
    expect(result.metrics["succeeded"] == result.metrics["items"], "not every item succeeded", document)


def _protection(dice, site, timeout_s):
    extras = [name for name in ("atomic", "hedge", "checkpoint", "annotate") if dice.chance(0.2)]
    first = [dice.policy(name) for name in ("deduplicate", "verify", *extras) if POLICIES[name].suits(site)]
    first = [
        policy | {key: 10 for key in ("cost", "size", "background") if key in policy} for policy in first
    ]
    first.append({"kind": "timeout", "after": timeout_s * (10 if site.main else 1)})
    dice.shuffle(first)
    first = _with_fall_back(first)
    if site.by_resource and "crash" in site.effects:  # nothing else would bring the resource back
        return [*first, {"kind": "restart", "after": dice.seconds(), "limit": 500}]
    if site.name == "poll":  # asking again never finds a job that has vanished
        return [*first, {"kind": "retry"}, {"kind": "fallback", "value": "RUNNING"}]
    return [*first, STUBBORN | {"backoff": dice.seconds(), "factor": 1}]


def same_everywhere(dice):
    """One job, under the same faults and policies, fares the same on every kind that runs it on resources."""
    kinds = [kind for kind in MODELS if _main(kind).runs_on and not _main(kind).bound]
    work = _main(kinds[0])
    # A runner learns from its polls that a job has vanished, where the others hear nothing.
    effects = [effect for effect in work.effects if effect != "drop"]
    faults = [dice.fault(work, effects, attempts=[dice.randint(1, 2)]) for _ in range(dice.randint(1, 2))]
    for fault in faults:
        if fault["effect"] == "crash":
            fault.setdefault("into", 20)
            fault.pop("after_effect", None)  # a scheduler's result would go with its worker
    names = [
        "retry",
        "retry",
        "timeout",
        "isolate",
        "verify",
        "deduplicate",
        "atomic",
        "checkpoint",
        "restart",
    ]
    policies = [dice.policy(name) for name in dice.sample([*names, "annotate"], dice.randint(1, 5))]
    for policy in policies:
        for name in {"after", "backoff", "every", "cost", "restore"} & set(policy):
            policy[name] = round(policy[name]) // 10 * 10 + (3 if name == "after" else 10)
        policy.pop("jitter", None)
        policy.pop("size", None)  # of a checkpoint: not every kind has a link
    resource_policies = [dice.policy("restart")] * dice.chance(0.3)
    strike = [{"effect": "crash", "during": [25, 26]}] * dice.chance(0.2)
    seen = []
    if resource_policies and any(policy["kind"] == "timeout" for policy in policies):
        # A runner's timeout counts from submission, and so includes the wait for a node that is restarting.
        kinds = [kind for kind in kinds if kind.name != "runner"]
    if not strike and all(
        fault["effect"] != "crash" for fault in faults
    ):  # nothing repairs a model's servers
        kinds.append(MODELS[-1])
    for kind in kinds:
        site = _main(kind)
        system = kind.system if kind.name == "simpy" else BARE[kind.name](1)
        own = [fault | {"site": site.name} for fault in faults] + [
            one | {"site": site.runs_on} for one in strike
        ]
        document = {
            "system": {"kind": kind.name, "time_limit": 6000, **system},
            "workload": {"items": 1, "duration": 40, "output": 0, "graph": {"shape": "none"}},
            "faults": {f"f{number}": fault for number, fault in enumerate(own)},
            "policies": {site.name: policies, site.runs_on: resource_policies},
            "checks": {"no-leaks": False},  # what is left when a run aborts is each system's own
        }
        result, _, outcome = run(document)
        counts = {name: result.metrics[name] for name in ("succeeded", "failed", "attempts", "duplicates")}
        took_s = None if "completes" in result.violated else outcome.ledger.last_claim_ns / 1e9
        # A system that does not poll is deadlocked at once if the strike to come could only abort it.
        hits = list(result.hits.values())[: len(faults) if took_s is None else None]
        seen.append((document, (result.violated, counts, hits), took_s))
        first, fared, first_took_s = seen[0]
        expect(seen[-1][1] == fared, f"it fares {fared} and then {seen[-1][1]}", first, document)
        slack_s = 2 + 2 * counts["attempts"]  # for polls and heartbeats
        is_close = took_s is None or abs(took_s - first_took_s) <= slack_s
        expect(is_close, f"it takes {first_took_s}s and then {took_s}s", first, document)


def a_millisecond_later(dice):
    """Ties decide nothing, where the faults go by item and no timeout lies on an edge."""
    kind = dice.choice(MODELS)
    site, document = _main(kind), _base(dice, kind)
    document["system"] = _repaired(document["system"])
    effects = [effect for effect in site.effects if effect not in ("crash", "stale")]
    document["faults"] = {"work": dice.fault(site, effects, rate=0.3, per="item")}
    names = dice.sample(["verify", "deduplicate", "atomic", "checkpoint", "annotate"], 2)
    policies = [*_with_fall_back(map(dice.policy, names)), {"kind": "timeout", "after": 100_000.5}]
    if site.runs_on and kind.name != "simpy" and dice.chance(0.6):
        ticks = {
            "every": dice.seconds(),
            "during": [0, 3600],
            **({"resources": [1]} if dice.chance(0.5) else {}),
        }
        document["faults"] = {"ticks": {"site": site.runs_on, "effect": "crash", **ticks}}
        policies += [STUBBORN, {"kind": "deduplicate"}]
    else:
        policies += [{"kind": name} for name in dice.sample(["retry", "isolate"], dice.randint(0, 2))]
    document["policies"] = {site.name: policies}
    moved = copy.deepcopy(document)
    for section, settings in (("system", kind.settings), ("workload", kind.workload_settings)):
        for one in settings:
            if one.form.name.startswith("duration") and isinstance(moved[section].get(one.name), int | float):
                moved[section][one.name] += 0.001
    before, after = (run(one)[0] for one in (document, moved))
    verdicts = [(bool(one.violated), "completes" in one.violated) for one in (before, after)]
    expect(verdicts[0] == verdicts[1], f"{before.evidence} becomes {after.evidence}", document, moved)


def anything(dice):
    """Under any faults and policies, the checks agree with their model, and tracing changes nothing."""
    kind = dice.choice(MODELS)
    document = _base(dice, kind, safe=False)
    document["system"]["time_limit"] = "8h"  # cuts short the runs that would poll for ever
    document["policies"] = dice.policies(kind.sites, 0.4)
    sites = kind.sites
    if any(policy["kind"] == "checkpoint" for policy in document["policies"][_main(kind).name]):
        sites = load(document).plan.sites  # which now include those of saving and loading
    document["faults"] = {f"f{number}": dice.any_fault(sites) for number in range(dice.randint(1, 3))}
    for site in sites:
        if not site.is_resource and dice.chance(0.6):
            last = [
                dice.policy(name) for name in ("timeout", "retry", "isolate") if POLICIES[name].suits(site)
            ]
            document["policies"][site.name] = document["policies"].get(site.name, []) + last
    document["checks"] = {"blast-radius": {"max": 0}}
    result, variant, outcome = run(document, trace=True)
    expect(simulate(variant, result.seed).digest == result.digest, "tracing changes the run", document)
    expect(all(gauge.level >= 0 for gauge in outcome.ledger.gauges), "a gauge is below zero", document)
    if outcome.trace.count > MOST_ROWS:
        return
    story = Story(variant.plan, outcome)
    expect(not story.broken_rules, "".join(story.broken_rules[:1]), document)
    for check, is_violated in story.verdicts(result.metrics["items"]).items():
        if check not in result.not_judged and not (
            check == "truthful" and "reported as written" in str(result.evidence)
        ):
            why = f"{check} is {'' if is_violated else 'not '}violated by the model: {result.evidence}"
            expect((check in result.violated) == is_violated, why, document)
    if story.bystanders() and not story.is_staged and not story.has_run_dry:
        clean = Story(
            variant.plan, simulate(replace(variant, plan=variant.plan.without_faults()), result.seed, TRACE)
        )
        worse = story.bystanders() & {number for number, item in clean.items.items() if item.fared_well}
        expect(
            not worse or "blast-radius" in result.violated, f"the model finds bystanders: {worse}", document
        )
    for name, count in story.counts().items():
        expect(result.metrics[name] == count, f"the model counts {count} {name}", document)
    hits = [story.hits[index] for index in range(len(result.hits))]
    expect(hits == list(result.hits.values()), f"the model counts the hits {hits}", document)


# Each with its share of the scenarios.
ORACLES = {no_fault: 4, protected: 5, same_everywhere: 1, a_millisecond_later: 2, anything: 8}
