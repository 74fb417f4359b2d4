"""Faults of the command itself, and of its files."""

import sys

import pytest
from programs import fault
from workflows import needs_supervisor, run_workflow

from chaos._errors import InputError

pytestmark = needs_supervisor
STEPS = "for n in 1 2 3 4; do grep -qs $n steps.txt || { sleep 100; echo $n >> steps.txt; }; done"
RESTART = {"main": [{"kind": "restart", "after": 60}]}


@pytest.mark.parametrize("when", [{"during": [250, 251]}, {"into": 250, "nth": [1]}])
def test_a_killed_command_resumes_from_its_files(tmp_path, when):
    faults, system = {"f": fault("main", "crash", **when)}, {"outputs": ["steps.txt"]}
    run, _ = run_workflow(tmp_path, STEPS, system=system, faults=faults)
    assert run.violated == ["completes"] and "was killed" in run.evidence["completes"]
    run, _ = run_workflow(tmp_path, STEPS, system=system, faults=faults, policies=RESTART)
    assert (run.violated, run.metrics["restarts"], run.hits) == ([], 1, {"f": 1})
    assert run.metrics["makespan_s"] == pytest.approx(250 + 60 + 200, abs=1)


def test_a_crash_with_no_time_comes_within_the_baselines_length(tmp_path):
    ends = [
        run_workflow(tmp_path, STEPS, seed, faults={"f": fault("main", "crash")})[0].metrics["makespan_s"]
        for seed in range(3)
    ]
    assert len(set(ends)) == 3 and all(0 < end < 400 for end in ends)


def test_a_crash_after_the_commands_end_is_no_hit(tmp_path):
    for when in ({"into": 50}, {"during": [50, 60]}):
        run, _ = run_workflow(
            tmp_path, "sbatch --wrap 'sleep 100'", faults={"f": fault("main", "crash", **when)}
        )
        assert (run.violated, run.hits) == ([], {"f": 0})


def test_a_crash_takes_the_commands_daemons_and_leaves_its_jobs(tmp_path):
    script = """
        setsid bash -c 'sleep 200; touch daemon' &
        sbatch --wrap 'sleep 200; touch job'
        sleep 1000
    """
    system = {"resume": "sleep 500; ls daemon job 2>/dev/null; true"}
    faults = {"f": fault("main", "crash", during=[100, 101])}
    _, printed = run_workflow(tmp_path, script, system=system, faults=faults, policies=RESTART)
    assert printed.splitlines()[1:] == ["job"]


def test_a_nodes_crash_spares_the_command(tmp_path):
    faults = {"f": fault("node", "crash", during=[100, 101])}
    run, _ = run_workflow(tmp_path, "sleep 200", faults=faults)
    assert (run.violated, run.hits) == ([], {"f": 16})


@pytest.mark.parametrize(
    "write",
    [
        "cat in > a.txt",
        "cp in a.txt",
        "dd if=in of=a.txt",
        f'{sys.executable} -S -c \'import shutil; shutil.copy("in", "a.txt")\'',
    ],
    ids=["cat", "cp", "dd", "shutil"],
)
def test_every_way_to_write_meets_the_fault(tmp_path, write):
    (tmp_path / "in").write_text("x" * 400)
    script = f"{write}; echo $?; wc -c < a.txt"
    _, printed = run_workflow(
        tmp_path, script, faults={"f": fault("file.write", "fail", paths=["*.txt"], error="EDQUOT")}
    )
    assert "Disk quota exceeded" in printed and printed.split()[:2] == ["1", "0"]
    silent = fault("file.write", "truncate", silent=True, keep=0.25, nth=[1])
    assert run_workflow(tmp_path, script, faults={"f": silent})[1].split()[:2] == ["0", "100"]
    _, printed = run_workflow(tmp_path, script, faults={"f": silent | {"silent": False}})
    assert "No space left" in printed and printed.split()[:2] == ["1", "100"]


def test_paths_select_before_nth_counts(tmp_path):
    script = "mkdir -p a/b; for f in x.log a/1.txt x.txt a/b/2.txt; do echo &> $f || echo $f; done"
    for paths, hit in ((["*.txt"], "x.txt"), (["a"], "a/b/2.txt"), (["a/1.*", "x.log"], "a/1.txt")):
        assert (
            run_workflow(tmp_path, script, faults={"f": fault("file.write", "fail", paths=paths, nth=[2])})[1]
            == f"{hit}\n"
        )


def test_a_read_fails_is_slow_or_hangs(tmp_path):
    (tmp_path / "in").write_text("x\n")

    def reading(effect, **more):
        return run_workflow(
            tmp_path, "cat in", faults={"f": fault("file.read", effect, paths=["in"], nth=[1], **more)}
        )

    assert "Input/output error" in reading("fail")[1]
    assert reading("delay", by=90)[0].metrics["makespan_s"] == pytest.approx(90, abs=0.1)
    assert "`cat in` waits for" in reading("hang")[0].evidence["completes"]


def test_a_file_appears_late_everywhere_but_on_its_own_node(tmp_path):
    script = """
        sbatch --wait --wrap 'echo 42 > tmp; mv tmp new.txt; test -e new.txt' > /dev/null || echo unseen
        began=$SECONDS
        until ls | grep -q new.txt || test -e new.txt; do sleep 1; done
        echo $((SECONDS - began))
    """
    _, printed = run_workflow(
        tmp_path, script, faults={"f": fault("file.appear", "delay", by=90, paths=["new.txt"])}
    )
    assert 55 <= int(printed) <= 90  # sbatch --wait itself notices the end a little late


def test_a_jobs_output_file_and_its_folder_appear_late(tmp_path):
    script = """
        sbatch --output=logs/out --wrap 'echo 42; cat logs/out > seen' > /dev/null
        for name in logs logs/out; do until test -e $name; do sleep 1; done; echo $SECONDS; done
        cat seen
    """
    faults = {
        "folder": fault("file.appear", "delay", by=90, paths=["logs"], nth=[1]),
        "file": fault("file.appear", "delay", by=200, paths=["out"]),
    }
    folder_s, file_s, seen = map(int, run_workflow(tmp_path, script, faults=faults)[1].split())
    assert (90 <= folder_s <= 95, 200 <= file_s <= 205, seen) == (True, True, 42)


RETRIED = """
    until sbatch --wait --time=30 --wrap 'for n in 1 2 3; do sleep 100; echo $n >> steps; done' > /dev/null
    do echo again after $(cat steps); : > steps; done
"""


@pytest.mark.parametrize(
    ("fault", "duration", "steps"),
    [
        (fault("job", "hang", into=150, items=[0]), 0, "1"),
        (fault("job", "hang", into=1000, items=[0]), 0, "1 2 3"),
        (fault("job", "fail", into=1000, items=[0]), 0, "1 2 3"),
        (fault("node", "delay", by="1h", during=[250, 251]), 0, "1 2 3"),
        (fault("node", "hang", during=[250, 251]), 0, "1 2"),
        (fault("node", "hang", during=[50, 51]), 100, ""),
    ],
)
def test_a_job_that_a_fault_undoes_is_no_duplicate(tmp_path, fault, duration, steps):
    (tmp_path / "steps").touch()
    run, printed = run_workflow(tmp_path, RETRIED, faults={"f": fault}, workload={"duration": duration})
    assert (printed.split(), run.violated) == (f"again after {steps}".split(), [])


def test_a_job_that_only_seems_to_have_failed_is_a_duplicate(tmp_path):
    run, _ = run_workflow(tmp_path, RETRIED, faults={"f": fault("job", "fail", after_effect=True, items=[0])})
    assert run.violated == ["no-duplicates"]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"faults": {"f": fault("file.write", "fail", error="FULL")}}, "the name of an errno"),
        ({"faults": {"f": fault("job", "fail", paths=["*"])}}, "work at job has no file"),
        ({"policies": {"file.write": [{"kind": "retry"}]}}, "takes no policies"),
        ({"policies": {"main": [{"kind": "quarantine"}]}}, "allowed: restart"),
        ({"system": {"run": ["python", "flow.py"]}}, "a line for bash"),
        ({"system": {"outputs": ["/etc/passwd"]}}, "inside the"),
    ],
)
def test_mistakes_are_named(tmp_path, sections, words):
    with pytest.raises(InputError, match=words):
        run_workflow(tmp_path, "", **sections)
