from chaos._core.kernel import Kernel
from chaos._core.systems.batch import Batch
from chaos._engine.kind import with_defaults
from chaos._engine.plan import Plan
from chaos._models import cluster
from chaos._workloads import generate
from chaos._workloads.table import Workload


class BatchKind(cluster.ClusterKind):
    name = "batch"
    summary = "a Slurm-like cluster queue"
    item_noun = "job"
    caller_noun = "caller"
    settings = cluster.SETTINGS
    sites = (cluster.JOB, cluster.NODE)
    metrics = {
        "mean_wait_s": "from submission to the first start",
        "mean_bounded_slowdown": "of succeeded jobs: max(1, (end - submission) / max(runtime, 10 s))",
        **cluster.METRICS,
    }
    workload_settings = with_defaults(
        generate.SETTINGS, items=1000, duration={"dist": "exponential", "mean": "10m"}
    )

    def build(self, kernel: Kernel, plan: Plan, workload: Workload) -> Batch:
        return Batch(kernel, workload, **plan.settings)


KIND = BatchKind()
