import json
from collections import defaultdict
from itertools import pairwise

import pytest
from chaos._core.kernel import clock
from support import MODELS, variant
from terminal import SMALL, call, saved

from chaos._campaign.one_run import run_once
from chaos._engine import kind_named
from chaos._explain.trace import FATES, Trace
from chaos._report.html.course import course
from chaos._report.wording import story
from chaos._scenario.policies import POLICIES

# What a stranger must learn, in order: the precondition, the fault, what broke, and how it is mended.
INCIDENTS = {
    "mid-queue-build-failure": [
        "held, as max_jobs are under way",
        "build.direct for test 212: fault does-not-compile",
        "policy isolate",
        "no policy is set at build.recovery; THE RUN ENDS",
        "tests never ran",
        "resilient holds",
        "at build: isolate",
        "build.recovery for test 213",
        "396 succeeded, 4 failed",
    ],
    "missing-spans": [
        "fault dropped-spans drops it; nobody is told",
        "KeyError: 'startstops'",
        "no policy is set at report; THE RUN ENDS",
        "of 2,000 tasks, 2,000 succeeded",
        "at report.record: isolate",
        "report skipped",
    ],
    "anonymous-stream-error": [
        "source 17",
        "ValueError: low >= high",
        "with nothing to say where it came from",
        "attributed:",
        "policy quarantine takes the source out of use",
        "naming the site and the source",
    ],
    "error-ratio": [
        "after each provision succeeds",
        'turns the result into "error"',
        "could not convert string to float",
        "THE RUN ENDS",
        "policy fallback carries on with the last good value",
        "upstream-fix breaks bounds",
    ],
    "silent-transfer-failure": [
        "fault no-capacity slows it down",
        "with an empty error",
        "names no cause",
        "policy timeout gives up on it after 15m",
        "policy verify rejects the result",
        "attempt 2 succeeds",
    ],
}


def assert_in_order(phrases, text):
    for phrase in phrases:
        assert phrase in text
        text = text.partition(phrase)[2]


@pytest.mark.parametrize("name", INCIDENTS)
def test_each_incident_is_told_in_a_screenful(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    called = call("explain", name, "--seed", 0)
    assert called.code == 0
    assert_in_order(["as-reported breaks", *INCIDENTS[name]], called.words)
    assert len(called.out.splitlines()) <= 50


def test_it_picks_a_seed_that_breaks_and_a_surprise_before_an_expected_violation(tmp_path):
    text = SMALL.replace("items = [3], attempts = [1]", "rate = 0.02").replace(
        "schema = 1", "schema = 1\nseeds = 40"
    )
    path = saved(
        tmp_path, text.replace("[variants.bare]", '[variants.known]\nexpect = ["completes"]\n[variants.bare]')
    )
    runs = json.loads(call("run", path, "--variant", "bare", "--json", "-").out)["scenarios"][0]["variants"][
        0
    ]["runs"]
    first = next(run["seed"] for run in runs if run["violated"])
    assert first > 0
    assert_in_order([f"seed {first} ", "bare breaks", "retried holds"], call("explain", path).words)


def test_an_items_story(tmp_path):
    told = call("explain", saved(tmp_path), "--item", "job 3").words
    assert_in_order(["20s job 3", '"disk full" after 10s', "THE RUN ENDS", "retried holds"], told)
    assert_in_order(
        ["retried holds", "tries again in 5s", "attempt 2: it succeeds after 10s", "counted as done"], told
    )


def test_a_stranded_items_story_says_what_stranded_it(tmp_path):
    assert_in_order(
        ["job 3", "THE RUN ENDS", "job 9 is never run"], call("explain", saved(tmp_path), "--item", 9).words
    )


def test_work_that_never_ran_says_what_it_waited_for(tmp_path):
    text = """schema = 1
    system = { kind = "batch", processors = 2 }
    workload = { items = 3, size = 2, duration = "10m", arrival = "2h", graph.shape = "chain" }
    faults.lemon = { site = "node", effect = "crash", resources = [0], during = ["1h", "61m"] }
    policies.node = [{ kind = "quarantine" }]"""
    path, missing = saved(tmp_path, text), "1 of 2 nodes is out of use: node 0 (quarantined)"
    assert_in_order(["job 1 is never run", missing], call("explain", path).words)
    assert_in_order(
        ["job 2 is never run: it depends on job 1", missing], call("explain", path, "--item", 2).words
    )


@pytest.mark.parametrize(
    ("mended", "needed", "spare"),
    [
        (
            'system.processors = 3\npolicies.job = [{ kind = "retry", attempts = 3, backoff = "1s" }]',
            'at job: retry, with attempts = 3 (was 2), backoff = "1s"',
            "system.processors = 3 (was 2)",
        ),
        (
            'policies.job = [{ kind = "verify" }, { kind = "retry", attempts = 2 }, { kind = "isolate" }]',
            "at job: isolate",
            "at job: verify",
        ),
        (
            'workload.duration = "9s"\nchecks = {completes = false, nothing-lost = false, no-leaks = false}',
            "other checks: checks.completes = false",
            'workload.duration = "9s" (was "10s")',
        ),
    ],
)
def test_the_setting_that_mends_is_told_from_those_that_only_differ(tmp_path, mended, needed, spare):
    text = f"""schema = 1
    system = {{ kind = "batch", processors = 2 }}
    workload = {{ items = 5, duration = "10s" }}
    faults.bad = {{ site = "job", effect = "fail", items = [1], attempts = [1, 2] }}
    policies.job = [{{ kind = "retry", attempts = 2 }}]
    [variants.bare]
    [variants.mended]
    {mended}"""
    told = call("explain", saved(tmp_path, text)).words
    assert_in_order([f"mended by {needed}", f"not needed on this seed: {spare}"], told)


def test_a_crash_is_told_and_drawn_on_the_node_that_crashed():
    fault = {"site": "node", "effect": "crash", "resources": [2], "during": ["4s", "5s"]}
    trace = traced("batch", fault, workload={"items": 1, "size": 4, "duration": "10s"})
    assert "job 0 on node 2" in told(trace)
    figure = course(trace, 0, 500).figure
    axis = figure["layout"]["yaxis3"]
    lanes = dict(zip(axis["tickvals"], axis["ticktext"], strict=True))
    marks = [one for one in figure["data"] if one.get("yaxis") == "y3" and one.get("mode") == "markers"]
    assert [(lanes[one["y"][0]], one["x"]) for one in marks] == [("node 2", [4])] * 2


def test_an_item_is_named_as_its_file_names_it(tmp_path):
    saved(tmp_path, "id,duration\nalpha,5\nbeta,7\n", "jobs.csv")
    path = saved(tmp_path, 'schema = 1\nsystem.kind = "batch"\nworkload.file = "jobs.csv"')
    assert (
        "it succeeds after 7s; job beta is counted as done" in call("explain", path, "--item", "beta").words
    )
    called = call("explain", path, "--item", 1)
    assert called.code == 2
    assert "no job '1'; they go from job alpha to job beta" in called.err


def traced(kind, fault, policies=(), **sections):
    made = variant(kind, faults={"x": fault}, policies={fault["site"]: list(policies)}, **sections)
    return Trace(made, run_once(made, 0))


def told(trace):
    return " ".join(line.text for line in story.run_story(trace, story.culprit(trace), 7))


@pytest.mark.parametrize(
    ("fault", "policies", "phrases"),
    [
        ({"effect": "hang"}, [], ["makes it hang; it is still under way when the run ends"]),
        ({"effect": "fail", "silent": True}, [], ["succeeded after 10s, though nothing was done"]),
        ({"effect": "duplicate"}, [], ["takes effect more than once"]),
        (
            {"effect": "drop", "after_effect": True},
            [{"kind": "timeout", "after": "1m"}, {"kind": "retry"}],
            [
                "drops the reply; the work is really done; nobody is told; policy timeout gives up",
                "attempt 2",
            ],
        ),
        (
            {"effect": "fail", "after_effect": True},
            [{"kind": "reconcile"}],
            ["turns the reply into an error", "policy reconcile takes it as really done"],
        ),
        ({"effect": "delay", "by": "1h"}, [{"kind": "hedge", "after": "1m"}], ["starts a second attempt"]),
        ({"effect": "fail"}, [{"kind": "retry", "on": ["timed out"]}], ["it is not handled by retry"]),
    ],
)
def test_the_truth_is_set_beside_the_reply(fault, policies, phrases):
    fault = {"site": "job", "items": [1], "attempts": [1], **fault}
    assert_in_order(phrases, told(traced("batch", fault, policies, workload={"items": 3, "duration": "10s"})))


def test_a_spinning_run_with_a_full_trace_is_told_briefly(monkeypatch):
    monkeypatch.setattr(clock, "CONDENSED_LIMIT", 20_000)
    fault = {"site": "job", "effect": "fail", "items": [1]}
    trace = traced("batch", fault, [{"kind": "retry", "attempts": 1_000_000}], workload={"items": 3})
    assert not trace.is_whole
    assert_in_order(["policy retry tries again", "at least"], told(trace))
    assert len(story.item_story(trace, 1, 10)) <= 10
    assert "The trace was full" in course(trace, 0, 500)[1]


@pytest.mark.parametrize("name", MODELS)
def test_every_effect_at_every_site_can_be_told_and_drawn(name):
    """Each under another policy, in turn."""
    needs = {
        "timeout": {"after": "1h"},
        "watchdog": {"after": "1h"},
        "hedge": {"after": "1m"},
        "checkpoint": {"every": "1m"},
    }
    pairs = [(site, effect) for site in kind_named(name).sites for effect in site.effects]
    for turn, (site, effect) in enumerate(pairs):
        suited = [kind for kind, policy in POLICIES.items() if policy.suits(site)]
        policy = {"kind": (kind := suited[turn % len(suited)]), **needs.get(kind, {})}
        fault = {"site": site.name, "effect": effect, "nth": [1, 2]} | (
            {"by": "1m"} if effect == "delay" else {}
        )
        trace = traced(name, fault, [policy], workload={"items": 6}, system={"time_limit": "3h"})
        figure = course(trace, 0, 500).figure
        json.dumps(figure, allow_nan=False)
        if trace.run.hits["x"] and trace.run.violated:
            assert "fault x " in told(trace), (site.name, effect, kind)


def test_spans_agree_with_the_ledger():
    fault = {"site": "job", "effect": "truncate", "rate": 0.3}
    trace = traced("batch", fault, [{"kind": "verify"}, {"kind": "retry", "attempts": 30}])
    fates = [FATES[fate] for fate in trace.spans().fate]
    assert len(fates) == trace.run.metrics["attempts"]
    assert (fates.count("succeeded"), fates.count("failed")) == (1000, trace.run.hits["x"])


def test_the_perfetto_trace(tmp_path):
    path = saved(tmp_path, SMALL.replace('"batch", processors = 2', '"batch", processors = 2, node_size = 2'))
    call("explain", path, "--variant", "retried", "--perfetto", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    threads = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[event["pid"], event["tid"]].append(event)
    named = {(one["pid"], one["tid"]): one["args"]["name"] for one in events if one["name"] == "thread_name"}
    assert sorted(named[thread] for thread in threads) == ["node 0", "node 0 (2)"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for lane in threads.values() for a, b in pairwise(lane))
    assert [one["dur"] for lane in threads.values() for one in lane] == [10_000_000] * 11
    instants = [(one["ts"], one["name"]) for one in events if one["ph"] == "i"]
    assert instants == [(10_000_000, "fault bad makes it fail"), (20_000_000, "retry")]
