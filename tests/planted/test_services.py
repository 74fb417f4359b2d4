"""With no hint, `explore` finds the flaw in each unsafe setting of the shared services within 60 runs.

`make test-planted` runs it, with their packages and servers on the PATH.
"""

import os
import re
import shutil

import pytest
from support import SHARED, needs_shared
from workflows import needs_supervisor

import chaos

IS_WANTED = os.environ.get("CHAOS_SIM_PLANTED") and all(
    map(shutil.which, ("redis-server", "nats-server", "celery"))
)
pytestmark = [needs_shared, needs_supervisor, pytest.mark.skipif(not IS_WANTED, reason="needs the servers")]

# The system, its unsafe variant, and words of the fault that shows the flaw.
FLAWS = [
    ("celery-redis", "early-ack", r"worker\d is killed"),
    ("celery-redis", "short-visibility", r"worker\d is paused"),
    ("dask", "scattered", r"worker\d is killed"),
    ("http-requests", "error-page-kept", r"GET /item/\* gets an error page"),
    ("http-requests", "charged-twice", "POST /charge takes effect, and its answer is lost"),
    ("http-requests", "no-timeout", "go silent"),
    ("nats-jetstream", "ack-first", r"worker\d is killed"),
    ("nats-jetstream", "short-ack-wait", r"worker\d is paused"),
    ("redis-aof", "killed-in-memory", "redis is killed"),
    ("redis-aof", "power-everysec", "redis loses power"),
    ("redis-sentinel", "asynchronous", "primary is cut off from the other services"),
    ("s3-boto3", "body-cut", "stops halfway"),
    ("torch-loader", "renamed", "it loses power"),
]


@pytest.mark.parametrize(("system", "name", "fault"), FLAWS)
def test_the_flaw_is_found(system, name, fault):
    path = SHARED / "services" / system / "scenario.toml"
    unsafe = chaos.load(path).variant(name)
    calm = chaos.load(path, {"system.env": unsafe.table["system"]["env"]})
    found = chaos.explore(calm, variants="no-fault", seeds=1, runs=60, shrink_runs=0, jobs=1)
    assert any(
        re.search(fault, "; ".join([one["cause"], *one["also_when"]]))
        and set(unsafe.expect) <= set(one["violated"])
        for one in found.findings
    ), [one["cause"] for one in found.findings]
