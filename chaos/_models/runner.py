"""The declaration of `kind = "runner"`: a test runner, like ReFrame, that submits its tests to a cluster."""

from chaos import _limits
from chaos._core.kernel.kernel import Kernel
from chaos._core.systems.runner import Runner
from chaos._engine.kind import with_defaults
from chaos._engine.plan import DATA_EFFECTS, REQUEST_EFFECTS, Plan, SiteSpec
from chaos._models import cluster
from chaos._settings import POSITIVE_SPAN, SWITCH, Setting, count
from chaos._workloads import generate
from chaos._workloads.distributions import RANDOM_SPAN
from chaos._workloads.table import Workload

_BUILD_EFFECTS = (*REQUEST_EFFECTS, *DATA_EFFECTS)


class RunnerKind(cluster.ClusterKind):
    """A client that builds each test and submits it as a job. It learns a job's state only by polling."""

    name = "runner"
    summary = "a build-submit-poll client on a cluster, like ReFrame"
    item_noun = "test"
    settings = (
        Setting("max_jobs", count(1, _limits.RESOURCES), 8, "tests under way at once; the rest are held"),
        Setting("serial", SWITCH, False, "take each test to its end before looking at the next"),
        Setting(
            "build", RANDOM_SPAN, "5s", "the time to build a test, in which the runner does nothing else"
        ),
        Setting("submit", RANDOM_SPAN, "100ms", "the time to submit a job"),
        Setting("poll_every", POSITIVE_SPAN, "10s", "the pause between rounds of polling"),
        *cluster.SETTINGS,
    )
    sites = (
        SiteSpec("build.direct", "a test is built", _BUILD_EFFECTS),
        SiteSpec(
            "build.recovery", "a held test is built while another's failure is being handled", _BUILD_EFFECTS
        ),
        SiteSpec("submit", "a job is handed to the cluster", (*REQUEST_EFFECTS, "duplicate")),
        SiteSpec(
            "poll",
            "the cluster is asked for one job's state, such as RUNNING or FAILED",
            (*REQUEST_EFFECTS, *DATA_EFFECTS),
            has_payload=True,
            inspected=True,
        ),
        SiteSpec("cancel", "a job that the runner has given up on is cancelled"),
        cluster.JOB._replace(doc="a job runs; its policies act on what polling has told the runner"),
        SiteSpec("report", "the final report is written", has_item=False, product="the final report"),
        cluster.NODE,
    )
    metrics = {"most_held": "the longest backlog of held tests", **cluster.METRICS}
    workload_settings = with_defaults(generate.SETTINGS, duration={"dist": "exponential", "mean": "1m"})

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Runner:
        settings = plan.settings.copy()
        del settings["nodes"]  # `complete` has already converted it to `processors`
        return Runner(kernel, workload, **settings)


KIND = RunnerKind()
