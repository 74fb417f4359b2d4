"""Nothing is lost: not to a signal, a full disk, a dying worker or an output with nowhere to go."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from support import cli

import chaos

SEEDS = 30
SCENARIO = f"""
schema = 1
seeds = {SEEDS}
system.kind = "batch"
workload.items = 50
faults.flaky = {{ site = "job", effect = "fail", rate = 0.2 }}
policies.job = [{{ kind = "retry", attempts = 2 }}, {{ kind = "isolate" }}]
checks."witness.py:Witness" = true
"""
# It notes each run, and the environment tells it where to stall or die.
WITNESS = """
import os, pathlib, time
import chaos

class Witness(chaos.Check):
    def judge(self, run, baseline):
        with pathlib.Path(__file__).with_name("seen").open("a") as file:
            file.write(f"{run.seed}\\n")
        if run.seed >= int(os.environ.get("STALL_FROM", 10**9)):
            time.sleep(60)
        if run.seed == int(os.environ.get("DIE_AT", -1)):
            os.kill(os.getpid(), 9)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text(SCENARIO)
    (tmp_path / "witness.py").write_text(WITNESS)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def seen(folder):
    """The seeds that have run since the last call."""
    path = folder / "seen"
    seeds = sorted(map(int, path.read_text().split())) if path.exists() else []
    path.unlink(missing_ok=True)
    return seeds


def kept(folder):
    """The seeds that have a whole line in the journal."""
    lines = (folder / "journal").read_text().split("\n")[1:-1] if (folder / "journal").exists() else []
    return sorted(json.loads(line)["answer"]["seed"] for line in lines)


def disk_of(size):
    """Options for a command whose files cannot grow past that. It must not leave bytecode cut short."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    }


def assert_resumes(folder):
    """It runs just what the journal lacks, and ends as if nothing had happened."""
    expected = chaos.run("mine.toml", jobs=1).runs
    missing = sorted(set(range(SEEDS)) - set(kept(folder)))
    assert 0 < len(missing) < SEEDS
    seen(folder)
    assert chaos.run("mine.toml", journal="journal", jobs=2).runs == expected
    assert seen(folder) == missing
    assert kept(folder) == list(range(SEEDS))


@contextmanager
def stalled(folder, jobs):
    """A command that has finished seeds 0 to 9, and will finish no more."""
    options = ["--journal", "journal", "--jobs", str(jobs), "--json", "out.json"]
    with subprocess.Popen(
        [sys.executable, "-m", "chaos", "run", "mine.toml", *options],
        env=os.environ | {"STALL_FROM": "10"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            deadline = time.monotonic() + 50
            while len(kept(folder)) < 10:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.01)
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize(
    ("sent", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
def test_it_resumes_after_a_signal(folder, sent, code, jobs):
    with stalled(folder, jobs) as process:
        os.killpg(process.pid, sent)
        _, errors = process.communicate(
            timeout=30
        )  # which waits for the workers too, since they hold the pipe
    assert process.returncode == code
    assert b"Traceback" not in errors
    assert not (folder / "out.json").exists()
    assert_resumes(folder)


def test_workers_end_when_the_campaign_alone_is_killed(folder):
    command = [sys.executable, "-m", "chaos", "run", "mine.toml", "--seeds", "500000", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        while not (folder / "seen").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        output, _ = process.communicate(timeout=30)
    assert (process.returncode, output) == (-9, b"")


def test_it_resumes_after_a_full_disk(folder):
    done = cli("run", "mine.toml", "--journal", "journal", **disk_of(5000))
    assert done.returncode == 4
    assert "the same command resumes" in done.stderr
    assert (folder / "journal").stat().st_size == 5000
    assert_resumes(folder)


def test_a_journal_torn_anywhere_resumes(folder):
    expected = chaos.run("mine.toml", seeds=3, journal="journal", jobs=1).runs
    whole = (folder / "journal").read_bytes()
    ends = [place for place, byte in enumerate(whole) if byte == ord("\n")]
    for size in (0, 5, *(end + offset for end in ends for offset in (-40, 0, 1))):
        (folder / "journal").write_bytes(whole[:size])
        assert chaos.run("mine.toml", seeds=3, journal="journal", jobs=1).runs == expected
        assert (folder / "journal").read_bytes() == whole


def test_a_dying_worker_costs_one_run_which_is_tried_again_on_resuming(folder):
    done = cli("run", "mine.toml", "--journal", "journal", "--json", "-", env=os.environ | {"DIE_AT": "17"})
    runs = json.loads(done.stdout)["scenarios"][0]["variants"][0]["runs"]
    assert done.returncode == 4
    assert [run["seed"] for run in runs if run["error"]] == [17]
    assert "signal 9" in runs[17]["error"]
    assert seen(folder) == list(range(SEEDS))
    assert_resumes(folder)


def test_a_larger_sweep_reuses_a_smaller_one(folder):
    def swept(rates, seeds, **options):
        return chaos.sweep("mine.toml", {"faults.flaky.rate": rates}, seeds=seeds, jobs=1, **options).runs

    expected = swept([0.1, 0.3], 3)
    swept([0.3], 2, journal="journal")
    seen(folder)
    assert swept([0.1, 0.3], 3, journal="journal") == expected
    assert seen(folder) == [0, 1, 2, 2]


def test_an_exploration_resumes(folder):
    def explored():
        found = chaos.explore("mine.toml", runs=20, sites="job", journal="journal", jobs=1)
        return found.findings, found.coverage

    expected = explored()
    assert expected[0]
    whole, at_first = (folder / "journal").read_bytes(), len(seen(folder))
    (folder / "journal").write_bytes(whole[: len(whole) // 2])
    assert explored() == expected
    assert 0 < len(seen(folder)) < at_first
    assert explored() == expected
    assert seen(folder) == []


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        ("mine.toml", "rate = 0.2", "rate = 0.3", "a different scenario"),
        ("witness.py", "sleep(60)", "sleep(600)", "witness.py has changed"),
        ("journal", '"command":"run"', '"command":"sweep"', "journal of `sweep`"),
        ("journal", '{"journal"', "my notes", "is not a journal"),
    ],
)
def test_another_campaigns_journal_is_refused_and_left_alone(folder, file, old, new, problem):
    chaos.run("mine.toml", seeds=2, journal="journal", jobs=1)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    before = (folder / "journal").read_bytes()
    with pytest.raises(chaos.InputError, match=problem):
        chaos.run("mine.toml", journal="journal", jobs=1)
    assert (folder / "journal").read_bytes() == before


def test_a_journal_in_use_is_refused(folder):
    with stalled(folder, jobs=1), pytest.raises(chaos.InputError, match="another campaign is using"):
        chaos.run("mine.toml", journal="journal")


@pytest.mark.parametrize(
    "arguments",
    [
        "sweep --csv absent/out.csv",
        "sweep --json absent/out.json",
        "sweep --journal absent/journal",
        "sweep --csv mine.toml",
        "explore --out mine.toml/found",
        "explore --html absent/out.html",
    ],
)
def test_an_output_with_nowhere_to_go_is_found_before_any_run(folder, arguments):
    done = cli(*arguments.split(), "mine.toml")
    assert done.returncode == 2
    assert arguments.split()[-1] in done.stderr
    assert seen(folder) == []


def test_a_csv_that_does_not_fit_leaves_the_earlier_one(folder):
    (folder / "out.csv").write_text("earlier")
    assert cli("sweep", "mine.toml", "--csv", "out.csv", **disk_of(1000)).returncode == 4
    assert [path.read_text() for path in folder.glob("*out.csv*")] == ["earlier"]
