"""HTCondor's commands, and ClassAd expressions against the rules in its manual."""

import json

import pytest
from toy_cluster import LoginNode

from chaos._errors import HarnessError
from chaos._schedulers.condor import classad

JOB = "executable = work.sh\nrequest_cpus = 4\n"


@pytest.fixture
def sh(tmp_path):
    (tmp_path / "work.sh").touch()
    return LoginNode(tmp_path)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("7 / 2", "3"),
        ("-7 / 2", "-3"),
        ("Real(Total - cpus) / TOTAL", "0.75"),
        ("1 / 0", "error"),
        ("1 + 2 * 3 == 7 ? 1.0 : 2", "1.0"),
        ("Absent + 1", "undefined"),
        ("Absent && false", "false"),
        ("Absent || false", "undefined"),
        ("Absent =?= undefined", "true"),
        ('Name == "ABC"', "true"),
        ('Name =?= "ABC"', "false"),
        ("Name * 2", "error"),
        ("1 =?= 1.0", "false"),
        ("Absent ?: 5", "5"),
        ('ifThenElse(isUndefined(Absent), strcat(Name, 1), "no")', "abc1"),
    ],
)
def test_expressions(text, shown):
    assert classad.show(classad.parse(text)({"total": 8, "cpus": 2, "name": "abc"})) == shown


def test_submit_expands_macros_and_item_lists(sh):
    text = JOB + 'arguments = $(size)-$(Process)\n+Project = "x"\nqueue 2 size in (a,\n b)\n'
    assert sh("condor_submit", stdin=text) == "Submitting job(s)....\n4 job(s) submitted to cluster 1001.\n"
    assert sh("condor_q -af:jt Args JobStatus Project Absent").splitlines() == [
        "1001.0\ta-0\t2\tx\tundefined",
        "1001.1\ta-1\t2\tx\tundefined",
        "1001.2\tb-2\t1\tx\tundefined",
        "1001.3\tb-3\t1\tx\tundefined",
    ]
    assert sh("condor_submit -terse -queue 2", stdin=JOB) == "1005.0 - 1005.1\n"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("executable = nosuch.sh\nqueue", "ERROR: Executable file nosuch.sh does not exist"),
        ("queue", "No 'executable'"),
        (JOB, "no queue statement"),
        (JOB + "a b\nqueue", "Failed to parse"),
        (JOB + "queue 3", "exceed the limit of 2"),
        ("executable = $(executable)x\nqueue", "refers to itself"),
    ],
)
def test_a_bad_description_queues_nothing(sh, text, error):
    assert error in sh.fails("condor_submit -maxjobs 2", stdin=text)
    assert not sh.queue.jobs


def test_ways_to_list_the_queue(sh):
    sh("condor_submit", stdin=JOB + "queue 3")
    assert "3 jobs; 0 completed, 0 removed, 1 idle, 2 running, 0 held" in sh("condor_q")
    assert sh("condor_q -nobatch 1001.2").splitlines()[4].split()[5] == "I"
    assert sh(r"condor_q -constraint 'JobStatus == 2' -format '%d.' ClusterId -format '%d\n' ProcId") == (
        "1001.0\n1001.1\n"
    )
    assert json.loads(sh("condor_q -json -attributes ProcId -idle")) == [{"ProcId": 2}]
    assert 'Owner = "ada"\n' in sh("condor_q -l 1001.0")
    sh.wait(7200)
    assert sh("condor_q 1001 -af JobStatus") == sh("condor_q -json") == ""


def test_acting_on_jobs(sh):
    sh("condor_submit", stdin=JOB + "queue 3")
    assert sh("condor_hold 1001.0") == "Job 1001.0 held\n"
    assert sh("condor_q -af JobStatus") == "5\n2\n2\n"
    assert sh.fails("condor_suspend 1001.0") == "\nJob 1001.0 not running to be suspended\n"
    assert sh("condor_rm 1001") == "All jobs in cluster 1001 have been marked for removal\n"
    assert sh.fails("condor_rm 1001.1") == "\nJob 1001.1 not found\n"
    assert not sh.queue.active


def test_a_pilot_joins_the_pool_and_is_drained(sh):
    sh = LoginNode(sh.folder, pilot_load=0.75)
    sh("condor_submit", stdin=JOB + "environment = Tag=p1;Other=2\nqueue")
    query = "condor_status -af Name State Activity Tag 'Real(TotalSlotCpus-Cpus)/TotalSlotCpus'"
    assert sh(query) == "slot1@pilot1001 Unclaimed Idle p1 0.75\n"
    sh("condor_drain -graceful slot1@pilot1001")
    assert sh(query) == "slot1@pilot1001 Drained Retiring p1 0.75\n"
    assert "already in progress" in sh.fails("condor_drain pilot1001")
    sh.wait(600)
    assert sh(query) == "slot1@pilot1001 Drained Idle p1 0.0\n"
    assert sh.queue.counts["drained_busy"] == 1


def test_without_pilots_the_nodes_are_the_pool(sh):
    sh("condor_submit", stdin=JOB + "queue")
    assert sh("condor_status -avail -af Machine Cpus") == "node002 4\n"
    assert "slot1@node001" in sh("condor_status")
    assert "Parse error" in sh.fails("condor_status -constraint 'a =='")


@pytest.mark.parametrize("line", ["condor_q -better-analyze", "condor_status -af 'split(Name)'"])
def test_what_is_not_simulated_is_never_guessed(sh, line):
    with pytest.raises(HarnessError, match="not simulated"):
        sh(line)


def test_attributes_are_those_that_htcondor_23_9_gave(sh):
    asked = "request_memory = 2GB\nrequest_disk = 10MB\nhold = true\n"
    asked += "+More = Twice + 1\n+Twice = RequestCpus * 2\n"
    sh("condor_submit", stdin=f"{JOB}{asked}queue")
    query = "condor_q -af:t HoldReason HoldReasonCode RequestMemory RequestDisk Twice More"
    assert sh(query) == "submitted on hold at user's request\t15\t2048\t10240\t8\t9\n"
    sh("condor_release 1001")
    assert sh("condor_q -af HoldReason") == "undefined\n"
    sh("condor_hold -reason 'my words' 1001.0")
    assert sh("condor_q -af:t HoldReason HoldReasonCode") == "my words (by user ada)\t1\n"


def test_without_retirement_a_graceful_drain_evicts_at_once(sh):
    sh = LoginNode(sh.folder, pilot_load=0.5, retirement=0)
    sh("condor_submit", stdin=JOB + "queue")
    sh("condor_drain -graceful pilot1001")
    assert sh("condor_status -af State Activity Cpus") == "Drained Idle 4\n"
