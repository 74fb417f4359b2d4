"""A workflow's story: commands, jobs, faults and output in order."""

import re

import pytest
from terminal import call, saved
from workflows import needs_supervisor

pytestmark = needs_supervisor
SCENARIO = """schema = 1
[system]
kind = "workflow"
run = '''
id=$(sbatch --parsable --wrap 'sleep 3000; touch out')
while state=$(squeue -h -j $id -o %T) && [ -n "$state" ]; do echo "$(date +%T) waiting"; sleep 30; done
echo giving up'''
outputs = ["out"]
[faults.outage]
site = "controller"
effect = "fail"
during = ["30m", "31m"]
"""


@pytest.mark.parametrize(("options", "polls"), [([], 1), (["--all"], 60)])
def test_all_is_told_in_order_and_polling_is_counted(tmp_path, options, polls):
    told = rest = call("explain", saved(tmp_path, SCENARIO), *options).words
    for phrase in (
        "job 1001 (wrap): submitted",
        "starts on node001",
        "fault outage makes it fail",
        "-o %T exited 1",
        "| giving up",
        "the command exited with 0",
        "job 1001 (wrap): COMPLETED",
    ):
        assert phrase in rest
        rest = rest.partition(phrase)[2]
    assert len(re.findall(r"\| [0-9:]+ waiting", told.partition("broken")[0])) == polls


def test_a_fault_names_its_job_as_slurm_does_too(tmp_path):
    scenario = SCENARIO.partition("[faults")[0] + '[faults.bad]\nsite = "job"\neffect = "fail"\n'
    assert "job 0 (id 1001) on" in call("explain", saved(tmp_path, scenario)).words
