"""What it costs to run real processes on virtual time."""

import os
import subprocess
import time
from typing import NamedTuple

import pytest
from measure import in_turns
from support import variant

from chaos._campaign.one_run import simulate
from chaos._runtime.supervisor.client import Supervisor, why_unavailable
from chaos._runtime.supervisor.events import Exited

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=why_unavailable() or "")

SECOND_NS = 10**9
SNAKEFILE = """
rule all:
    input: expand("square{n}.txt", n=range(int(config["jobs"])))

rule square:
    output: "square{n}.txt"
    shell: "echo $(({wildcards.n} ** 2)) > {output}"
"""
SNAKEMAKE = (
    "snakemake --executor slurm --jobs 3 --config jobs=3 --default-resources slurm_account=a runtime=60"
)
# Both are given their address, or they would look for it on the network. Parsl would also report its use.
DASK = """
from dask_jobqueue import SLURMCluster

addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with SLURMCluster(n_workers=3, cores=1, memory="1GB", scheduler_options=addresses) as pool:
    with pool.get_client() as client:
        client.wait_for_workers(3)
        assert client.gather(client.map(pow, [1, 2, 3], [2, 2, 2])) == [1, 4, 9]
"""
PARSL = """
import parsl, parsl.providers

blocks = parsl.providers.SlurmProvider(init_blocks=3, max_blocks=3)
pool = parsl.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=blocks)
square = parsl.python_app(lambda n: n**2)
with parsl.load(parsl.Config(executors=[pool], usage_tracking=0)):
    assert [task.result() for task in [square(n) for n in (1, 2, 3)]] == [1, 4, 9]
"""


class Flow(NamedTuple):
    """A small workflow for one tool, and the most that we may take of its CPU time, in per cent."""

    packages: dict[str, int]  # each with the first number of the oldest version that will do
    file: str
    text: str
    line: str
    duration: str
    floor: int
    goal: int | None = None


TOOLS = {
    "Snakemake": Flow({"snakemake-executor-plugin-slurm": 0}, "Snakefile", SNAKEFILE, SNAKEMAKE, "20m", 20),
    "Dask": Flow(
        {"dask-jobqueue": 0, "distributed": 2024}, "flow.py", DASK, "python3 flow.py", "30s", 25, 10
    ),
    "Parsl": Flow({"parsl": 2024}, "flow.py", PARSL, "python3 flow.py", "30s", 25, 10),
}


def supervised(*argv):
    """Returns the virtual time that it took."""
    with Supervisor(seed=0, epoch_ns=0) as supervisor:
        supervisor.spawn("main", argv, env=os.environ, cwd="/")
        event = supervisor.run(None)
    assert isinstance(event, Exited)
    assert event.status == 0
    return event.now


@in_turns(5)
def test_a_jump_of_the_clock(bench):
    jumps = bench.size(20_000, 1_000)
    ours = bench.time("chaos-sim", lambda: supervised("perl", "-e", f"sleep 1 for 1..{jumps}"))
    assert ours.answer == jumps * SECOND_NS
    bench.figure(
        "a process that only sleeps",
        "a jump of the clock",
        ours.seconds / jumps * 1e6,
        floor=50,
        unit="µs",
        lower_is_better=True,
        detail="the process's own time included",
    )


@in_turns(5)
def test_a_bash_loop(bench):
    """The locale matters. With LANG=C each program starts sooner, and the ratio is about a sixth higher."""
    rounds = bench.size(600, 30)

    def loop(body):
        return "bash", "-c", f"for ((n = 0; n < {rounds}; n++)); do {body}; done > /dev/null"

    ours = bench.time("chaos-sim", lambda: supervised(*loop("sleep 60; date")))
    assert ours.answer == rounds * 60 * SECOND_NS
    for body, measure in (("sleep 0; date", "with `sleep 0`"), ("date", "with no `sleep` at all")):
        native = bench.time(measure, lambda body=body: subprocess.run(loop(body), check=True))
        bench.figure(
            "ten hours of `sleep 60; date`",
            f"time against bash alone, {measure}",
            ours.seconds / native.seconds,
            floor=None if "sleep" in body else 3,
            lower_is_better=True,
            detail=f"{ours.seconds:.2f} s against {native.seconds:.2f} s",
        )


def is_installed(package, since):
    """Asks the python3 on PATH, without importing the package. `since` is the first number of a version."""
    code = f"import importlib.metadata as m; assert int(m.version({package!r}).split('.')[0]) >= {since}"
    return subprocess.run(["python3", "-c", code], capture_output=True, check=False).returncode == 0


@in_turns(1)
@pytest.mark.parametrize("tool", TOOLS)
def test_our_share_of_a_workflow(bench, tmp_path, monkeypatch, tool):
    flow, work = TOOLS[tool], f"{tool} with 3 Slurm jobs"
    if bench.quick or not all(is_installed(*package) for package in flow.packages.items()):
        return bench.absent(work, tool, "it is slow" if bench.quick else "the python3 on PATH lacks it")
    (tmp_path / flow.file).write_text(flow.text)
    system = {"run": flow.line, "folder": str(tmp_path)}
    made = variant("workflow", system=system, workload={"duration": flow.duration})
    supervisors, close = [], Supervisor.close
    monkeypatch.setattr(Supervisor, "close", lambda self: (supervisors.append(self), close(self)))
    before_s = time.process_time()
    whole = bench.time("chaos-sim", lambda: simulate(made, 0))
    ours_s = time.process_time() - before_s + sum(supervisor.stats().cpu_s for supervisor in supervisors)
    assert whole.answer.ending_detail is None
    return bench.figure(
        work,
        "share of the supervisor and the simulator",
        100 * ours_s / whole.seconds,
        floor=flow.floor,
        goal=flow.goal,
        unit="%",
        lower_is_better=True,
        detail=f"{ours_s:.1f} s of {whole.seconds:.1f} s",
    )
