"""Workflows of our own, for real tools that run unedited under `kind = "workflow"`."""

import os

import pytest
from support import ROOT, judged_run
from workflows import needs_supervisor

pytestmark = needs_supervisor
TOOLS = {"PATH": f"{ROOT}/build/real/tools/bin{os.pathsep}{os.environ['PATH']}"}
BASH = """
set -eu
ids=$(sbatch --parsable --array=1-3 --wrap 'n=$SLURM_ARRAY_TASK_ID; echo $((n * n)) > square$n')
sbatch --wait -d "afterok:$ids" --wrap "srun awk '{ sum += \\$1 } END { print sum }' square? > sum"
"""
SUBMITIT = """
import os, pathlib, submitit

def square(number):
    assert os.environ["SLURM_JOB_ID"]  # without a Slurm, submitit quietly runs its jobs here
    return number**2

executor = submitit.AutoExecutor("jobs")
executor.update_parameters(timeout_min=30)
total = sum(job.result() for job in executor.map_array(square, [1, 2, 3]))
pathlib.Path("sum").write_text(f"{total}\\n")
"""
SNAKEFILE = """
rule add:
    input: "squares"
    output: "sum"
    shell: "echo $(($(paste -sd+ {input}))) > {output}"

rule square:
    output: "squares"
    shell: "for n in 1 2 3; do echo $((n * n)); done > {output}"
"""
SNAKEMAKE = "snakemake --executor slurm --jobs 2 --default-resources slurm_account=lab runtime=30"


@pytest.mark.parametrize(
    ("name", "text", "line", "jobs"),
    [
        ("flow.sh", BASH, "bash flow.sh", 4),
        ("flow.py", SUBMITIT, "python flow.py", 3),
        ("Snakefile", SNAKEFILE, SNAKEMAKE, 2),
    ],
    ids=["bash", "submitit", "snakemake"],
)
def test_the_squares_add_up(tmp_path, name, text, line, jobs):
    (tmp_path / name).write_text(text)
    system = {
        "run": line,
        "folder": str(tmp_path),
        "env": TOOLS,
        "outputs": ["sum"],
        "accept": "grep -x 14 sum",
    }
    run = judged_run("workflow", system=system, workload={"duration": "2m"})
    assert (run.evidence, run.not_judged) == ({}, ["attributed"])
    assert (run.metrics["succeeded"], run.metrics["interventions"]) == (jobs, 0)
