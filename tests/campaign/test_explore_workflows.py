"""Where `explore` strikes a workflow and its services, and what it says of that."""

import sys

import pytest
from workflows import needs_supervisor

import chaos
from chaos._campaign.exploring.explore import explore_scenario
from chaos._campaign.exploring.real_code import limits, probe
from chaos._runtime.replay import recorder

pytestmark = needs_supervisor

SERVER = """
import socket
listener = socket.create_server(("", 7000))
while True:
    try:
        with listener.accept()[0] as link:
            line = link.recv(99)
            with open("effects", "ab+") as effects:
                effects.seek(0)
                if not (IS_IDEMPOTENT and line in effects.readlines()):
                    effects.write(line)
            link.sendall(b"ok")
    except OSError:
        pass
"""
CLIENT = """
import socket, time
for n in range(3):
    while time.sleep(1) or True:
        try:
            with socket.create_connection(("store", 7000), 5) as link:
                link.sendall(b"%d\\n" % n)
                if link.recv(2):
                    break
        except OSError:
            pass
"""
HTTP_CLIENT = """
import time, urllib.request
for name in "abc":
    while time.sleep(1) or True:
        try:
            urllib.request.urlopen(f"http://web:7000/item/{name}?key=1", timeout=5).read()
            break
        except OSError:
            pass
"""


@pytest.fixture
def search(tmp_path):
    def search(run, system="", **options):
        path = tmp_path / "flow.toml"
        path.write_text(f"schema = 1\n[system]\nkind = 'workflow'\nrun = '''{run} '''\n{system}")
        results = explore_scenario(chaos.load(path), **{"jobs": 1, "shrink_runs": 0, **options})[0]
        assert not results.variants[0].errors, results.variants[0].first_error
        return results.findings, results.variants[0]

    return search


@pytest.mark.parametrize(
    ("script", "where"),
    [
        ("echo 42 >> out; sleep 20m", "after it has added to out"),
        ("echo 42 >> out", "after it has added to out"),
        ("[ -e done ] || { echo 42 >> out; touch done; }", "before it makes done"),
        ("[ -s out ] || { echo 1; echo 2; echo 3; } > out", "between two writes to out"),
        ("[ -e out ] || echo 42 > out", "while it writes out"),
    ],
)
def test_a_job_is_struck_where_a_second_start_does_harm(search, script, where):
    findings, _ = search(f"sbatch --wait --wrap '{script}'", "outputs = ['out']", sites=["job"], runs=8)
    assert [(one.severity, one.blows) for one in findings] == [
        ("wrong-result", [f"a job is pre-empted {where}"])
    ]


def test_what_is_survived_says_where_it_struck(search):
    script = "sbatch --wait --wrap 'echo 42 > new; mv new out'"
    findings, report = search(script, "outputs = ['out']", sites=["job"], runs=20)
    places = ["before its script starts", "while it writes new", "before it renames a file to out"]
    assert not findings and {f"a job is pre-empted {place}" for place in places} <= set(report.survived)


@pytest.mark.parametrize(("command", "is_copy"), [("sort in > new", False), ("cat in > new", True)])
def test_only_a_true_copy_is_cut_short(search, tmp_path, command, is_copy):
    (tmp_path / "in").write_text("2\n1\n")
    findings, _ = search(f"{command} && mv new out", "outputs = ['out']", sites=["file.write"], runs=4)
    assert [one.blows for one in findings] == [["the copy to new silently stops short"]] * is_copy


def test_what_a_bare_sbatch_has_too_comes_last(search):
    script = "sbatch --wait --wrap 'sleep 1m' && sacct -n"
    findings, _ = search(script, sites=["command.sbatch", "accounting"], runs=3)
    assert [(one.severity, one.is_common) for one in findings] == [("gave-up", False), ("stray-jobs", True)]


def test_no_finding_rests_on_an_approximate_replay(search, monkeypatch):
    """The job's tape has the baseline's time in it, which a late run of the job would not write."""
    monkeypatch.setattr(recorder, "FEWEST_CALLS", 0)
    script = "squeue; sbatch --wait --wrap 'date +%s > at'; (( $(date +%s) - $(cat at) < 30 ))"
    findings, report = search(script, sites=["command.squeue"], runs=9)
    assert not findings and "squeue stalls for 2m" in report.survived


@pytest.mark.parametrize(("last", "nth"), [("retried", 5), ("sbatch", 3)])
def test_a_finding_is_confirmed_at_the_latest_point_that_has_it(search, monkeypatch, last, nth):
    monkeypatch.setattr(recorder, "FEWEST_CALLS", 0)
    script = f"""retried() {{ sbatch "$@" || sbatch "$@"; }}
        for n in 1 2 3 4; do retried --wrap "echo >> out$n"; sleep 5m; done
        {last} --wrap "echo >> out5"; sleep 5m"""
    (finding,), _ = search(script, "outputs = ['out*']", sites=["command.sbatch"], runs=1)
    assert (finding.severity, finding.faults["command-sbatch-fail"]["nth"]) == ("wrong-result", [nth])


def test_a_jobs_distant_time_limit_does_not_excuse_a_costly_wait(search, monkeypatch):
    monkeypatch.setattr(limits, "_SPARE_CALLS", 1_000)
    script = "sbatch -t 600 --wrap 'sleep 9h'; squeue || while :; do sleep 1; done; scancel --me"
    findings, report = search(script, sites=["command.squeue"], runs=1)
    assert not findings and any("1 run cost too much to be judged" in note for note in report.notes)


@pytest.mark.parametrize("is_idempotent", [False, True])
def test_an_answer_is_lost_after_its_effect(search, tmp_path, is_idempotent):
    (tmp_path / "server.py").write_text(SERVER.replace("IS_IDEMPOTENT", str(is_idempotent)))
    (tmp_path / "client.py").write_text(CLIENT)
    system = (
        f"once = ['effects']\nservices.store = {{ run = '{sys.executable} -IS server.py', ready = 7000 }}"
    )
    options = {"runs": 16} if is_idempotent else {"runs": 3, "sites": ["network"]}
    findings, report = search(f"{sys.executable} -IS client.py", system, **options)
    lost = "what store sends to login is lost in a reset"
    assert not findings if is_idempotent else [lost] in [one.blows for one in findings]
    assert (lost in report.survived) == is_idempotent


def test_what_is_survived_says_which_request_it_struck(search, tmp_path):
    (tmp_path / "item").mkdir()
    for name in "abc":
        (tmp_path / "item" / name).touch()
    (tmp_path / "client.py").write_text(HTTP_CLIENT)
    system = f"services.web = {{ run = '{sys.executable} -IS -m http.server 7000', ready = 7000 }}"
    findings, report = search(f"{sys.executable} -IS client.py", system, runs=1, sites=["http"])
    struck = "GET /item/* gets an error page with status 500 (GET /item/b, number 2 of those from login)"
    assert not findings and report.survived == [struck]


def test_an_outage_is_named_after_the_command_whose_failure_did_harm(search):
    script = "sleep 1; scontrol show config; srun true && echo 42 > out || scontrol show config; true"
    script = f"sbatch --wait --wrap '{script}'"
    findings, _ = search(script, "outputs = ['out']", sites=["controller"], runs=3)
    (wrong,) = (one for one in findings if one.severity == "wrong-result")
    assert wrong.blows == ["the controller is down for 10m, from a call of srun"]


@pytest.mark.parametrize(("shrink_runs", "notes"), [(1, 1), (20, 0)])
def test_a_note_says_when_shrinking_has_used_up_its_runs(search, shrink_runs, notes):
    script = "for n in 1 2 3; do sacct && exit; sleep 20; done; exit 1"
    _, report = search(script, sites=["accounting"], runs=1, shrink_runs=shrink_runs)
    assert report.notes.count("1 finding may shrink further, with more --shrink-runs or --time") == notes


def test_an_outage_that_nearly_repeats_another_waits_for_the_other_faults(search):
    script = "sbatch --wait --wrap 'sleep 1; scontrol show config; srun true; true'; sacct; true"
    outages = [f"the controller is down for 10m, from a call of {name}" for name in ("scontrol", "srun")]
    tried = [search(script, sites=["controller", "accounting"], runs=runs)[1].survived for runs in (3, 4)]
    assert [[one for one in own if one in outages] for own in tried] == [outages[:1], outages]


def test_a_read_that_fails_once_fails_in_one_job(search, tmp_path):
    (tmp_path / "in").write_text("42\n")
    script = 'for n in 1 2 3; do sbatch --wrap "cat in > out$n; true"; sleep 0.3; done; sleep 5m'
    (finding,), _ = search(script, "outputs = ['out*']", sites=["file.read"], runs=1)
    assert finding.run.hits == {"file-read-fail": 1}


def test_a_hang_is_followed_to_its_end_only_once(search, monkeypatch):
    limits_ns, simulate = [], probe.simulate
    monkeypatch.setattr(
        probe,
        "simulate",
        lambda made, *rest: limits_ns.append(made.plan.time_limit_ns) or simulate(made, *rest),
    )
    (finding,), _ = search("sacct || while sleep 1m; do :; done", sites=["accounting"], runs=1, shrink_runs=9)
    assert (finding.severity, finding.faults["accounting-fail"]["during"]) == ("hang", ["0s", "1s"])
    assert [limit_ns is None for limit_ns in limits_ns] == [True, False, True]  # the baseline has no limit
