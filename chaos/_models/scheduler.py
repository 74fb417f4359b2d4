"""The declaration of `kind = "scheduler"`: a Dask-like scheduler that runs a task graph on workers."""

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.systems.scheduler import Scheduler
from chaos._engine.kind import Kind, one_slot_each, with_defaults
from chaos._engine.plan import DATA_EFFECTS, EFFECTS, REQUEST_EFFECTS, Plan, SiteSpec, resource_site
from chaos._models import link
from chaos._settings import POSITIVE_BYTES, SPAN, SWITCH, Reading, Setting, choice, count, or_word
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload

# The error that Dask's performance report raises for a task without spans, which are its recorded timings.
_NO_SPANS = "KeyError: 'startstops'"


class SchedulerKind(Kind):
    """A task graph in which each result stays on the worker that computed it, and is lost if that dies."""

    name = "scheduler"
    summary = "a Dask-like task graph on workers"
    item_noun = "task"
    resource_noun = "worker"
    settings = (
        Setting("workers", count(1, _limits.RESOURCES), 8, "how many"),
        Setting("threads", count(1, 1024), 1, "tasks that a worker runs at once"),
        Setting("queue_depth", count(0, 1024), 0, "further tasks assigned to a worker ahead of time"),
        Setting(
            "bandwidth",
            POSITIVE_BYTES,
            None,
            'per second, between workers, as in "100MB"; by default no limit',
        ),
        link.SHARED_BANDWIDTH,
        Setting("latency", SPAN, 0, "of the message that hands a task to a worker"),
        Setting("replace", or_word(RANDOM_SPAN, "never"), "10s", "the time to replace a dead worker"),
        Setting(
            "allowed_deaths", count(0, _limits.ATTEMPTS), 3, "a task blamed for more worker deaths fails"
        ),
        Setting(
            "blame", choice("assigned", "running"), "assigned", "which of a dead worker's tasks are blamed"
        ),
        Setting("report", SWITCH, True, "end with a performance report that sums every task's spans"),
    )
    sites = (
        SiteSpec("task", "a task runs", EFFECTS, has_resource=True, main=True, runs_on="worker"),
        resource_site("worker", "a worker; a crash loses its tasks and the results that it holds"),
        SiteSpec(
            "transfer",
            "an input moves to the worker that needs it",
            (*REQUEST_EFFECTS, *DATA_EFFECTS),
            has_resource=True,
            bound=True,
        ),
        SiteSpec(
            "message",
            "the scheduler hands a task to a worker",
            (*REQUEST_EFFECTS, "duplicate"),
            has_resource=True,
            bound=True,
        ),
        SiteSpec(
            "span", "a worker sends a task's timings", (*REQUEST_EFFECTS, "corrupt", "truncate"), one_way=True
        ),
        SiteSpec("report", "the performance report is written", has_item=False, product="the final report"),
        SiteSpec(
            "report.record",
            "the report reads one task's record; a failure left unhandled here fails the report",
            inspected=True,
            propagates=True,
        ),
    )
    metrics = {
        "utilisation": "the share of the workers' slots that held a task",
        "worker_deaths": "crashes and restarts",
        "workers_retired": "times that a worker handed its work over before an announced stop",
        "recomputed": "results lost with a worker and computed again",
        "transfers": "attempts to move an input between workers",
        "transferred_bytes": "of inputs moved",
        "report_compute_s": "the compute time that the report adds up",
        "report_skipped": "task records that the report skipped",
    }
    workload_settings = with_defaults(
        generate.SETTINGS, items=1000, duration={"dist": "exponential", "mean": "1s"}
    )

    def complete(self, plan: Plan, reading: Reading) -> Plan:
        settings = plan.settings
        return one_slot_each(
            plan, settings["workers"] * (settings["threads"] + settings["queue_depth"]), reading
        )

    def resource_count(self, plan: Plan) -> int:
        return int(plan.settings["workers"])

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Scheduler:
        link.share(kernel, plan.settings)
        return Scheduler(kernel, workload, no_spans=_NO_SPANS, **link.other_settings(plan))


KIND = SchedulerKind()
