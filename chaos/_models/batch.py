"""The declaration of `kind = "batch"`: a Slurm-like queue of jobs on a cluster's nodes."""

from __future__ import annotations

from operator import itemgetter

import msgspec

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.kernel.system import System
from chaos._core.systems.batch import Batch
from chaos._engine.kind import amended, with_defaults
from chaos._engine.metrics import Metric, Metrics
from chaos._engine.outcome import Outcome
from chaos._engine.plan import Plan, SiteSpec, per_plan
from chaos._errors import InputError, unknown
from chaos._models import cluster, link
from chaos._models.partitions import (
    ANY_MEMORY,
    GPUS,
    PARTITIONS,
    PRIORITY,
    Demands,
    partitions_of,
    shapes,
    with_own_nodes,
)
from chaos._numpy import NDArray, np
from chaos._settings import (
    BYTES,
    POSITIVE_BYTES,
    SPAN,
    SWITCH,
    TEXT,
    Reading,
    Setting,
    Table,
    array,
    choice,
    number,
)
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN, random_amount
from chaos._workloads.table import Workload

_SETTINGS = (
    Setting("gpus", GPUS, None, "in a node; unless this is set, jobs' requests for GPUs are ignored"),
    Setting("memory", POSITIVE_BYTES, None, "in a node; unless this is set, requests for it are ignored"),
    Setting("partitions", PARTITIONS, None, "groups of nodes with a queue each, in place of `processors`"),
    Setting("priorities", SWITCH, False, "a job with a higher priority goes first"),
    Setting("preempt", choice("off", "requeue", "cancel"), "off", "what becomes of a pre-empted job"),
    Setting("grace", SPAN, 0, "how long a pre-empted job may run on before it is stopped"),
    Setting("requeue", SWITCH, False, "a job that loses a node goes back to the queue, without any policy"),
    Setting("enforce_wall_time", SWITCH, False, "kill a job that outlasts the time that it asked for"),
    Setting(
        "logged_failures",
        choice("fail", "leave-out"),
        "fail",
        "the fate of a log's jobs that ended in NODE_FAIL",
    ),
    link.SHARED_BANDWIDTH._replace(doc="per second, split equally among the saves and loads under way"),
    Setting("price", number(0), None, "of a processor-hour, for the metric `cost`"),
)
_DEMANDS = (
    Setting("gpus", random_amount(GPUS, whole=True), None, "that a job needs, in all"),
    Setting("memory", random_amount(BYTES), None, "that a job needs, in all"),
    Setting("priority", random_amount(PRIORITY, whole=True), None, "of a job; higher goes first"),
    Setting("partition", array(TEXT, 1), None, "the jobs go to these in turn; by default to the first"),
    Setting("wall_time", RANDOM_SPAN, None, "the time that a job asks for; by default its duration"),
)
_BY_NODE = itemgetter("gpus", "memory", "partitions")
_COSTS = {
    "cost": Metric("the price of the whole machine, for the whole run", better="lower", compared=True),
    "lost_cost": Metric(
        "the part of that for hours redone, saving, restoring and down", better="lower", compared=True
    ),
}


class BatchKind(cluster.ClusterKind):
    """Jobs that wait for processors and run on them."""

    name = "batch"
    summary = "a Slurm-like cluster queue"
    item_noun = "job"
    caller_noun = "caller"
    settings = (*cluster.SETTINGS, *_SETTINGS)
    sites = (cluster.JOB, cluster.NODE)
    metrics = {
        "mean_wait_s": Metric("from submission to the first start", better="lower", compared=True),
        "mean_bounded_slowdown": "of succeeded jobs: max(1, (end - submission) / max(runtime, 10 s))",
        **cluster.METRICS,
        "preemptions": "times a job had to give way to a higher one",
        "timeouts": "times a job was killed at its wall time",
    }
    workload_settings = (
        *with_defaults(generate.SETTINGS, items=1000, duration={"dist": "exponential", "mean": "10m"}),
        *_DEMANDS,
    )

    def declare(
        self, settings: Table, reading: Reading, workload: object
    ) -> tuple[tuple[SiteSpec, ...], Metrics]:
        return self.sites, self.metrics if settings["price"] is None else {**self.metrics, **_COSTS}

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        problems_before, partitions = len(reading.problems), plan.settings["partitions"] or {}
        for name in plan.recipe["partition"] or ():
            if name not in partitions:
                reading.complain(("workload", "partition"), unknown("partition", name, partitions))
        if partitions:
            total = sum(one.processors for one in with_own_nodes(partitions_of(plan.settings)))
            if plan.settings["processors"] not in (None, total):
                reading.complain(("system", "processors"), f"the partitions have {total:,}; leave this out")
            elif plan.settings["nodes"]:
                reading.complain(("system", "nodes"), "each partition has its own; leave this out")
            elif total > _limits.RESOURCES:
                reading.complain(
                    ("system", "partitions"), f"{total:,} is past the limit of {_limits.RESOURCES:,}"
                )
            plan = amended(plan, settings=plan.settings | {"processors": total, "nodes": None})
        plan = super().complete(plan, reading)
        if len(reading.problems) > problems_before:
            return plan
        if plan.workload is None:
            return _within_partitions(plan, reading)
        try:
            return _fitted(plan, plan.workload)
        except InputError as error:
            reading.complain(("workload", "file"), str(error))
            return plan

    def asked_for(self, plan: Plan) -> tuple[str, ...]:
        return () if plan.settings["price"] is None else ("cost",)

    def resource_count(self, plan: Plan) -> int:
        return max(one.nodes.stop for one in partitions_of(plan.settings))

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Batch:
        arguments, has_demands = _cluster_of(plan)
        link.share(kernel, plan.settings)
        if has_demands:
            workload, more = _with_demands(plan, workload, kernel.seed)
            arguments = arguments | more
        ended_badly = _ended_badly(workload)
        return Batch(
            kernel, workload, None if ended_badly is None else ended_badly.astype(np.int32), arguments
        )

    def close(self, system: System, plan: Plan, workload: Workload | None) -> Outcome:
        outcome = super().close(system, plan, workload)
        if plan.settings["price"] is not None:
            lost = sum(outcome.metrics[f"{name}_hours"] for name in ("redone", "saving", "restoring", "down"))
            whole = lost + outcome.metrics["useful_hours"] + outcome.metrics["idle_hours"]
            outcome.metrics |= {
                "cost": plan.settings["price"] * whole,
                "lost_cost": plan.settings["price"] * lost,
            }
        return outcome


@per_plan
def _cluster_of(plan: Plan) -> tuple[Table, bool]:
    """The arguments for the core's cluster, and whether `_with_demands` must add to them."""
    settings = plan.settings
    arguments = {
        name: settings[name] for name in ("processors", "node_size", "scheduling", "repair", "requeue")
    }
    return arguments, bool(_is_ranked(settings) or settings["enforce_wall_time"] or plan.recipe["wall_time"])


def _is_ranked(settings: Table) -> bool:
    """Whether the queue is ordered by priority. The node-by-node scheduler always orders it so."""
    return settings["priorities"] or _is_by_node(settings)


def _is_by_node(settings: Table) -> bool:
    """Whether jobs must be placed node by node: for GPUs, memory, partitions or pre-emption."""
    return any(_BY_NODE(settings)) or settings["preempt"] != "off"


def _ended_badly(workload: Workload) -> NDArray[np.bool_] | None:
    """A mask of the jobs whose last attempt ended in NODE_FAIL, or None if there are none."""
    if workload.log is None or not workload.log.has("state"):
        return None
    states = workload.log.state()
    ended: NDArray[np.bool_] = np.array([name == "NODE_FAIL" for name in states.names])[
        states.codes[workload.rows]
    ]
    return ended if ended.any() else None


def _within_partitions(plan: Plan, reading: Reading) -> Plan:
    """Checks the demands of generated jobs against each partition that they go to."""
    partitions = partitions_of(plan.settings)
    heeds_gpus = any(one.gpus for one in partitions)
    for one in partitions:
        if one.name in (plan.recipe["partition"] or [partitions[0].name]):
            place, nodes = f"of partition {one.name}" if one.name else "of the machine", len(one.nodes)
            if one.name:
                plan = cluster.within(
                    plan, "size", one.processors, f"the {one.processors:,} processors {place}", reading
                )
            if heeds_gpus:
                plan = cluster.within(
                    plan, "gpus", nodes * one.gpus, f"the {nodes * one.gpus:,} GPUs {place}", reading
                )
            if one.memory != ANY_MEMORY:
                plan = cluster.within(
                    plan, "memory", nodes * one.memory, f"the {nodes * one.memory:,} bytes {place}", reading
                )
    heeded = {"gpus": heeds_gpus, "memory": any(one.memory != ANY_MEMORY for one in partitions)}
    for name in (name for name, is_heeded in heeded.items() if plan.recipe[name] and not is_heeded):
        plan = amended(plan, f"workload.{name} is not used, since system.{name} is not set")
    return plan


def _fitted(plan: Plan, workload: Workload) -> Plan:
    """Drops the logged jobs that could never run here, and applies `logged_failures` to NODE_FAIL jobs."""
    from chaos._workloads.files import subset

    def without(unfit: NDArray[np.bool_], reason: str) -> Workload:
        if unfit.all():
            raise InputError(f"every job is {reason}")
        return subset(workload, ~unfit, reason) if unfit.any() else workload

    if _is_ranked(plan.settings):
        kept = np.ones(len(workload), bool)
        for reason, unfit in Demands(plan.settings, workload, plan.recipe, 0).misfits().items():
            workload, kept = without(unfit[kept], reason), kept & ~unfit
    note = None
    if (ended_badly := _ended_badly(workload)) is not None:
        if plan.settings["logged_failures"] == "leave-out":
            workload = without(ended_badly, "ended by NODE_FAIL, before its length was known")
        else:
            note = f"jobs that ended in NODE_FAIL ({ended_badly.sum():,}) run as logged, and fail"
    return amended(plan, note, workload=workload)


def _with_demands(plan: Plan, workload: Workload, seed: int) -> tuple[Workload, Table]:
    """Adds the jobs' demands beyond processors: GPUs, memory, partition, priority and wall time.

    Returns the workload with adjusted sizes and run-time estimates, and extra arguments for the core's
    cluster.
    """
    settings = plan.settings
    demands = Demands(settings, workload, plan.recipe, seed)
    details = demands.details()
    estimate_ns = np.asarray(workload.duration_ns if workload.estimate_ns is None else workload.estimate_ns)
    if plan.workload is None and plan.recipe["wall_time"]:
        estimate_ns = demands.wall_times_ns()
    estimate_ns = np.where(details["limit_ns"] > 0, np.minimum(estimate_ns, details["limit_ns"]), estimate_ns)
    workload = msgspec.structs.replace(workload, size=demands.size.astype(np.int32), estimate_ns=estimate_ns)
    if not _is_ranked(settings):
        return workload, {"details": details}
    if not _is_by_node(settings):
        return workload, {"details": details, "ranked": True}
    owners = with_own_nodes(demands.partitions)
    return workload, {
        "details": details,
        "by_node": True,
        "shapes": shapes(demands.partitions),
        "node_sets": [one.nodes for one in owners],
        "preempt": None if settings["preempt"] == "off" else settings["preempt"],
        "grace": settings["grace"],
    }


KIND = BatchKind()
