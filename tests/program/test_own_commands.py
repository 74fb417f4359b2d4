"""Commands that users write as Python functions."""

import textwrap

import pytest
from programs import passes, run_program

from chaos._errors import HarnessError


def test_a_users_command_can_build_on_the_cluster(tmp_path):
    (tmp_path / "pbs.py").write_text(
        "def qsub(call):\n"
        "    call.state['n'] = call.state.get('n', 0) + 1\n"
        "    if call.state['n'] > 1: return 38, '', 'limit reached'\n"
        "    return call.run('sbatch --parsable', call.stdin).strip() + '.server'\n"
    )
    source = """
        assert sh("qsub-2.1", input="#!/bin/sh").stdout == "1001.server"
        assert sh("qsub").returncode == 38
        time.sleep(601)
    """
    system = {"commands": [f"{tmp_path}/pbs.py:qsub"], "aliases": {"qsub-*": "qsub"}}
    assert passes(tmp_path, source, system=system).metrics["succeeded"] == 1


def test_a_users_command_uses_the_runs_files_and_not_the_real_ones(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    (tmp_path / "own.py").write_text(
        "import os\n"
        "def build(call):\n"
        "    made = (call.cwd / 'old.txt').read_text() + open(call.cwd / call.args[0]).read()\n"
        "    (call.cwd / 'out').mkdir()\n"
        "    (call.cwd / 'out' / 'made.txt').write_text(made)\n"
        "    with open(os.path.join(call.cwd, 'old.txt'), 'a') as file: file.write('er')\n"
        "    return f'{call.cwd} {sorted(path.name for path in call.cwd.glob(\"*.txt\"))[-2:]}'\n"
    )
    source = """
        with open("new.txt", "w") as file: file.write("new")
        assert out("build $PWD/new.txt") == f"{os.getcwd()} ['new.txt', 'old.txt']"
        assert (open("out/made.txt").read(), open("old.txt").read()) == ("oldnew", "older")
    """
    passes(tmp_path, source, system={"commands": [f"{tmp_path}/own.py:build"]})
    assert (tmp_path / "old.txt").read_text() == "old" and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        ("(call.cwd / 'data').iterdir()", "deep large own"),
        ("call.cwd.glob('data/*/*')", "small"),
        ("(call.cwd / 'data').rglob('*l*')", "large small"),
        (
            "(Path(top, name) for top, _, names in os.walk(call.cwd / 'data') for name in names)",
            "large own small",
        ),
        ("map(Path, glob.glob(f'{call.cwd}/data/**/*l*', recursive=True))", "large small"),
        ("shutil.copytree(call.cwd / 'data', call.cwd / 'copy').rglob('*')", "deep large own small"),
        ("map(Path, subprocess.check_output(['find', 'data', '-size', '+1M'], text=True).split())", "large"),
    ],
)
def test_a_users_command_lists_the_runs_folders(tmp_path, listing, expected):
    (tmp_path / "own.py").write_text(
        "import glob, os, shutil, subprocess\n"
        "from pathlib import Path\n"
        "def show(call):\n"
        "    (call.cwd / 'data' / 'own').touch()\n"
        f"    return ' '.join(sorted(path.name for path in {listing} if path.exists()))\n"
    )
    source = f"""
        os.makedirs("data/deep")
        open("data/deep/small", "w").close()
        with open("data/large", "wb") as file: file.write(bytes(2**21))
        assert out("show") == "{expected}", out("show")
    """
    passes(tmp_path, source, system={"commands": [f"{tmp_path}/own.py:show"]})


def test_a_users_command_reads_its_input_only_if_it_asks_for_it(tmp_path):
    (tmp_path / "own.py").write_text(
        "def show(call):\n    return ' '.join(call.args) or call.stdin.upper()\n"
    )
    source = """
        assert out("printf 'a\\\\nb\\\\n' | while read name; do show $name; done") == "ab"
        assert out("(sleep 60; echo late) | show") == "LATE"
    """
    run = passes(tmp_path, source, system={"commands": [f"{tmp_path}/own.py:show"]})
    assert run.metrics["makespan_s"] == pytest.approx(60.2, abs=0.01)


def own(folder, source, name="tool"):
    (folder / "own.py").write_text(textwrap.dedent(source))
    return {"commands": ["slurm", f"{folder}/own.py:{name}"]}


def test_a_users_command_moves_and_removes_files_by_their_absolute_paths(tmp_path):
    (tmp_path / "real.txt").write_text("real")
    function = """
        import os
        def tool(call):
            os.rename(call.args[0], "moved")
            os.remove(call.args[1])
    """
    source = """
        import tempfile
        with tempfile.NamedTemporaryFile("w", delete=False) as file: file.write("new")
        out(f"tool {file.name} $PWD/real.txt")
        assert open("moved").read() == "new"
        assert not os.path.exists(file.name) and not os.path.exists("real.txt")
    """
    passes(tmp_path, source, system=own(tmp_path, function))
    assert (tmp_path / "real.txt").read_text() == "real" and not (tmp_path / "moved").exists()


def test_a_users_command_sleeps_on_virtual_time_while_others_go_on(tmp_path):
    function = """
        import time
        def tool(call):
            time.sleep(int(call.args[0]))
            return f"{call.args[0]} "
    """
    source = """assert out("tool 7200 & tool 3600; wait") == "3600 7200" """
    run = passes(tmp_path, source, system=own(tmp_path, function))
    assert run.metrics["makespan_s"] == pytest.approx(7200.1, abs=0.01)


def test_a_users_command_that_is_killed_submits_nothing_afterwards(tmp_path):
    function = """
        import time
        def tool(call):
            time.sleep(60)
            return call.run("sbatch --wrap x")
    """
    source = "assert sh('timeout 10 tool').returncode == 124; time.sleep(100)"
    assert passes(tmp_path, source, system=own(tmp_path, function)).metrics["jobs"] == 0


def test_a_users_command_ends_as_the_built_in_one_that_failed_in_it(tmp_path):
    source = """
        ours, built_in = sh("tool"), sh("sbatch missing.sh")
        assert (ours.returncode, ours.stderr) == (1, built_in.stderr) and ours.stderr
    """
    passes(tmp_path, source, system=own(tmp_path, "def tool(call): call.run('sbatch missing.sh')"))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("1 / 0", r"tool raised ZeroDivisionError: division by zero \(line 2\)"),
        ("return 7", "tool returned 7; it must return text"),
        ("os._exit(3)", "the process that runs tool exited with 3"),
        (
            "os.execvp('condor_q', ['condor_q'])",
            "a function in system.commands tried to run condor_q",
        ),
    ],
)
def test_a_fault_in_a_users_command_is_no_verdict_on_the_program(tmp_path, body, problem):
    with pytest.raises(HarnessError, match=problem):
        run_program(tmp_path, "sh('tool')", system=own(tmp_path, f"import os\ndef tool(call): {body}"))
