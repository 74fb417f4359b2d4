"""Slurm's commands, as `program` has them. tests/slurm/ compares them with the real ones."""

import pytest
from toy_cluster import LoginNode

from chaos._errors import HarnessError
from chaos._schedulers.call import Reply


@pytest.fixture
def sh(tmp_path):
    return LoginNode(tmp_path)


def test_sbatch_reads_directives_until_the_first_command_and_the_command_line_wins(sh, tmp_path):
    (tmp_path / "job.sh").write_text(
        '#!/bin/sh\n#SBATCH -J "my job" --time=1:30:00  # a remark\n\n#SBATCH -n2 -c 2 -p gpu\n'
        "#SBATCH --output=%x-%j.log\ndate\n#SBATCH --hold\n"
    )
    assert sh("sbatch --part=long job.sh --hold") == "Submitted batch job 1001\n"
    assert sh("squeue -ho '%j|%l|%C|%P|%T'") == "my job|1:30:00|4|long|RUNNING\n"
    assert set(sh.queue.files.written) == {tmp_path / "my job-1001.log"}


@pytest.mark.parametrize(
    ("limit", "shown"),
    [("90", "1:30:00"), ("2:30", "3:00"), ("1:2:0", "1:02:00"), ("2-3", "2-03:00:00"), ("0", "UNLIMITED")],
)
def test_time_limits(sh, limit, shown):
    sh(f"sbatch -t {limit} --wrap x")
    assert sh("squeue -ho %l") == shown + "\n"


@pytest.mark.parametrize(
    ("line", "stdin", "error"),
    [
        ("sbatch nothing.sh", "", "Unable to open file nothing.sh"),
        ("sbatch", "", "Batch script is empty"),
        ("sbatch", "date", "does not look like a batch script"),
        ("sbatch", "#!/bin/sh\r\ndate\r\n", "DOS line breaks"),
        ("sbatch -n 9 --wrap x", "", "Requested node configuration is not available"),
        ("sbatch -a 0-1001 --wrap x", "", "Invalid job array specification"),
        ("sbatch -d afterok:7 --wrap x", "", "Job dependency problem"),
        ("squeue -j 7", "", "Invalid job id specified"),
        ("scontrol show job 7", "", "Invalid job id specified"),
        ("scancel", "", "No job identification provided"),
        ("scancel None", "", "Invalid job id None"),
        ("sacct -j x", "", "Bad job/step specified"),
    ],
)
def test_what_slurm_rejects_exits_1(sh, line, stdin, error):
    assert error in sh.fails(line, stdin=stdin)
    assert not sh.queue.jobs


@pytest.mark.parametrize(
    "line", ["sbatch --bb=x --wrap x", "squeue --yaml", "sacct --flags=SchedMain", "scontrol listpids"]
)
def test_what_is_not_simulated_is_never_guessed(sh, line):
    with pytest.raises(HarnessError, match="not simulated"):
        sh(line)


def test_an_allowed_option_is_ignored(sh):
    assert (
        sh("sbatch --bb spec --spread-job --parsable --wrap x", ignored=["--bb=", "--spread-job"]) == "1001\n"
    )


def test_squeue_has_the_default_columns_and_forgets_a_job_after_five_minutes(sh):
    sh("sbatch -N2 --exclusive -J training-run --wrap x")
    sh("sbatch --wrap x")
    sh.wait(65)
    layout = "{:>18} {:>9} {:>8} {:>8} {:>2} {:>10} {:>6} {}".format
    assert sh("squeue").splitlines() == [
        layout("JOBID", "PARTITION", "NAME", "USER", "ST", "TIME", "NODES", "NODELIST(REASON)"),
        layout(1002, "batch", "wrap", "ada", "PD", "0:00", 1, "(Resources)"),
        layout(1001, "batch", "training", "ada", "R", "1:05", 2, "node[001-002]"),
    ]
    assert sh("squeue -h -u bob") == ""
    assert sh("squeue -h --me -t R -O jobid:6,state:.9") == "1001    RUNNING\n"
    sh.wait(3600)
    assert (sh("squeue -h -j 1001"), sh("squeue -h -j 1001 -t all -o %T")) == ("", "COMPLETED\n")
    sh.wait(300)
    assert "Invalid job id" in sh.fails("squeue -j 1001")
    assert sh("squeue -h -j 1001,1002 -o %i") == "1002\n"


def test_sacct_has_steps_and_cuts_to_its_columns(sh):
    sh("sbatch -J a-very-long-name --wrap x")
    sh("scancel 1001")
    assert sh("sacct -j 1001 -o jobid,jobname,state,exitcode").splitlines() == [
        "JobID           JobName      State ExitCode ",
        "------------ ---------- ---------- -------- ",
        "1001         a-very-lo+ CANCELLED+      0:0 ",
        "1001.batch        batch  CANCELLED     0:15 ",
    ]
    assert sh("sacct -Xnp -o state,jobname%3") == "CANCELLED by 1000|a-very-long-name|\n"


def test_sacct_looks_back_to_midnight_unless_jobs_are_named(sh):
    sh("sbatch --wrap x")
    sh.wait(86_400)
    assert sh("sacct -n") == sh("sacct -n -s CD") == ""
    assert sh("sacct -XnP -j 1001 -o start,elapsed") == "2025-01-01T09:00:00|01:00:00\n"
    assert (
        sh("sacct -XnP -S now-2days -E now -s CD -o end", env={"SLURM_TIME_FORMAT": "%s"}) == "1735725600\n"
    )


def test_arrays_are_throttled_folded_and_cancelled_in_part(sh):
    sh("sbatch --array=0-9%2 --wrap x")
    sh("scancel 1001_[4-5] 1001_9")
    assert sh("squeue -ho '%i %r'") == "1001_[2-3,6-8%2] JobArrayTaskLimit\n1001_0 None\n1001_1 None\n"
    sh.wait(3600)
    assert sh("squeue -h -t R -o %K") == "2\n3\n"


def test_dependencies(sh):
    sh("sbatch -J bad --wrap x")
    for kind in ("afterok", "afternotok", "afterany"):
        sh(f"sbatch -d {kind}:1001 --wrap x")
    sh("sbatch -d afterok:1001 --kill-on-invalid-dep=yes --wrap x")
    assert sh("squeue -h -t PD -o %r") == "Dependency\n" * 4
    sh.wait(3600)
    assert sh("squeue -h -S i -o %i:%r") == "1002:DependencyNeverSatisfied\n1003:None\n1004:None\n"
    assert sh("sacct -XnP -j 1001 -o state,exitcode") == "FAILED|1:0\n"


def test_afternotok_on_an_array_needs_all_to_end_and_one_to_fail(sh):
    sh("sbatch --array=0-1 --wrap x")
    sh("sbatch -d afternotok:1001 --wrap x")
    sh("scancel 1001_1")
    assert sh("squeue -h -j 1003 -o %r") == "Dependency\n"
    sh.wait(3600)
    assert sh("squeue -h -o %i:%t") == "1003:R\n"


def test_hold_release_and_begin(sh):
    sh("sbatch --hold --wrap x")
    sh("sbatch --begin=now+10minutes --wrap x")
    assert "JobState=PENDING Reason=JobHeldUser" in sh("scontrol show job 1001")
    sh("scontrol release 1001")
    assert sh("squeue -h -S i -o %t") == "R\nPD\n"
    sh.wait(600)
    assert sh("squeue -ho %t") == "R\nR\n"


def test_nodes(sh):
    sh("sbatch -n3 --wrap x")
    assert sh("sinfo").splitlines() == [
        "PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST",
        "batch*       up   infinite      1    mix node001",
        "batch*       up   infinite      1   idle node002",
    ]
    assert sh("sinfo -h -o %C") == "3/5/0/8\n"
    assert sh("scontrol show hostnames n[08-10],m") == "n08\nn09\nn10\nm\n"
    assert [line.split()[0] for line in sh("scontrol -a show -o nodes").splitlines()] == [
        "NodeName=node001",
        "NodeName=node002",
    ]


def test_damage_hits_one_field_or_cuts_the_text(sh):
    sh("sbatch --wrap x")
    reply = sh.reply(["sacct", "-XP", "-o", "jobid,state,exitcode"])
    assert reply.corrupted(None, "ODD").text == "JobID|State|ExitCode\n1001|ODD|0:0\n"
    assert reply.corrupted("exitcode", "").text == "JobID|State|ExitCode\n1001|RUNNING|\n"
    assert reply.corrupted("1", "?").text == "JobID|State|ExitCode\n?|RUNNING|0:0\n"
    assert reply.truncated(0.5).text == "JobID|State|ExitCod"


def test_a_long_listing_starts_with_the_date_unless_it_has_no_header(sh):
    sh("sbatch --wrap x")
    date, heading, job = sh("squeue -l").splitlines()
    assert (date, heading.split()[0]) == ("Wed Jan 01 09:00:00 2025", "JOBID")
    assert sh("squeue -lh").splitlines() == [job]


def test_a_preempted_job_is_requeued_or_ended_as_the_site_says(tmp_path):
    faults = {"once": {"site": "job", "effect": "preempt", "into": "10m", "attempts": [1]}}
    for settings, states in (({"requeue": True}, "PREEMPTED\nCOMPLETED\n"), ({}, "PREEMPTED\n")):
        sh = LoginNode(tmp_path, faults, **settings)
        sh("sbatch --wrap x")
        sh.wait(2 * 3600)
        assert sh("sacct -XnPD -o state") == states
        assert sh("sacct -XnPD -o elapsed").startswith("00:10:00\n")


def test_a_job_of_a_higher_tier_preempts(tmp_path):
    sh = LoginNode(tmp_path, requeue=True, partitions={"low": {}, "high": {"tier": 2}})
    sh("sbatch -n8 --wrap x")
    sh.wait(60)
    sh("sbatch -p high --wrap x")
    assert sh("squeue -h -S i -o '%P %T %r'") == "low PENDING BeginTime\nhigh RUNNING None\n"


def test_accounting_can_lag_behind_the_controller(tmp_path):
    sh = LoginNode(tmp_path, accounting_lag="5s")
    sh("sbatch --wrap x")
    assert sh("sacct -XnP -j 1001 -o state") == ""
    sh.wait(3602)
    assert (sh("squeue -h"), sh("sacct -XnP -o state")) == ("", "RUNNING\n")
    sh.wait(3)
    assert sh("sacct -XnP -o state") == "COMPLETED\n"


def test_damage_can_single_out_a_job(sh):
    def second(job):
        return job.index == 1

    sh("sbatch --wrap x")
    sh("sbatch --wrap x")
    old = sh.reply(["sacct", "-XP", "-o", "jobid,state"])
    assert old.corrupted(None, "ODD", second).text == "JobID|State\n1001|RUNNING\n1002|ODD\n"
    assert old.with_jobs_from(Reply(), second).text == "JobID|State\n1001|RUNNING\n"
    sh.wait(3600)
    new = sh.reply(["sacct", "-XP", "-o", "jobid,state"])
    assert new.with_jobs_from(old, second).text == "JobID|State\n1001|COMPLETED\n1002|RUNNING\n"
