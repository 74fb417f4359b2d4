"""One job on each kind that runs its work on resources, with next to no time for anything else."""

import pytest
from net.oracles import BARE
from support import judged_run

from chaos._engine import kind_named

on_every_kind = pytest.mark.parametrize("kind", BARE)


def about(seconds):
    """Polls and heartbeats add a little."""
    return pytest.approx(seconds, abs=3)


def run_job(kind, duration, *, count=1, faults=(), work=(), resource=(), system=(), workload=(), **more):
    """Each fault's site is "work" or "resource", and so are the two lists of policies."""
    main = next(site for site in kind_named(kind).sites if site.main)
    sites = {"work": main.name, "resource": main.runs_on}
    return judged_run(
        kind,
        system=BARE[kind](count) | dict(system),
        workload={
            "items": 1,
            "duration": duration,
            "output": 0,
            "graph": {"shape": "none"},
            **dict(workload),
        },
        faults={f"f{place}": fault | {"site": sites[fault["site"]]} for place, fault in enumerate(faults)},
        policies={main.name: list(work), main.runs_on: list(resource)},
        **more,
    )


def at_work(effect, **keys):
    return {"site": "work", "effect": effect, **keys}


def at_resource(effect, **keys):
    return {"site": "resource", "effect": effect, **keys}


def policy(kind, **keys):
    return {"kind": kind, **keys}


RETRY, ISOLATE = policy("retry", attempts=20), policy("isolate")
