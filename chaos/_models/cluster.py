"""What the kinds that run on the batch cluster have in common."""

from chaos import _limits
from chaos._core.base.draws import Shape
from chaos._engine.kind import Kind, amended
from chaos._engine.metrics import Metric, Metrics
from chaos._engine.plan import EFFECTS, Plan, SiteSpec, resource_site
from chaos._errors import InputError
from chaos._settings import Reading, Setting, choice, count, or_word
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload

_DEFAULT_PROCESSORS = 64

SETTINGS = (
    Setting(
        "processors",
        count(1, _limits.RESOURCES),
        None,
        f"the machine's size; by default what the log says, else {_DEFAULT_PROCESSORS} or the largest job",
    ),
    Setting("node_size", count(1, _limits.RESOURCES), 1, "processors in a node, which crash together"),
    Setting("scheduling", choice("fcfs", "easy"), "fcfs", "first come first served, or EASY backfilling"),
    Setting("repair", or_word(RANDOM_SPAN, "never"), "1h", "how long a crashed node stays down"),
)
JOB = SiteSpec("job", "a job runs on its processors", EFFECTS, has_resource=True, main=True, runs_on="node")
NODE = resource_site("node", "a node; a crash kills every job on it")
_HOURS = {
    "useful": "processor-hours of the work that got done",
    "redone": "held by jobs for nothing: work that was lost or done twice, hangs and delays",
    "saving": "held while jobs waited for a checkpoint to be saved",
    "restoring": "held while jobs restored",
    "down": "of nodes that were down or drained",
    "idle": "of nodes that were up and had no job",
}
METRICS: Metrics = {
    "utilisation": Metric("the share of processor time that jobs held", share=True, better="higher"),
    **{f"{name}_hours": Metric(meaning, part_of="processor-hours") for name, meaning in _HOURS.items()},
    "effective_time": Metric(
        "the useful share of the time that jobs held processors or waited to start again",
        share=True,
        better="higher",
        compared=True,
    ),
    "wasted_processor_hours": "held by failed attempts, less what their checkpoints saved",
    "node_crashes": "times a node went down",
}


class ClusterKind(Kind):
    """The base of the kinds whose jobs run on the cluster. It fits the machine to the workload."""

    resource_noun = "node"
    wide_items = True

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        processors, workload, size = plan.settings["processors"], plan.workload, plan.recipe["size"]
        if workload is None:
            largest = int(size.a) if size.shape == Shape.CONSTANT else 1
            processors = processors or max(_DEFAULT_PROCESSORS, largest)
            if largest > processors:
                reading.complain(("workload", "size"), f"{largest} is more than the {processors} processors")
            return amended(plan, settings=plan.settings | {"processors": processors})

        from chaos._workloads.files import fitting

        note = None
        if not (processors := processors or workload.processors):
            processors = max(_DEFAULT_PROCESSORS, 1 if workload.size is None else int(workload.size.max()))
            note = f"the file does not give the machine's size; taking {processors:,} (set system.processors)"
        if processors > _limits.RESOURCES:
            reading.complain(
                ("workload", "file"), f"{processors:,} processors is past the limit of {_limits.RESOURCES:,}"
            )
        try:
            workload = fitting(workload, processors)
        except InputError as error:
            reading.complain(("system", "processors"), str(error))
        return amended(plan, note, settings=plan.settings | {"processors": processors}, workload=workload)

    def resource_count(self, plan: Plan) -> int:
        return -int(-plan.settings["processors"] // plan.settings["node_size"])

    def workload(self, plan: Plan, seed: int) -> Workload:
        if plan.workload is not None:
            return plan.workload
        return generate.generate(plan.recipe, seed, plan.settings["processors"])
