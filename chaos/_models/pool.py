"""The declaration of `kind = "pool"`: an autoscaled pool of pilots.

A pilot is a placeholder job on a rented machine, which runs users' jobs in its slots. A controller starts and
drains pilots to meet a target number, the "demand".
"""

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.records.ledger import Names
from chaos._core.systems.pool import Pool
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
from chaos._settings import POSITIVE_SPAN, SHARE, Reading, Setting, count, number
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload

_QUERY_EFFECTS = (*REQUEST_EFFECTS, *DATA_EFFECTS)


class PoolKind(Kind):
    """A pool whose controller adds and drains pilots according to the usage that they report."""

    name = "pool"
    summary = "pilots scaled by a controller from usage ratios, like COBalD/TARDIS"
    item_noun = "job"
    resource_noun = "pilot"
    settings = (
        Setting(
            "pilots",
            count(1, _limits.RESOURCES),
            10,
            "the pilots wanted at the start, kept between min_pilots and max_pilots",
        ),
        Setting("min_pilots", count(1, _limits.RESOURCES), 1, "the least demand while there is work"),
        Setting("max_pilots", count(1, _limits.RESOURCES), None, "by default twice `pilots`"),
        Setting("slots", count(1, 1024), 4, "jobs that a pilot runs at once"),
        Setting(
            "provision",
            RANDOM_SPAN,
            {"dist": "uniform", "min": "1m", "max": "3m"},
            "the time to get a machine",
        ),
        Setting("heartbeat", POSITIVE_SPAN, "60s", "how often a pilot can advance a stage of its life cycle"),
        Setting("status_every", POSITIVE_SPAN, "60s", "the pause between refreshes of the status cache"),
        Setting("control_every", POSITIVE_SPAN, "60s", "the controller's interval"),
        Setting(
            "rate", number(0, _limits.RESOURCES), 0.02, "pilots a second by which the controller moves demand"
        ),
        Setting("low_utilisation", SHARE, 0.5, "below this, demand falls"),
        Setting("high_allocation", SHARE, 0.5, "otherwise, above this, it rises"),
        Setting(
            "balance",
            SHARE,
            0.9,
            "a pilot's utilisation (its least used resource) over its allocation (its most used)",
        ),
    )
    sites = (
        SiteSpec(
            "ratio",
            "a pilot's usage ratio is read, as text, and converted to a number",
            _QUERY_EFFECTS,
            has_item=False,
            has_resource=True,
            names=Names.NAMES_SITE,
            by_resource=True,
            bound=True,
            has_payload=True,
            inspected=True,
        ),
        SiteSpec(
            "status",
            "the shared status cache is refreshed; if a policy isolates a failure, the old cache is kept",
            _QUERY_EFFECTS,
            has_item=False,
            has_payload=True,
            inspected=True,
        ),
        provision_site("pilot"),
        provision_site("pilot")._replace(
            name="drain", doc="a pilot is told to take no more jobs", effects=REQUEST_EFFECTS
        ),
        SiteSpec("job", "a job runs on a pilot", EFFECTS, has_resource=True, main=True, runs_on="pilot"),
        resource_site("pilot", "a pilot; a crash kills the jobs on it"),
    )
    metrics = {
        "drained": "pilots told to take no more jobs",
        "drained_busy": "of those, the ones that were running jobs while more jobs waited",
        "pilot_hours": "that pilots were up",
        "idle_slot_hours": "capacity that was up and had no job",
        "most_pilots": "up at once",
        "blind_steps": "controller steps at which the mean ratio was not a number",
    }
    workload_settings = with_defaults(
        generate.SETTINGS, items=400, duration={"dist": "exponential", "mean": "20m"}
    )

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        least = plan.settings["min_pilots"]
        most = plan.settings["max_pilots"] or max(2 * plan.settings["pilots"], least)
        if least > most:
            reading.complain(("system", "min_pilots"), f"{least} is more than max_pilots, {most}")
        held = {"max_pilots": most, "pilots": min(max(plan.settings["pilots"], least), most)}
        return one_slot_each(
            amended(plan, settings=plan.settings | held), most * plan.settings["slots"], reading
        )

    def resource_count(self, plan: Plan) -> int:
        return int(plan.settings["max_pilots"])

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Pool:
        return Pool(kernel, workload, **plan.settings)


KIND = PoolKind()
