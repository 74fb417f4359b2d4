"""What a run finds around it, what it cannot reach, and what it leaves behind."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import cli
from workflows import needs_supervisor, run_workflow

from chaos._errors import HarnessError

pytestmark = needs_supervisor


def test_the_copy_is_whole_and_the_original_untouched(tmp_path):
    (tmp_path / "sub").mkdir()
    for age, name in enumerate(("sub/new", ".old")):
        (tmp_path / name).write_text(name)
        os.utime(tmp_path / name, (2e9 - age, 2e9 - age))
    (tmp_path / "sub/new").chmod(0o444)
    (tmp_path / "link").symlink_to(tmp_path / "sub/new")
    script = """
        set -e
        [ sub/new -nt .old ]; touch now; [ now -nt sub/new ]
        echo changed > link; cat sub/new .old
        [ -z "$(ls -A "$HOME" "$TMPDIR" | grep -v :)" ]
    """
    run, printed = run_workflow(tmp_path, script)
    assert (run.evidence, printed) == ({}, "changed\n.old")
    assert (tmp_path / "sub/new").read_text() == "sub/new" and not (tmp_path / "now").exists()


def test_a_virtual_environment_is_used_where_it_is(tmp_path):
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").touch()
    assert run_workflow(tmp_path, "realpath .venv")[1] == f"{tmp_path.resolve()}/.venv\n"


def test_the_environment_is_the_callers_but_for_a_real_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "kept")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    _, printed = run_workflow(tmp_path, 'echo "$MINE|$SLURM_JOB_ID|$MORE"', system={"env": {"MORE": 1}})
    assert printed == "kept||1\n"


def test_a_script_reaches_sbatch_through_a_pipe_from_any_shell_and_by_any_path(tmp_path):
    script = r"""
        printf '#!/bin/sh\necho piped\n' | /opt/slurm/bin/sbatch --wait -o out > /dev/null; cat out
        bash -l -c 'sbatch --parsable --wrap true' | tail -n 1
    """
    assert run_workflow(tmp_path, script)[1] == "piped\n1002\n"


def test_a_program_that_probes_for_ssh_finds_none_and_goes_on(tmp_path):
    probe = (
        "import subprocess\ntry: subprocess.run(['ssh', '-V'])\nexcept OSError as error: print(error.errno)"
    )
    (tmp_path / "probe.py").write_text(probe)
    run, printed = run_workflow(tmp_path, f"{sys.executable} probe.py; env qsub -V 2>/dev/null; echo $?")
    assert (printed.split(), run.violated) == (["2", "127"], [])
    assert run.origin.endswith("it found no ssh or qsub")


def test_another_schedulers_command_never_runs(tmp_path):
    (tmp_path / "qsub").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / "qsub").chmod(0o755)
    with pytest.raises(HarnessError, match="qsub, which is not simulated"):
        run_workflow(tmp_path, "./qsub")
    assert not (tmp_path / "ran").exists()


def test_twice_finds_a_run_alike_or_names_the_difference(tmp_path, tmp_path_factory):
    script = "sbatch --wait --wrap 'echo $RANDOM $PWD > out'; head -c 9 /dev/urandom >> out"
    assert run_workflow(tmp_path, script, system={"twice": True, "outputs": ["out"]})[0].violated == []
    outside = tmp_path_factory.mktemp("outside") / "count"
    with pytest.raises(HarnessError, match="differ at event 1"):
        run_workflow(
            tmp_path,
            f"echo >> {outside}; sinfo -o $(wc -l < {outside})",
            system={"twice": True, "writable": [str(outside)]},
        )


def test_the_starter_passes(tmp_path):
    (tmp_path / "new.toml").write_text(cli("new", "workflow").stdout)
    (tmp_path / "submit.sh").write_text(cli("new", "workflow", "--code").stdout)
    assert cli("run", tmp_path / "new.toml", "--jobs", 1).returncode == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["KILL", "TERM"])
def test_nothing_outlives_chaos_sim(tmp_path, number):
    """Each process of the run holds a pipe of ours open, so the pipe ends when the last of them has."""
    temporary, folder, pipe = tmp_path / "tmp", tmp_path / "flow", tmp_path / "pipe"
    temporary.mkdir(), folder.mkdir(), os.mkfifo(pipe)
    busy = f"exec 9> {pipe}; echo >&9; while :; do sleep 0.001; done"
    line = f"sbatch --wrap '{busy}'; setsid bash -c '{busy}' & sleep 1d"
    (folder / "s.toml").write_text(
        f'schema = 1\nsystem = {{ kind = "workflow", run = "{line}", writable = ["{pipe}"] }}'
    )
    command = [sys.executable, "-m", "chaos", "run", folder / "s.toml", "--jobs", "1"]
    with (
        subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}) as process,
        open(pipe) as held,
    ):
        assert held.read(2) == "\n\n"
        process.send_signal(number)
        assert held.read() == ""
    deadline = time.monotonic() + 20
    while any(Path(temporary).iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert list(temporary.iterdir()) == []


def test_the_time_limit_of_a_job_that_has_ended_does_not_prolong_the_run(tmp_path):
    script = "sbatch --time 10:00:00 --wait --wrap 'sleep 100'; sbatch --hold --wrap true"
    result, _ = run_workflow(tmp_path, script, workload={"duration": 0})
    assert (result.metrics["items"], result.metrics["succeeded"]) == (2, 1)
    assert 100 <= result.metrics["makespan_s"] < 600


def test_the_scheduler_is_found_along_a_path_without_the_systems_folders(
    tmp_path, tmp_path_factory, monkeypatch
):
    tools = tmp_path_factory.mktemp("tools")
    for name in ("bash", "sh"):
        (tools / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tools))
    run, _ = run_workflow(tmp_path, 'sbatch -W --wrap "echo 1 > total"', system={"outputs": ["total"]})
    assert (run.verdict, run.inconclusive) == ("pass", None)
