"""The scenarios that are measured, as tables, and the ways in which they are run."""

import json
import operator
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from peers import Work, on_cimba, on_heapq, on_simpy
from support import variant

from chaos._campaign.one_run import judge, simulate
from chaos._engine import KINDS, kind_named

PEERS = (on_simpy, on_heapq, on_cimba)
COMMAND = str(Path(sys.executable).with_name("chaos-sim"))
FLAKY_RATE = 0.01
# A process inherits its parent's peak memory, so a small parent stands between it and pytest.
_PEAK_KB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def compiled_kinds():
    """The names of the kinds that run from their settings alone."""
    return [name for name in KINDS if not kind_named(name).runs_users_code]


def exponential(mean_s):
    return {"dist": "exponential", "mean": mean_s}


def layered_tasks(items):
    graph = {"shape": "layers", "width": 2000, "parents": 3}
    return {
        "system": {"kind": "scheduler", "workers": 1000},
        "workload": {"items": items, "duration": exponential(1), "graph": graph},
    }


def million_tasks(items):
    """One attempt in a hundred fails and is retried. The bounds are the geometric law's, at 6 sigma."""
    attempts, margin = items / (1 - FLAKY_RATE), 6 * (items * FLAKY_RATE) ** 0.5
    bounds = {"succeeded": {"min": items}, "attempts": {"min": attempts - margin, "max": attempts + margin}}
    return layered_tasks(items) | {
        "faults": {"flaky": {"site": "task", "effect": "fail", "rate": FLAKY_RATE}},
        "policies": {"task": [{"kind": "retry", "attempts": 8}]},
        "checks": {"bounds": bounds},
    }


def queue(items, servers=1000):
    """M/M/c at 90% load."""
    return {
        "system": {"kind": "batch", "processors": servers},
        "workload": {"items": items, "arrival": exponential(1 / (0.9 * servers)), "duration": exponential(1)},
    }


def loaded(case):
    return variant(case["system"]["kind"], **case)


def metrics_of(made, seed=0):
    """Generates the workload, simulates and judges. Every check must hold."""
    result = judge(made, simulate(made, seed))
    assert not result.violated, result.evidence
    return result.metrics


def work_of(made, seed=0):
    return Work.of(kind_named(made.plan.kind).workload(made.plan, seed))


def saved(case, folder):
    path = folder / "case.toml"
    path.write_text(tomli_w.dumps({"schema": 1, **case}), encoding="utf-8")
    return str(path)


def command_for(case, folder):
    return [COMMAND, "run", saved(case, folder), "--json", "-"]


def time_process(bench, case, folder, side="chaos-sim"):
    """`chaos-sim run`, from start to exit."""
    command = command_for(case, folder)

    def run():
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["scenarios"][0]["variants"][0]["runs"][0]["metrics"]

    # In a first large run, a virtual machine may have to get its memory back from its host.
    return bench.time(side, run, items=case["workload"]["items"], warm_up=True)


def time_run(bench, case, side="chaos-sim"):
    """One run in this process: all but start-up and reading files."""
    made = loaded(case)
    timing = bench.time(side, lambda: metrics_of(made))
    return timing._replace(items=timing.answer["items"])


def time_peer(bench, peer, model, case, *arguments):
    """Runs the peer's model on the case's own draws, and holds its answer against ours."""
    made = loaded(case)
    work, ours = work_of(made), metrics_of(made)
    timing = bench.time(
        peer.NAME, operator.call, setup=lambda: getattr(peer, model)(work, *arguments), items=ours["items"]
    )
    # The peers add seconds in floating point, and we add whole nanoseconds.
    assert timing.answer == pytest.approx({name: ours[name] for name in timing.answer}, rel=1e-7, abs=1e-9)
    return timing


def peak_bytes(case, folder, *options):
    """Of `chaos-sim run`, the whole process."""
    command = [sys.executable, "-c", _PEAK_KB, *command_for(case, folder), *options]
    peak = int(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return peak if sys.platform == "darwin" else peak * 1024
