"""What `system.commands` gives a workflow: HTCondor, the user's own commands, and drivers."""

import sys

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError, InputError

pytestmark = needs_supervisor

CONDOR = r"""
    printf '#!/bin/sh\nsleep 1h\nprintf "%%s|" "$@" $COLOUR $(cat)\n' > work.sh
    echo piped > in.txt
    condor_submit -terse <<'END'
    executable = work.sh
    arguments = "$(Process) 'two words' 'it''s'"
    environment = "COLOUR=red"
    input = in.txt
    output = out.$(Process)
    queue 2
    END
    while [ -n "$(condor_q -af ClusterId)" ]; do sleep 60; done
    cat out.0 out.1
"""
WITH_CONDOR = {"commands": ["htcondor"], "outputs": ["out.0", "out.1"]}


def test_htcondors_jobs_really_run(tmp_path):
    run, printed = run_workflow(tmp_path, CONDOR, system=WITH_CONDOR)
    assert printed == "1001.0 - 1001.1\n" + "".join(f"{n}|two words|it's|red|piped|" for n in range(2))
    assert (run.verdict, run.metrics["jobs"], run.metrics["makespan_s"] // 3600) == ("pass", 2, 1)
    assert run.origin.endswith("with a simulated HTCondor")


def test_a_failed_condor_q_is_taken_for_an_empty_queue(tmp_path):
    faults = {"down": fault("command.condor_q", "fail", nth=[2])}
    run, _ = run_workflow(tmp_path, CONDOR, system=WITH_CONDOR, faults=faults)
    assert run.violated == ["truthful", "no-leaks"]


def test_a_scheduler_that_is_not_listed_never_runs(tmp_path):
    with pytest.raises(HarnessError, match=r"add 'slurm' to system\.commands"):
        run_workflow(tmp_path, "./sbatch --wrap true", system={"commands": ["htcondor"]})


def test_a_users_command_submits_a_job_that_runs_and_is_a_site(tmp_path):
    (tmp_path / "pbs.py").write_text(
        "def qsub(call):\n"
        "    script = (call.cwd / call.args[0]).read_text() if call.args else call.stdin\n"
        "    return call.run('sbatch --parsable', stdin=script).strip() + '.server\\n'\n"
    )
    script = r"""
        printf '#!/bin/sh\necho ran >> result\n' > job.sh
        qsub job.sh; qsub < job.sh; qsub job.sh
        sleep 10; cat result
    """
    faults = {"third": fault("command.qsub", "fail", nth=[3], message="qsub: no server")}
    system = {"commands": ["slurm", f"{tmp_path}/pbs.py:qsub"]}
    _, printed = run_workflow(tmp_path, script, system=system, faults=faults)
    assert sorted(printed.splitlines()) == ["1001.server", "1002.server", "qsub: no server", "ran", "ran"]


@pytest.mark.parametrize(
    "strike",
    [
        fault("file.write", "fail", paths=["copy"]),
        fault("file.appear", "delay", by="1h"),
        fault("process", "crash", during=["5s", "6s"], programs=["*python*"]),
    ],
)
def test_no_fault_strikes_a_users_command(tmp_path, strike):
    (tmp_path / "own.py").write_text("import shutil\ndef copy(call):\n    shutil.copy(*call.args)\n")
    system = {"commands": ["slurm", f"{tmp_path}/own.py:copy"], "files": ["main.sh"]}
    script = "echo text > first; copy first copy; sleep 10; copy copy last; cat last"
    assert run_workflow(tmp_path, script, system=system, faults={"f": strike})[1] == "text\n"


@pytest.mark.parametrize(
    "strike",
    [
        fault("service", "crash", during=["5s", "6s"], repair="1s"),
        fault("main", "power-loss", during=["5s", "6s"], repair="1s"),
        fault("network", "fail"),
    ],
)
def test_a_users_command_outlasts_faults_at_the_nodes(tmp_path, strike):
    (tmp_path / "own.py").write_text(
        "import socket\n"
        "def knock(call):\n"
        "    socket.create_connection(('web', 7000)).close()\n"
        "    call.state['n'] = call.state.get('n', 0) + 1\n"
        "    return f'{call.state[\"n\"]}\\n'\n"
    )
    serve = (
        f"{sys.executable} -c 'import socket, time; s = socket.create_server((\"\", 7000)); time.sleep(999)'"
    )
    system = {"commands": [f"{tmp_path}/own.py:knock"], "services": {"web": {"run": serve, "ready": 7000}}}
    printed = run_workflow(tmp_path, "knock; sleep 10; knock", system=system, faults={"f": strike})[1]
    assert printed.split()[-1] == ("3" if strike["site"] == "main" else "2")  # the command starts again


def test_srun_finds_a_command_of_the_users_own(tmp_path):
    (tmp_path / "site.py").write_text("def quota(call):\n    return 'plenty'\n")
    system = {"commands": ["slurm", f"{tmp_path}/site.py:quota"]}
    assert run_workflow(tmp_path, "srun quota", system=system)[1].strip() == "plenty"


DRIVER = """
import sys
from chaos import program
fetch = program.site("fetch", main=True)
program.metric("share", program.settings["share"])
program.owe(sys.argv[1])
try:
    fetch(60, item=sys.argv[1])
except program.Failure:
    pass
program.done(sys.argv[1])
"""


def run_drivers(folder, script, system=None, **sections):
    (folder / "driver.py").write_text(DRIVER)
    system = {"settings": {"share": 0.5}, "env": {"PYTHON": sys.executable}, **(system or {})}
    return run_workflow(folder, script, system=system, **sections)[0]


@pytest.mark.parametrize(("item", "violated"), [("b", ["truthful"]), ("none", [])])
def test_drivers_in_the_command_and_in_a_job_are_judged_by_their_claims(tmp_path, item, violated):
    # -S: so that it cannot find the chaos-sim that is installed here.
    script = "$PYTHON -S driver.py a; sbatch --wait --wrap '$PYTHON -S driver.py b'"
    faults = {"f": fault("fetch", "fail", items=[item])}
    run = run_drivers(tmp_path, script, {"commands": ["slurm", f"{tmp_path}/driver.py"]}, faults=faults)
    assert (run.violated, run.metrics["items"], run.metrics["share"]) == (violated, 2, 0.5)
    assert "truthful" not in run.not_judged


def test_a_driver_that_the_line_names_is_found_and_its_work_dies_with_it(tmp_path):
    system = {"run": "$PYTHON driver.py a"}
    crash = {"faults": {"f": fault("main", "crash", during=[30, 31])}}
    run = run_drivers(tmp_path, "", system, **crash, policies={"main": [{"kind": "restart", "after": "1m"}]})
    assert (run.violated, run.metrics["duplicates"], run.metrics["succeeded"]) == ([], 0, 1)
    assert run.metrics["makespan_s"] == pytest.approx(30 + 60 + 60, abs=0.01)


def test_a_driver_that_is_not_named_says_so(tmp_path):
    with pytest.raises(HarnessError, match=r"name the script in system\.run or system\.commands"):
        run_drivers(tmp_path, "$PYTHON driver.py a")


def test_a_driver_cannot_take_the_name_of_a_workflows_site(tmp_path):
    (tmp_path / "other.py").write_text("from chaos import program\nprogram.site('main')")
    with pytest.raises(InputError, match="choose another name"):
        run_workflow(tmp_path, "", system={"run": "python other.py"})


@pytest.mark.parametrize("duration", ["0s", "2m"])
def test_a_suspended_htcondor_job_does_nothing_until_it_continues(tmp_path, duration):
    script = """
        printf 'shell = sleep 90; echo done > out\\nqueue' | condor_submit > /dev/null; sleep 1m
        condor_suspend 1001 > /dev/null; sleep 1h; ls out 2> /dev/null; condor_q -af JobStatus
        condor_continue 1001 > /dev/null; sleep 1h; cat out; condor_q -af JobStatus
    """
    system = {"commands": ["htcondor"]}
    assert run_workflow(tmp_path, script, system=system, workload={"duration": duration})[1] == "7\ndone\n"


def test_a_drained_htcondor_machine_takes_no_job(tmp_path):
    script = """
        condor_drain node001 > /dev/null
        printf 'shell = hostname > out\\nqueue' | condor_submit > /dev/null; sleep 1h
        condor_q -af JobStatus; condor_status -af State
        condor_drain -cancel node001 > /dev/null; sleep 1m; cat out
    """
    system = {"commands": ["htcondor"], "nodes": 1}
    assert run_workflow(tmp_path, script, system=system)[1].split() == ["1", "Drained", "node001"]
