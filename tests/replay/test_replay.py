"""A replayed job leaves what a run of it would, and a job in a new state is run."""

import sys
from pathlib import Path

import pytest
from support import variant
from workflows import needs_supervisor

from chaos._campaign.one_run import judge, simulate
from chaos._engine.plan import Watch
from chaos._runtime.replay import recorder
from chaos._runtime.supervisor.client import this_host, why_unavailable

pytestmark = needs_supervisor

HARMLESS = {"site": "command.squeue", "effect": "fail"}  # its exit code is ignored
LATE = {"site": "command.squeue", "effect": "delay", "by": "7s"}


@pytest.fixture(autouse=True)
def _tape_short_scripts(monkeypatch, tmp_path):
    monkeypatch.setattr(recorder, "FEWEST_CALLS", 0)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def files_of(folder):
    return {
        str(path.relative_to(folder)): (path.lstat().st_mode, path.readlink() if path.is_symlink() else None)
        + ((path.read_bytes(),) if path.is_file() else ())
        for path in folder.rglob("*")
    }


@pytest.fixture
def compare(tmp_path):
    """Runs a job's script, replayed and plain, holds them alike, and returns the replayed run's outcome."""

    def compare(script, fault, before="squeue", after="", may_approximate=False):
        (tmp_path / "work/job.sh").write_text(f"#!/bin/bash\n{script}\n")
        line = f"{before}\nsbatch --wait -o log job.sh\n{after}\ntrue"
        runs = []
        for plain in (False, True):
            system = {"run": line, "outputs": ["out*"], "plain": plain}
            made = variant("workflow", system=system, faults={"f": fault}, workload={"duration": "1m"})
            outcome = simulate(made, 0, Watch(keep=tmp_path / f"{plain}", may_approximate=may_approximate))
            runs.append((outcome, judge(made, outcome), files_of(tmp_path / f"{plain}/folder")))
        assert runs[0][1:] == runs[1][1:]
        assert runs[1][0].replayed == 0 and runs[0][1].hits["f"]
        return runs[0][0]

    return compare


def test_every_sort_of_effect_is_repeated_at_its_time(compare, tmp_path):
    (tmp_path / "work/in").write_text("original\n")
    (tmp_path / "work/gone").write_text("")
    script = """
        mkdir -p d/e; echo one > d/e/a; sleep 5m; echo two >> d/e/a; mv d/e d/f; ln d/f/a hard
        ln -s d/f/a soft
        echo more >> in; rm gone; echo old > out; cat soft in > new; mv new out; chmod 640 out; sync out
        truncate -s 3 hard; touch -d 2001-01-01 in; mkdir empty; rmdir empty; echo said; exit 3"""
    after = "echo $? > out.code; stat -c '%n %s %h %y %z' in hard out d d/f > out.dates"
    outcome = compare(script, HARMLESS, after=after)
    assert (outcome.replayed, outcome.is_approximate) == (1, False)


def test_a_replayed_job_s_local_folder_is_wiped(compare, tmp_path):
    script = "cd $SLURM_TMPDIR; echo a > result; /bin/pwd -P > $OLDPWD/place"
    outcome = compare(script, HARMLESS, after="ls -A $(dirname $(cat place)) > out && echo empty >> out")
    assert outcome.replayed == 1 and (tmp_path / "False/folder/out").read_text() == "empty\n"


def test_a_replayed_job_makes_its_own_commands_again(compare):
    script = "srun bash -c 'sleep 1m; echo a > out; echo said'\n"
    script += "printf '#!/bin/sh\\ncat out > out2' | sbatch --wait"
    outcome = compare(script, HARMLESS, after="sacct -P -o jobid,state,start,end > out.jobs")
    assert (outcome.replayed, outcome.metrics["jobs"]) == (3, 2)


@pytest.mark.parametrize("may_approximate", [False, True])
@pytest.mark.parametrize(
    ("before", "script"),
    [
        ("squeue && echo a > in || echo b > in", "cat in > out"),  # the same size and date
        ("squeue || touch flag", "[ -e flag ]; echo $? > out"),
        ("mkdir d; squeue || touch d/extra", "echo d/* > out"),
        ("squeue || (sleep 2m; touch flag) &", "echo a > out; sleep 5m; [ -e flag ]; echo $? >> out"),
        ("squeue || export MODE=1", "echo $MODE > out"),
        ("squeue || mkdir -p /var/tmp/chaos-replay-test", "[ -e /var/tmp/chaos-replay-test ]; echo $? > out"),
        ("sleep 1", "squeue; echo $? > out"),
    ],
)
def test_a_job_that_would_be_told_something_else_is_run(compare, before, script, may_approximate):
    assert compare(script, HARMLESS, before, may_approximate=may_approximate).replayed == 0


@pytest.mark.parametrize(
    "fault",
    [
        {"site": "job", "effect": "preempt", "attempts": [1], "into": "2m"},
        {"site": "file.write", "effect": "fail", "paths": ["out"]},
        {"site": "file.read", "effect": "fail", "paths": ["job.sh"], "during": ["1m", "2m"]},
    ],
)
def test_a_job_that_a_fault_strikes_is_run(compare, fault):
    script = "trap 'echo caught >> out; exit 1' TERM; head -c 9 job.sh >> out; sleep 5m & wait"
    assert compare(script, fault, may_approximate=True).replayed == 0


@pytest.mark.parametrize(
    "script",
    ["flock lock touch out", "echo $(srun echo a) > out", "mkfifo p; echo a > p & cat p > out; rm p"],
)
def test_a_job_that_can_meet_others_in_another_way_is_run(compare, script):
    assert compare(script, HARMLESS).replayed == 0


def test_a_job_at_another_time_is_replayed_only_approximately(compare):
    assert compare("echo a > out", LATE).replayed == 0
    outcome = compare(
        "echo a > out; touch out", LATE, after="stat -c %y out > out.date", may_approximate=True
    )
    assert (outcome.replayed, outcome.is_approximate) == (1, True)


def test_another_job_id_is_followed_in_paths_and_logs_but_not_in_data(compare):
    before = "squeue || scancel $(sbatch --parsable -H --wrap true)"
    follows = "echo job $SLURM_JOB_ID; touch mark.$SLURM_JOB_ID; echo a > out"
    assert compare(follows, HARMLESS, before, may_approximate=True).replayed == 1
    assert compare("echo $SLURM_JOB_ID > id; touch out", HARMLESS, before, may_approximate=True).replayed == 0


def test_a_number_in_an_answer_may_look_like_the_job_s_old_id(compare):
    """MaxArraySize is 1001."""
    before = "squeue || scancel $(sbatch --parsable -H --wrap true)"
    script = "scontrol show config > /dev/null; echo a > out"
    assert compare(script, HARMLESS, before, may_approximate=True).replayed == 1


def test_a_job_makes_the_folder_that_another_made_for_it_in_the_baseline(compare):
    before = "squeue && sbatch --wait --wrap 'mkdir d'"
    makes = f"{sys.executable} -IS -c 'import os; os.makedirs(\"d\", exist_ok=True)'; echo a > d/a"
    after = "cp d/a out; rm -f slurm-*"
    assert compare(makes, HARMLESS, before, after, may_approximate=True).replayed == 1
    assert compare(f"test -e d/a; srun {makes}", HARMLESS, before, after, may_approximate=True).replayed == 2
    assert (
        compare("echo a > d/a || echo b > out", HARMLESS, before, after, may_approximate=True).replayed == 0
    )


def test_work_that_is_done_again_is_replayed_only_if_it_finds_the_same(compare):
    before = "squeue || sbatch --wait -o log job.sh; rm -f log"
    assert compare("echo a > out.$SLURM_JOB_ID", HARMLESS, before, may_approximate=True).replayed == 2
    assert compare("[ -e out ]; echo $? >> out", HARMLESS, before, may_approximate=True).replayed == 1


def test_arguments_in_another_order_are_replayed_only_approximately(compare):
    before = "squeue && order='a b' || order='b a'; sbatch() { command sbatch $@ $order; }"
    assert compare("echo $# > out", HARMLESS, before).replayed == 0
    assert compare("echo $# > out", HARMLESS, before, may_approximate=True).is_approximate


@pytest.mark.skipif(bool(why_unavailable()) or not this_host().namespaces, reason="process ids are real")
def test_processes_have_their_usual_ids_after_a_replayed_job(compare):
    outcome = compare("/bin/echo a | cat > out", HARMLESS, after="bash -c 'echo $$' > out.pid")
    assert outcome.replayed == 1


@pytest.mark.skipif(bool(why_unavailable()) or not this_host().namespaces, reason="process ids are real")
def test_a_job_has_the_same_process_ids_whatever_else_has_run(compare):
    """The command starts one more process under the fault, and the job's output is held to the baseline's."""
    outcome = compare("bash -c 'echo $$' > out; echo $$ >> out", HARMLESS, "squeue || /bin/true")
    assert outcome.replayed == 1


@pytest.mark.skipif(bool(why_unavailable()) or not this_host().namespaces, reason="process ids are real")
def test_no_process_id_is_given_twice(compare, tmp_path):
    """Each job starts more processes than lie between its first id and the next job's."""
    script = "for n in {1..300}; do (echo $BASHPID) >> ids; done"
    compare(script, HARMLESS, "squeue; sbatch -o log job.sh", "sleep 1h")
    assert len(set((tmp_path / "True/folder/ids").read_text().split())) == 600


@pytest.mark.parametrize(("lost_at", "replayed"), [("90s", 0), ("100s", 1)])
def test_a_job_is_replayed_unless_power_is_lost_soon_after_it(compare, lost_at, replayed):
    """The job ends at 61 s. Its output is safe 35 s later."""
    fault = {"site": "main", "effect": "power-loss", "during": [lost_at, "2m"]}
    assert compare("echo a > out", fault, after="sleep 5m").replayed == replayed


def test_a_job_makes_the_folders_above_its_own_only_if_it_tests_for_them(compare):
    before, after = "squeue && sbatch --wait --wrap 'mkdir d'", "rm -f slurm-*"
    tests = f"{sys.executable} -IS -c 'import os; os.makedirs(\"d/e\")'; echo $? > out"
    assert compare(tests, HARMLESS, before, after, may_approximate=True).replayed == 1
    assert compare("mkdir d/e; echo $? > out", HARMLESS, before, after, may_approximate=True).replayed == 0


@pytest.mark.parametrize(("then", "replayed"), [("", 1), ("ls $PWD > out", 0)])
def test_only_python_s_own_listings_of_the_folder_may_differ(compare, then, replayed):
    imports = "import argparse, decimal, email.message, json, logging"
    script = f"PYTHONPATH=$PWD {sys.executable} -BS -c '{imports}'; echo > out; {then}"
    assert compare(script, HARMLESS, "squeue || touch extra", may_approximate=True).replayed == replayed


def test_a_job_that_takes_a_replayed_job_s_id_has_other_temporary_files(compare):
    """The fault adds a first job. Both keep a file with a random name for a minute."""
    keeps = (
        f"{sys.executable} -IS -c 'import tempfile as t, time; f = t.NamedTemporaryFile(); time.sleep(60)'"
    )
    before = "squeue || (cat job.sh; echo : other) | sbatch -o /dev/null; sleep 9"
    assert compare(keeps, HARMLESS, before, may_approximate=True).replayed == 1


def test_a_run_replays_the_same_jobs_whatever_runs_came_before_it():
    """Workers share a search's runs out in any way. Here a job is retried with an argument."""
    Path("job.sh").write_text("#!/bin/bash\necho $1 > out\n")
    line = "sbatch --wait job.sh || sbatch --wait job.sh again; sbatch --wait --wrap 'echo > last'; true"
    faults = {"f": {"site": "job", "effect": "fail", "nth": [1]}}
    made = variant("workflow", system={"run": line, "outputs": ["out"]}, faults=faults)
    assert [simulate(made, 0, Watch(may_approximate=True)).replayed for _ in range(2)] == [1, 1]


def test_a_job_that_would_miss_a_new_file_in_a_listing_is_run(compare):
    fault = {"site": "file.appear", "effect": "delay", "by": "1h", "paths": ["new"]}
    assert compare("echo d/* > out", fault, "mkdir d; touch d/new").replayed == 0


@pytest.mark.parametrize(
    "script",
    ["echo a > new", "mkdir new", "echo a > $TMPDIR/t; mv $TMPDIR/t new", "ln job.sh new", "ln -s d new"],
)
def test_a_replayed_job_s_new_files_are_hidden_as_a_real_one_s(compare, script):
    fault = {"site": "file.appear", "effect": "delay", "by": "1h"}
    assert compare(script, fault, after="ls > out; sleep 2h; ls >> out").replayed == 1


@pytest.mark.parametrize(
    "script", ["cat new/in > out", "[ -d new ] || mkdir new || echo > out; mkdir new/own"]
)
def test_a_job_that_would_miss_a_new_folder_is_run(compare, script):
    fault = {"site": "file.appear", "effect": "delay", "by": "1h", "paths": ["new"]}
    assert compare(script, fault, "mkdir new; echo a > new/in", may_approximate=True).replayed == 0


def test_a_job_whose_script_is_too_short_for_a_tape_has_its_step_replayed_exactly(compare, monkeypatch):
    monkeypatch.setattr(recorder, "FEWEST_CALLS", 1000)
    outcome = compare(
        "srun bash -c 'for n in {1..1000}; do [ -e $n ]; done; echo a > out'", HARMLESS, may_approximate=True
    )
    assert (outcome.replayed, outcome.is_approximate) == (1, False)


def test_two_jobs_that_would_make_the_same_file_at_once_are_run(compare):
    first = "touch out; id=$(sbatch --parsable -o /dev/null --wrap true)"
    submit = "sbatch -o /dev/null -d afterok:$id job.sh"
    before = f"{first}; {submit}; squeue || {submit}; sleep 1h; sbatch() {{ :; }}"
    assert compare("[ -e new ] || echo a > new", HARMLESS, before, may_approximate=True).replayed == 1


def test_a_fault_finds_a_file_under_the_name_that_a_new_job_id_gives_it(tmp_path):
    Path("job.sh").write_text("#!/bin/bash\necho a > mark.$SLURM_JOB_ID; echo $? > out\n")
    line = "squeue || scancel $(sbatch --parsable -H --wrap true); sbatch --wait -o /dev/null job.sh"
    faults = {"f": HARMLESS, "g": {"site": "file.write", "effect": "fail", "paths": ["mark.1002"]}}
    made = variant("workflow", system={"run": line, "outputs": ["out"]}, faults=faults)
    simulate(made, 0, Watch(keep=tmp_path / "kept", may_approximate=True))
    assert (tmp_path / "kept/folder/out").read_text() == "1\n"


@pytest.mark.parametrize("aim", [{"during": ["1h", "2h"]}, {"paths": ["late"]}])
def test_a_replay_that_a_file_fault_passes_by_leaves_the_digest_as_it_is(compare, aim):
    fault, script = {"site": "file.write", "effect": "fail"} | aim, "sleep 1; echo 1 > out; sleep 1"
    assert compare(script, fault, after="sleep 3700; echo 2 > late").replayed == 1


@pytest.mark.parametrize(("during", "replayed"), [(["2m", "3m"], 1), (["5m", "7m"], 0)])
def test_a_job_is_replayed_if_a_fault_at_its_file_comes_when_it_does_not_use_it(compare, during, replayed):
    """The job's script begins at one minute."""
    fault = {"site": "file.write", "effect": "fail", "paths": ["out*"], "during": during}
    before = "squeue; (sleep 150; echo a >> out2; sleep 200; echo b >> out2) &"
    assert compare("sleep 5m; echo c >> out", fault, before, "wait").replayed == replayed


def test_a_job_that_maps_a_file_long_after_opening_it_is_struck_then(compare):
    Path("in").write_text("a")
    maps = "import mmap, time; f = open('in'); time.sleep(300); mmap.mmap(f.fileno(), 0, mmap.MAP_PRIVATE)"
    fault = {"site": "file.read", "effect": "fail", "paths": ["in"], "during": ["5m", "7m"]}
    script = f'{sys.executable} -IS -c "{maps}" 2> /dev/null; echo $? > out'
    assert compare(script, fault).replayed == 0
