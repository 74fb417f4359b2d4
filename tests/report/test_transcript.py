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
