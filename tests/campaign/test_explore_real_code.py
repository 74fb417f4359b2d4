"""What `explore` says of real code, and that it ends when it should."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from support import cli

import chaos
from chaos._campaign.exploring.real_code import limits
from chaos._units import format_duration, parse_duration

# It polls each minute, and bears two failures in a row, 20 s apart. So the third try comes after 40 s.
IMPATIENT = """
import os, subprocess, time

def queue():
    for _ in range(3):
        reply = subprocess.run(["squeue", "-h"], capture_output=True, text=True)
        if reply.returncode == 0:
            return reply.stdout
        time.sleep(20)
    raise RuntimeError("<no queue>")

with open(os.environ["RUNS"], "a") as runs:
    print(file=runs)
if os.path.getsize(os.environ["RUNS"]) > int(os.environ.get("STALL_AFTER", 1000)):
    while True: pass
subprocess.run(["sbatch", "--wrap", "work"])
while queue():
    time.sleep(60)
"""
SCENARIO = """schema = 1
system = { kind = "program", run = "main.py", commands = ["slurm"], watchdog = "1h", writable = ["runs"] }
"""
OPTIONS = ["mine.toml", "--sites", "command.squeue", "--jobs", "1"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "main.py").write_text(IMPATIENT)
    (tmp_path / "mine.toml").write_text(SCENARIO)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    return tmp_path


def test_a_finding_names_the_line_and_the_outage_that_is_survived_and_replays(folder):
    reports = ["--json", "all.json", "--markdown", "all.md", "--html", "all.html"]
    done = cli("explore", *OPTIONS, "--runs", 8, *reports)
    (found,) = json.loads((folder / "all.json").read_text())["findings"]
    assert done.returncode == 1
    assert (found["severity"], found["place"], found["survives_s"]) == (
        "stray-jobs",
        "main.py:10 in queue",
        30,
    )
    start, end = map(parse_duration, found["faults"].popitem()[1]["during"])
    assert end - start == 60 * 10**9
    assert "it survived: squeue times out once" in done.stdout
    assert "RuntimeError: <no queue>" in (folder / "all.md").read_text()
    assert "RuntimeError: &lt;no queue&gt;" in (folder / "all.html").read_text()
    replay = cli(*shlex.split(done.stdout.partition("replay: chaos-sim")[2].partition("\n")[0]))
    assert replay.returncode == 1 and "RuntimeError: <no queue>" in replay.stdout


def test_without_a_traceback_one_cause_is_one_finding(folder):
    """Both outages and a single timeout reach the same line, whether or not a job is waiting by then."""
    script = IMPATIENT.replace("range(3)", "range(1)").replace("RuntimeError", "SystemExit")
    (folder / "main.py").write_text(
        script.replace('subprocess.run(["sbatch"', 'queue()\nsubprocess.run(["sbatch"')
    )
    found = chaos.explore("mine.toml", sites="controller,command.squeue", runs=10, shrink_runs=0, jobs=1)
    finding, *others = found.findings
    assert [other["cause"] for other in others] == []
    assert finding["severity"] == "stray-jobs" and finding["count"] >= 4


def test_a_finding_leaves_out_the_variants_own_fault_if_it_plays_no_part(folder):
    own = 'faults.slow = { site = "command.sbatch", effect = "delay", by = "1s" }\n'
    (folder / "mine.toml").write_text(SCENARIO + own)
    (finding,) = chaos.explore("mine.toml", sites="controller", runs=2, shrink_runs=1, jobs=1).findings
    assert list(finding["faults"]) == ["controller-fail"] and "faults.slow=false" in finding["replay"]


def test_a_short_search_spreads_over_the_sites_and_says_that_faults_are_left():
    found = chaos.explore("mine.toml", runs=3, shrink_runs=0, jobs=1)
    assert len({row["site"] for row in found.coverage if row["tried"]}) == 3
    assert "more --runs or --time would try" in found.notes[-1]


def test_a_long_back_off_is_no_hang(folder):
    (folder / "main.py").write_text(IMPATIENT.replace("sleep(20)", "sleep(7200)"))
    found = chaos.explore("mine.toml", sites="command.squeue", runs=1, jobs=1)
    assert found.verdict == "pass" and "very slow to recover" in found.notes[0]


def test_a_costly_hang_is_not_made_again_to_be_followed_a_little_further(folder, monkeypatch):
    monkeypatch.setattr(limits, "_SPARE_CALLS", 4_000)
    (folder / "main.py").write_text(
        IMPATIENT.replace('raise RuntimeError("<no queue>")', "while True: time.sleep(1)")
    )
    (finding,) = chaos.explore("mine.toml", sites="controller", runs=1, shrink_runs=0, jobs=1).findings
    assert "is still going after" in finding["cause"] and len((folder / "runs").read_text()) == 2


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_run_that_is_under_way_does_not_outlast_the_budget(monkeypatch, jobs):
    monkeypatch.setenv("STALL_AFTER", "0")
    stuck = chaos.load("mine.toml", {"system.watchdog": "1h"})
    found = chaos.explore(stuck, time="0.5s", jobs=jobs)
    assert found.verdict == "inconclusive" and "too much real time" in found.notes[0]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)])
def test_an_interrupted_search_reports_what_it_has(folder, number, code):
    (folder / "main.py").write_text(IMPATIENT.replace("range(3)", "range(1)"))
    with subprocess.Popen(
        [sys.executable, "-m", "chaos", "explore", *OPTIONS, "--out", "found"],
        env=os.environ | {"STALL_AFTER": "2"},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        runs = folder / "runs"
        while process.poll() is None and not (runs.exists() and runs.stat().st_size > 2):
            time.sleep(0.02)
        process.send_signal(number)
        output = process.communicate(timeout=30)[0]
    assert process.returncode == code
    assert "interrupted" in output and "main.py:10 in queue" in output
    assert len(list((folder / "found").iterdir())) == 1


@pytest.mark.parametrize("ms", [0, 1, 59_999, 60_000, 3_723_456, 400 * 86_400_000 + 1])
def test_a_moment_is_written_exactly(ms):
    assert parse_duration(format_duration(ms * 10**6, exact=True)) == ms * 10**6
