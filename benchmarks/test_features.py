"""What each feature costs beside the plain run, through each interface, and how that grows with the work."""

import subprocess
import sys

import cases
import pytest
from measure import in_turns

HOUR = cases.exponential(3600)
RETRY, ISOLATE = {"kind": "retry", "attempts": 8, "backoff": "1s"}, {"kind": "isolate"}


def uniform(least, most):
    return {"dist": "uniform", "min": least, "max": most}


def cluster(items, nodes=320):
    """About 90% full."""
    workload = {
        "items": items,
        "arrival": cases.exponential(2400 / nodes),
        "duration": HOUR,
        "size": uniform(1, 56),
    }
    return {
        "system": {"kind": "batch", "nodes": nodes, "node_size": 48, "scheduling": "easy"},
        "workload": workload,
    }


def backlog(items, nodes=2000):
    return merged(cluster(items, nodes), workload={"arrival": 0})


def tasks(items):
    graph = {"shape": "layers", "width": 300, "parents": 2}
    workload = {"items": items, "duration": cases.exponential(8), "output": "20MB", "graph": graph}
    return {"system": {"kind": "scheduler", "workers": 96}, "workload": workload}


def flaky_tasks(items):
    return merged(
        tasks(items), faults={"flaky": fault("task", rate=0.02)}, policies={"task": [RETRY, ISOLATE]}
    )


def plain(kind):
    return lambda items: {
        "system": {"kind": kind},
        "workload": {"items": items, "duration": cases.exponential(1)},
    }


def merged(case, **sections):
    return case | {name: case.get(name, {}) | section for name, section in sections.items()}


def fault(site, effect="fail", **keys):
    return {"site": site, "effect": effect, "optional": True, **keys}


def guarded(*policies, effect="fail", **keys):
    return {
        "faults": {"x": fault("task", effect, rate=0.01, **keys)},
        "policies": {"task": [*policies, RETRY]},
    }


WINDOW = {
    "system": {"requeue": True},
    "faults": {"m": fault("node", "crash", during=["3h", "4h"], announced=True)},
}
RANKED = {"system": {"priorities": True}, "workload": {"priority": uniform(1, 20)}}
GPUS = merged(RANKED, system={"gpus": 4, "preempt": "requeue"}, workload={"gpus": uniform(0, 4)})
WEAR = {"faults": {"wear": fault("node", "crash", mtbf="20d")}, "policies": {"job": [RETRY]}}
SAVES = {"kind": "checkpoint", "every": "20m"}
QUEUES = {"a": {"nodes": 160}, "b": {"nodes": 160, "wall_time": "2d"}}
# Each has its plain case, what the feature adds to that, and its floor and goal.
FEATURES = {
    "announced maintenance, 256 nodes": (lambda items: backlog(items, 256), WINDOW, 4, 2),
    "announced maintenance, 16,384 nodes": (lambda items: backlog(items, 16_384), WINDOW, 4, 2),
    "priorities, all jobs waiting": (backlog, RANKED, 4, 2),
    "GPUs with pre-emption, 320 nodes": (cluster, GPUS, 4, 2),
    "GPUs with pre-emption, 8,000 nodes": (lambda items: cluster(items, 8000), GPUS, 4, 2),
    "1,000 faults with rates": (
        tasks,
        {"faults": {f"f{n}": fault("task", rate=1e-5) for n in range(1000)}, "policies": {"task": [RETRY]}},
        3,
        2,
    ),
    "memory": (cluster, {"system": {"memory": "192GB"}, "workload": {"memory": uniform("1GB", "90GB")}}),
    "partitions": (
        lambda items: merged(cluster(items), system={"nodes": None, "processors": 320 * 48}),
        {"system": {"partitions": QUEUES}, "workload": {"partition": list(QUEUES)}},
    ),
    "wall times": (cluster, {"system": {"enforce_wall_time": True}, "workload": {"wall_time": "1d"}}),
    "node failures": (cluster, WEAR),
    "checkpoints": (cluster, merged(WEAR, policies={"job": [SAVES, RETRY]})),
    "checkpoints in the background": (
        cluster,
        merged(WEAR, policies={"job": [SAVES | {"background": "1m"}, RETRY]}),
    ),
    "a shared link": (tasks, {"system": {"bandwidth": "1GB", "shared_bandwidth": "10GB", "latency": "1ms"}}),
    "timeout": (tasks, guarded({"kind": "timeout", "after": "5m"}, effect="hang")),
    "watchdog": (tasks, guarded({"kind": "watchdog", "after": "1m"}, effect="hang")),
    "hedge": (
        tasks,
        guarded({"kind": "deduplicate"}, {"kind": "hedge", "after": "30s"}, effect="delay", by="1m"),
    ),
    "verify": (tasks, guarded({"kind": "verify"}, effect="corrupt")),
    "reconcile": (tasks, guarded({"kind": "reconcile"}, after_effect=True)),
    "breaker": (tasks, guarded({"kind": "breaker"})),
    "workers that crash": (tasks, {"faults": {"x": fault("worker", "crash", mtbf="1d")}}),
    "blast-radius": (flaky_tasks, {"checks": {"blast-radius": {"max": 0}}}),
    "records in flight": (plain("consumers"), {"system": {"in_flight": 8, "commit": "after-all"}}),
    "weights of sources": (plain("stream"), {"system": {"sources": 5000, "weights": [1, 2, 7]}}),
}


def without_none(case):
    return case | {"system": {key: value for key, value in case["system"].items() if value is not None}}


@pytest.mark.parametrize("name", FEATURES)
@in_turns(3)
def test_feature(bench, tmp_path, name):
    """The figure is of whole commands. The detail has the run alone, and how that grows with its items."""
    case_of, added, *targets = FEATURES[name]
    items = bench.size(100_000 if case_of(1)["system"]["kind"] == "batch" else 1_000_000, 5000)
    bare, full = without_none(case_of(items)), without_none(merged(case_of(items), **added))
    commands = [cases.time_process(bench, *pair) for pair in ((bare, tmp_path, "plain"), (full, tmp_path))]
    tenth = without_none(merged(case_of(items // 10), **added))
    alone, large, small = (
        cases.time_run(bench, case, side).seconds
        for side, case in (("plain run", bare), ("run", full), ("a tenth", tenth))
    )
    bench.figure(
        name,
        "time against the plain run",
        commands[1].seconds / commands[0].seconds,
        *targets or [5],
        lower_is_better=True,
        detail=f"without start-up {large / alone:.1f}x; {large / small:.1f}x a tenth of the items",
    )


def calling(folder, *command):
    return lambda: subprocess.run(
        command, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


# The arguments around the scenario, and the floor and goal.
OUTPUTS = {
    "--items": ("run", ["--items", "out"], 5, 3),
    "--html": ("run", ["--html", "out"], 5, 3),
    "--json, --junit and --markdown": ("run", ["--json", "a", "--junit", "b", "--markdown", "c"], 5, 3),
    "explain": ("explain", [], 5, 3),
    "explain --item": ("explain", ["--item", "777"], 5, 3),
    "explain --perfetto": ("explain", ["--perfetto", "out"], 10, 5),
}


@pytest.mark.parametrize("items", [1000, 1_000_000])
@in_turns(3)
def test_outputs_and_interfaces(bench, tmp_path, items):
    path = cases.saved(flaky_tasks(bench.size(items, 1000)), tmp_path)
    bare = bench.time("run", calling(tmp_path, cases.COMMAND, "run", path), warm_up=True)
    commands = {
        name: ([cases.COMMAND, verb, path, *more], *targets)
        for name, (verb, more, *targets) in OUTPUTS.items()
    }
    commands["Python, with `result.items`"] = (
        [sys.executable, "-c", f"import chaos; chaos.run({path!r}).items"],
        5,
    )
    commands["pytest"] = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--chaos", path], 5
    for name, (command, *targets) in commands.items():
        timing = bench.time(name, calling(tmp_path, *command))
        bench.figure(
            f"{name}, {items:,} tasks",
            "time against `chaos-sim run`",
            timing.seconds / bare.seconds,
            *targets,
            lower_is_better=True,
            detail=f"{timing.seconds:.2f} s against {bare.seconds:.2f} s",
        )


@in_turns(1)
def test_memory_of_a_report(bench, tmp_path):
    small, large = (
        cases.peak_bytes(
            plain("stream")(bench.size(items, 100_000)), tmp_path, "--html", str(tmp_path / "out")
        )
        for items in (1_000_000, 10_000_000)
    )
    detail = f"{small / 1e6:.0f} MB at a tenth of the samples"
    work = "`--html` on a stream of 10 M samples"
    bench.figure(work, "peak memory", large / 1e6, 250, 150, unit="MB", lower_is_better=True, detail=detail)
