"""Declares the fault sites of the simulated cluster: jobs, nodes, srun steps, daemons and commands."""

import re

from chaos._engine.plan import SiteSpec
from chaos._models import cluster

CONTROLLER, ACCOUNTING = "controller", "accounting"
# The commands whose output is about jobs, so that a fault can damage it for chosen jobs only.
_LIST_JOBS = ("squeue", "sacct", "scontrol", "sstat", "sprio")


def _daemon_site(name: str, doc: str) -> SiteSpec:
    return SiteSpec(name, doc, ("fail", "delay", "hang"), has_item=False, propagates=True)


CLUSTER_SITES = (
    cluster.JOB._replace(
        effects=("fail", "crash", "delay", "hang", "preempt", "out-of-memory"), propagates=True, policies=()
    ),
    cluster.NODE,
)
RUNNING_CLUSTER_SITES = (  # where jobs really run
    CLUSTER_SITES[0],
    cluster.NODE._replace(effects=(*cluster.NODE.effects, "power-loss")),
)
STEP = SiteSpec(
    "step",
    "srun starts its tasks; the item is their job",
    ("fail", "delay", "hang", "out-of-memory"),
    propagates=True,
    policies=(),
)
DAEMON_SITES = (
    _daemon_site(CONTROLLER, "a command asks slurmctld; under fail, each prints its own outage message"),
    _daemon_site(ACCOUNTING, "a command asks slurmdbd; under fail, each prints its own outage message"),
)


def site_of(command: str) -> str:
    return "command." + re.sub(r"[^\w-]", "_", command)


def command_site(name: str, is_query: bool) -> SiteSpec:
    """The fault site for one command. `is_query` means that the command only reads the queue."""
    effects = ("fail", "delay", "hang", "drop", "truncate", "corrupt", "stale" if is_query else "duplicate")
    doc = f"{name} is run; drop empties its output"
    return SiteSpec(
        site_of(name),
        doc,
        (*effects, "warn"),
        has_item=False,
        has_payload=is_query,
        lists_jobs=name in _LIST_JOBS,
        one_way=True,  # a command whose output is dropped still exits, so its caller does not wait on
        propagates=True,
    )
