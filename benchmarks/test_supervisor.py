"""What it costs to run real processes on virtual time."""

import os
import shutil
import subprocess
import time

import pytest
from measure import in_turns
from support import variant

from chaos._campaign.one_run import simulate
from chaos._workflow.events import Exited
from chaos._workflow.supervisor import Supervisor, why_unavailable

pytestmark = pytest.mark.skipif(why_unavailable() is not None, reason=why_unavailable() or "")

SECOND_NS = 10**9
SNAKEFILE = """
rule all:
    input: expand("square{n}.txt", n=range(int(config["jobs"])))

rule square:
    output: "square{n}.txt"
    shell: "echo $(({wildcards.n} ** 2)) > {output}"
"""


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


@in_turns(1)
def test_our_share_of_snakemake(bench, tmp_path, monkeypatch):
    work = "Snakemake with 3 Slurm jobs"
    if bench.quick or not shutil.which("snakemake"):
        return bench.absent(work, "Snakemake", "it is slow" if bench.quick else "snakemake is not on PATH")
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    line = (
        "snakemake --executor slurm --jobs 3 --config jobs=3 --default-resources slurm_account=a runtime=60"
    )
    made = variant("workflow", system={"run": line, "folder": str(tmp_path)}, workload={"duration": "20m"})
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
        floor=20,
        unit="%",
        lower_is_better=True,
        detail=f"{ours_s:.1f} s of {whole.seconds:.1f} s",
    )
