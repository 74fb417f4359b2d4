"""Our figures beside published ones. The page and the tests both read these.

A tolerance on a random figure is at least three and a half standard deviations of it.
"""

import math
from collections.abc import Callable, Iterator
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from support import SHARED, judged_run, outcome

import chaos
from chaos._campaign.one_run import run_once

KTH = SHARED / "data" / "swf" / "KTH-SP2-1996-2.swf.gz"


class Figure(NamedTuple):
    name: str
    source: str
    theirs: float
    ours: float
    tolerance: float  # a share of theirs
    form: str  # shows a value, with its unit

    @property
    def holds(self) -> bool:
        return abs(self.ours - self.theirs) <= self.tolerance * self.theirs


def exponential(mean: float) -> dict[str, Any]:
    return {"dist": "exponential", "mean": mean}


def backfilling() -> Iterator[Figure]:
    metrics = judged_run("batch", system={"scheduling": "easy"}, workload={"file": str(KTH)}).metrics
    slowdown, paper = metrics["mean_bounded_slowdown"], "Tsafrir, Etsion and Feitelson"
    yield Figure("mean wait", paper, 114.2, metrics["mean_wait_s"] / 60, 0.005, "{:.1f} min")
    yield Figure("mean bounded slowdown", paper, 89.9, slowdown, 0.04, "{:.1f}")
    yield Figure("mean bounded slowdown", "the pyss simulator", 92.58, slowdown, 0.002, "{:.2f}")


WORK_MIN, SAVE_MIN, RESTART_MIN = 500 * 60, 5, 10


def dalys_hours(mtbf_min: float, every_min: float) -> float:
    stretch = math.exp(RESTART_MIN / mtbf_min) * math.expm1((every_min + SAVE_MIN) / mtbf_min)
    return mtbf_min * stretch * WORK_MIN / every_min / 60


def checkpointed_hours(mtbf_min: float, every_min: float, jobs: int, seed: int) -> float:
    """Each job has a node of its own, so they are so many samples of one."""
    checkpoint = {"kind": "checkpoint", "every": every_min * 60, "cost": SAVE_MIN * 60}
    run = outcome(
        "batch",
        seed,
        system={"processors": jobs, "repair": 0},
        workload={"items": jobs, "duration": WORK_MIN * 60},
        faults={"crash": {"site": "node", "effect": "crash", "every": exponential(mtbf_min * 60 / jobs)}},
        policies={"job": [checkpoint | {"restore": RESTART_MIN * 60}, {"kind": "retry", "attempts": 10**6}]},
    )
    assert run.metrics["succeeded"] == jobs
    return float(run.items["end_s"].mean()) / 3600


def checkpoints() -> Iterator[Figure]:
    for label, mtbf_min, best_min, jobs, seeds, tolerance in (
        ("24 h", 1440, 117, 2000, 1, 0.003),
        ("6 h", 360, 57, 500, 2, 0.004),
        ("15 min", 15, 9.1, 1, 50, 0.012),
    ):
        intervals = (best_min / 2, best_min, best_min * 2)
        hours = [
            fmean(checkpointed_hours(mtbf_min, every_min, jobs, seed) for seed in range(seeds))
            for every_min in intervals
        ]
        # The lowest point of a parabola through the three, over the logarithm of the interval.
        curve, slope, _ = np.polyfit(np.log(intervals), np.log(hours), 2)
        lowest = math.exp(-slope / 2 / curve)
        yield Figure(f"MTBF {label}: best interval", "Daly", best_min, lowest, 0.1, "{:.3g} min")
        for every_min, ours in zip(intervals, hours, strict=True):
            name = f"MTBF {label}: run time at {every_min:g} min"
            yield Figure(
                name, "Daly's formula", dalys_hours(mtbf_min, every_min), ours, tolerance, "{:,.1f} h"
            )


NODE_FAILURES_A_DAY, GPUS_A_NODE = 6.5e-3, 8


def training_metrics(gpus: int, days: int, saving: dict[str, Any]) -> dict[str, float]:
    """One job on the whole machine, whose nodes are replaced at once."""
    return judged_run(
        "batch",
        system={"processors": gpus, "node_size": GPUS_A_NODE, "repair": 0},
        workload={"items": 1, "size": gpus, "duration": f"{days}d"},
        faults={"wear": {"site": "node", "effect": "crash", "mtbf": 86_400 / NODE_FAILURES_A_DAY}},
        policies={"job": [{"kind": "checkpoint", **saving}, {"kind": "retry", "attempts": 10**6}]},
    ).metrics


def training() -> Iterator[Figure]:
    paper = "Kokolis et al."
    for gpus, days, hours in ((16_384, 2000, 1.8), (131_072, 250, 0.23)):
        metrics = training_metrics(gpus, days, {"every": 60, "cost": 0})
        ours = metrics["makespan_s"] / 3600 / (metrics["attempts"] - 1)
        yield Figure(f"mean time to failure on {gpus:,} GPUs", paper, hours, ours, 0.04, "{:.3g} h")
    for gpus, every_min, save_min, restart_min, tolerance in (
        (2048, 60, 5, 5, 0.005),
        (16_384, 5, 1 / 6, 2, 0.005),
        (16_384, 30, 5, 5, 0.03),
    ):
        saving = {"every": every_min * 60, "cost": save_min * 60, "restore": restart_min * 60}
        ours = training_metrics(gpus, 2000, saving)["effective_time"]
        mtbf_min = 1440 / (gpus / GPUS_A_NODE * NODE_FAILURES_A_DAY)
        approximate = (1 - (restart_min + every_min / 2) / mtbf_min) / (1 + save_min / every_min)
        exact = (
            every_min
            / mtbf_min
            / math.exp(restart_min / mtbf_min)
            / math.expm1((every_min + save_min) / mtbf_min)
        )
        times = f"t = {every_min} min, w = {save_min * 60:g} s, u = {restart_min} min"
        name = f"effective time on {gpus:,} GPUs, {times}"
        yield Figure(name, "their formula", approximate, ours, tolerance, "{:.2%}")
        yield Figure("the same", "Daly's formula", exact, ours, 0.004, "{:.2%}")


def bundled(scenario: str, variant: str, seeds: int) -> Callable[[str], float]:
    """The mean of a metric, on seeds that the scenario's file does not name."""
    loaded = chaos.load(scenario).variant(variant)
    runs = [run_once(loaded, 1000 + seed) for seed in range(seeds)]
    return lambda metric: fmean(run.metrics[metric] for run in runs)


def stragglers() -> Iterator[Figure]:
    plain, hedged = bundled("stragglers", "as-reported", 5), bundled("stragglers", "resilient", 1)
    paper = "Dean and Barroso"
    yield Figure(
        "slow requests, at 1% slow and a fan-out of 100", paper, 0.63, plain("slow_share"), 0.07, "{:.1%}"
    )
    yield Figure(
        "load added by hedging at the 95th percentile", paper, 0.05, hedged("extra_load"), 0.1, "{:.1%}"
    )


def retry_storm() -> Iterator[Figure]:
    storm, paper = bundled("retry-storm", "as-reported", 2), "Bronson et al."
    yield Figure("load, long after the outage", paper, 560, storm("final_load_per_s"), 0.05, "{:.0f}/s")
    yield Figure("useful work then", paper, 0, storm("final_goodput_per_s"), 0, "{:.0f}/s")


def mean_wait_s(servers: int, load: float, duration: object) -> float:
    """Of jobs that take a second on average."""
    workload = {"items": 10**6, "arrival": exponential(1 / (servers * load)), "duration": duration}
    runs = (judged_run("batch", seed, system={"processors": servers}, workload=workload) for seed in range(2))
    return fmean(run.metrics["mean_wait_s"] for run in runs)


def erlang_c_wait_s(servers: int, load: float) -> float:
    offered = servers * load
    all_busy = offered**servers / math.factorial(servers) / (1 - load)
    must_wait = all_busy / (all_busy + sum(offered**busy / math.factorial(busy) for busy in range(servers)))
    return must_wait / (servers - offered)


def queues() -> Iterator[Figure]:
    for servers, load, tolerance in ((1, 0.7, 0.03), (10, 0.8, 0.05)):
        theirs, ours = erlang_c_wait_s(servers, load), mean_wait_s(servers, load, exponential(1))
        yield Figure(f"M/M/{servers} at {load:.0%} load", "Erlang C", theirs, ours, tolerance, "{:.4f} s")
    for name, duration, mean_square, tolerance in (
        ("M/D/1", 1, 1, 0.02),
        ("M/G/1, lognormal with sigma 1,", {"dist": "lognormal", "mean": 1, "sigma": 1}, math.e, 0.04),
    ):
        theirs, ours = 0.7 * mean_square / (2 * (1 - 0.7)), mean_wait_s(1, 0.7, duration)
        yield Figure(f"{name} at 70% load", "Pollaczek-Khinchine", theirs, ours, tolerance, "{:.4f} s")


SUBJECTS = {
    subject.__name__: subject
    for subject in (backfilling, checkpoints, training, stragglers, retry_storm, queues)
}


def lacks_data(subject: str) -> bool:
    return subject == "backfilling" and not KTH.exists()
