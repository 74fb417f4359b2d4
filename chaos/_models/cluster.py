"""The settings, sites, metrics and base class that the kinds `batch` and `runner` share.

The simulated Slurm cluster of programs and workflows reuses some of them.
"""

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
# The largest share of draws that may be clipped to the cluster's capacity. It is above 0 because most
# distributions are unbounded.
_MOST_CUT = 0.01

SETTINGS = (
    Setting(
        "processors",
        count(1, _limits.RESOURCES),
        None,
        f"the machine's size; by default what the log says, else {_DEFAULT_PROCESSORS} or the largest job",
    ),
    Setting(
        "nodes", count(1, _limits.RESOURCES), None, "the machine's size in nodes, in place of `processors`"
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


def within(plan: Plan, name: str, most: int, what: str, reading: Reading) -> Plan:
    """Checks the generated workload's setting `name` against the cluster's capacity, `most`.

    A larger constant is an error, and so is a distribution with more than _MOST_CUT of its draws above it. A
    thinner tail is clipped. `what` describes the capacity in messages.
    """
    amount = plan.recipe[name]
    # Draws are rounded, so one that is less than a half above `most` still fits.
    share = 0.0 if amount is None else amount.share_above(most + 0.5)
    if amount is not None and amount.shape == Shape.CONSTANT and share:
        reading.complain(("workload", name), f"{int(amount.a):,} is more than {what}")
    elif share > _MOST_CUT:
        reading.complain(("workload", name), f"{share:.0%} of the jobs would ask for more than {what}")
    # The note is given only if there is more than about a 1% chance that some job of a run is clipped.
    elif share * plan.recipe["items"] > _MOST_CUT:
        return amended(plan, f"workload.{name} ends at {what}, which {share:.2%} of its draws would pass")
    return plan


class ClusterKind(Kind):
    """The base of the kinds that run jobs on a cluster. It works out the machine's size if none is given."""

    resource_noun = "node"
    wide_items = True

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        processors, workload, size = plan.settings["processors"], plan.workload, plan.recipe["size"]
        if nodes := plan.settings["nodes"]:
            total = nodes * plan.settings["node_size"]
            if processors not in (None, total):
                reading.complain(
                    ("system", "nodes"),
                    f"they have {total:,} processors, not {processors:,}; give only one of the two",
                )
            elif total > _limits.RESOURCES:
                reading.complain(
                    ("system", "nodes"), f"{total:,} processors is past the limit of {_limits.RESOURCES:,}"
                )
            processors = min(total, _limits.RESOURCES)
        if workload is None:
            processors = processors or max(_DEFAULT_PROCESSORS, int(size.a) * (size.shape == Shape.CONSTANT))
            plan = amended(plan, settings=plan.settings | {"processors": processors})
            return within(plan, "size", processors, f"the {processors:,} processors", reading)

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
