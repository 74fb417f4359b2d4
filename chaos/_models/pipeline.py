"""The declaration of `kind = "pipeline"`: a graph of steps on cloud nodes that are rented on demand."""

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.systems.pipeline import Pipeline
from chaos._engine.kind import Kind, amended, one_slot_each, with_defaults
from chaos._engine.plan import (
    DATA_EFFECTS,
    EFFECTS,
    REQUEST_EFFECTS,
    Plan,
    SiteSpec,
    provision_site,
    resource_site,
)
from chaos._models import link
from chaos._settings import POSITIVE_BYTES, SHARE, SPAN, SWITCH, Reading, Setting, count
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload

_DEFAULT_MAX_NODES = 4


class PipelineKind(Kind):
    """Steps on nodes that are rented on demand, each followed by a transfer of its output."""

    name = "pipeline"
    summary = "cloud steps on elastic compute, with transfers, like Azure ML"
    item_noun = "step"
    resource_noun = "node"
    settings = (
        Setting("min_nodes", count(0, _limits.RESOURCES), 0, "kept warm from before the run to its end"),
        Setting(
            "max_nodes",
            count(1, _limits.RESOURCES),
            None,
            f"by default {_DEFAULT_MAX_NODES}, or min_nodes if more",
        ),
        Setting("slots", count(1, 1024), 1, "steps that a node runs at once"),
        Setting("provision", RANDOM_SPAN, "5m", "the time to get a node"),
        Setting("idle_limit", SPAN, "2m", "an idle node is released after this long"),
        Setting("bandwidth", POSITIVE_BYTES, "100MB", "per second, for each transfer"),
        link.SHARED_BANDWIDTH,
        Setting("transfer_overhead", SPAN, "10s", "added to each transfer"),
        Setting("transfer_lanes", count(1, _limits.RESOURCES), 4, "transfers that the service runs at once"),
        Setting(
            "reuse", SWITCH, False, "take an output that is already there, without looking at its content"
        ),
        Setting("cached", SHARE, 0, "with reuse: the steps whose output an earlier run left"),
        Setting("changed", SHARE, 0, "of those, the steps whose input has changed since"),
    )
    sites = (
        provision_site("node"),
        SiteSpec("step", "a step runs", EFFECTS, has_resource=True, main=True, runs_on="node"),
        SiteSpec(
            "transfer",
            "a step's output is copied by a separate service",
            (*REQUEST_EFFECTS, *DATA_EFFECTS, "duplicate"),
            delivers=True,
        ),
        resource_site("node", "a compute node; a crash kills the steps on it"),
    )
    metrics = {
        "stalled_s": "time in which steps were ready and no node was up",
        "node_hours": "that nodes were up",
        "idle_node_hours": "of those, without work",
        "most_nodes": "up at once",
        "reused": "steps whose earlier output was taken",
    }
    workload_settings = with_defaults(
        generate.SETTINGS,
        items=20,
        duration="6m",
        output="1GB",
        graph={"shape": "layers", "width": 4, "parents": 2},
    )

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        least = plan.settings["min_nodes"]
        most = plan.settings["max_nodes"] or max(_DEFAULT_MAX_NODES, least)
        if least > most:
            reading.complain(("system", "min_nodes"), f"{least} is more than max_nodes, {most}")
        plan = amended(plan, settings=plan.settings | {"max_nodes": most})
        return one_slot_each(plan, most * plan.settings["slots"], reading)

    def resource_count(self, plan: Plan) -> int:
        return int(plan.settings["max_nodes"])

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Pipeline:
        link.share(kernel, plan.settings)
        return Pipeline(kernel, workload, **link.other_settings(plan))


KIND = PipelineKind()
