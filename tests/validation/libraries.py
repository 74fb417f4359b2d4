"""The models beside the real libraries. The page and tests/real both read these."""

from typing import Any, NamedTuple

from support import ROOT, judged_run

import chaos
from chaos._campaign.one_run import judge, simulate
from chaos._campaign.results import RunResult
from chaos._settings import Table

REAL = ROOT / "scenarios" / "real"


def fault(site: str, effect: str, **more: Any) -> Table:
    return {"f": {"site": site, "effect": effect, **more}}


def runner(faults: Table, tests: int, **policies: Any) -> Table:
    system, workload = {"max_jobs": 2, "build": "100ms"}, {"items": tests, "duration": "2m"}
    return {"kind": "runner", "system": system, "workload": workload, "faults": faults, "policies": policies}


def pool(faults: Table, **more: Any) -> Table:
    system = {"pilots": 20, "max_pilots": 20, "rate": 1 / 8}
    return {"kind": "pool", "system": system, "workload": {"items": 1500}, "faults": faults, **more}


def stream(faults: Table, mux: str = "stochastic", **policies: Any) -> Table:
    system, workload = {"sources": 40, "mux": mux}, {"items": 20_000}
    return {"kind": "stream", "system": system, "workload": workload, "faults": faults, "policies": policies}


def scheduler(**policies: Any) -> Table:
    """Like the real scenario, it lets Dask compute again whatever was lost with a worker."""
    return {
        "kind": "scheduler",
        "system": {"workers": 2},
        "workload": {"items": 12, "duration": 10},
        "faults": fault("task", "crash", items=[5]),
        "policies": {"task": ISOLATE, **policies},
        "checks": {"no-duplicates": False},
    }


SHORT_TRACK = fault("read", "fail", message="ValueError: low >= high", resources=[17])
ISOLATE, FOUR_TRIES = [{"kind": "isolate"}], [{"kind": "retry", "attempts": 4}]
ERROR_RATIO = fault("ratio", "corrupt", value="error", during=["20m", "22m"])
UPSTREAM_FIX = {"ratio": [{"kind": "fallback", "value": 0.0}]}
HUNG_STATUS = fault("status", "hang", nth=[6])
# The same fault on the model, under the policies that the release has built in.
MODELS = {
    "reframe-mid-queue-build-failure": {
        "as-reported": runner(fault("build", "fail", nth=[3, 4]), 6, **{"build.direct": ISOLATE}),
        "one-failure": runner(fault("build", "fail", nth=[3]), 6, **{"build.direct": ISOLATE}),
        "later-release": runner(fault("build", "fail", nth=[3, 4]), 6, build=ISOLATE),
    },
    "reframe-current": {
        "sacct-fails-three-times": runner(fault("poll", "fail", nth=[5, 6, 7]), 4, poll=FOUR_TRIES),
        "sacct-fails-four-times": runner(fault("poll", "fail", nth=[5, 6, 7, 8]), 4, poll=FOUR_TRIES),
    },
    "tardis-error-ratio": {
        "as-reported": pool(ERROR_RATIO),
        "later-release": pool(ERROR_RATIO, policies=UPSTREAM_FIX),
        "at-a-price": pool(
            ERROR_RATIO, policies=UPSTREAM_FIX, checks={"bounds": {"drained_busy": {"max": 0}}}
        ),
    },
    "tardis-current": {
        # The model's status is one query. A master query that says nothing is one that cannot be read.
        "empty-master-query": pool(fault("status", "corrupt", nth=[6])),
        "empty-slot-query": pool(fault("status", "drop", silent=True, nth=[6])),
        "hung-status": pool(HUNG_STATUS),
        "hung-status-with-timeout": pool(
            HUNG_STATUS, policies={"status": [{"kind": "timeout", "after": "30s"}, *ISOLATE]}
        ),
    },
    "distributed-missing-spans": {
        "optimised": scheduler(),
        "with-asserts": scheduler(**{"report.record": ISOLATE}),
    },
    "pescador-anonymous-stream-error": {
        "as-reported": stream(SHORT_TRACK),
        "wrapper": stream(SHORT_TRACK, read=[{"kind": "annotate"}, {"kind": "quarantine"}]),
        "all-empty": stream(fault("open", "drop", silent=True), "round-robin"),
    },
}


class Pair(NamedTuple):
    real: RunResult
    model: RunResult

    @property
    def agrees(self) -> bool:
        """Every fault fired, and the same checks were violated, of those that both could judge."""
        differing = set(self.real.violated) ^ set(self.model.violated)
        fired = all(self.real.hits.values()) and all(self.model.hits.values())
        return fired and differing <= {*self.real.not_judged, *self.model.not_judged}


def are_installed() -> bool:
    return all((ROOT / "build" / "real" / name / ".ready").exists() for name in ("old", "current"))


def real_run(scenario: str, name: str) -> RunResult:
    variant = chaos.load(REAL / f"{scenario}.toml").variant(name)
    return judge(variant, simulate(variant, 0))


def pair(scenario: str, name: str, real: RunResult) -> Pair:
    return Pair(real, judged_run(**MODELS[scenario][name]))
