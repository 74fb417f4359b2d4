import csv
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli
from terminal import SMALL, call, saved

BROKEN_CHECK = (
    "import chaos\nclass Odd(chaos.Check):\n    def judge(self, run, baseline):\n        print('noise')\n"
)
IDLE = ("--set", "faults.bad.items=[99]")
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture
def small(tmp_path):
    return saved(tmp_path)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (("--variant", "retried"), 0),
        ((), 1),
        (("--set", "system.procesors=2"), 2),
        (("--variant", "nobody"), 2),
        (("--seeds", "0"), 2),
        (IDLE, 3),
        (("--set", "variants.retried.faults.bad.items=[99]"), 1),  # fail wins over inconclusive
    ],
)
def test_exit_codes(small, options, code):
    called = call("run", small, *options)
    assert called.code == code
    assert "Traceback" not in called.err


def test_an_error_wins_over_a_failure(tmp_path):
    saved(tmp_path, BROKEN_CHECK + "        1 / 0\n", "odd.py")
    called = call("run", saved(tmp_path, SMALL + 'checks."odd.py:Odd" = true\n'))
    assert called.code == 4
    assert "ZeroDivisionError" in called.out


def test_json_on_standard_output_is_alone_there(tmp_path):
    saved(tmp_path, BROKEN_CHECK, "odd.py")
    path = saved(tmp_path, SMALL + 'checks."odd.py:Odd" = true\n')
    done = cli("run", path, "--json", "-", "--items", tmp_path / "i.csv", "--html", tmp_path / "r.html")
    variants = json.loads(done.stdout)["scenarios"][0]["variants"]
    assert [(one["name"], one["verdict"]) for one in variants] == [("bare", "fail"), ("retried", "pass")]
    assert "noise" in done.stderr
    assert "replay: " in done.stderr


def test_items(small, tmp_path):
    call("run", small, "--items", tmp_path / "items.csv")
    with (tmp_path / "items.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == ["variant", "seed", "item", "status", "start_s", "end_s", "attempts", "cause"]
    assert len(rows) == 20
    assert list(rows[0].values()) == ["bare", "0", "0", "succeeded", "0.0", "10.0", "1", ""]
    assert (rows[9]["status"], rows[9]["start_s"]) == ("lost", "")
    assert (rows[13]["status"], rows[13]["attempts"]) == ("succeeded", "2")


def test_the_replay_command_gives_the_same_run(small):
    first = call("run", small, "--set", "faults.bad.message=it's 100% full", "--seed", 7, "--json", "-")
    line = next(line for line in first.err.splitlines() if "replay: " in line).split("replay: chaos-sim")[1]
    again = subprocess.run(f"{sys.executable} -m chaos {line} --json -", shell=True, capture_output=True)
    runs = [json.loads(text)["scenarios"][0]["variants"][0]["runs"] for text in (first.out, again.stdout)]
    assert runs[0] == runs[1]


@pytest.mark.parametrize("option", ["--json", "--junit", "--markdown", "--html", "--items"])
def test_an_unwritable_output_is_found_first(small, tmp_path, option):
    for path, cause in (
        (tmp_path / "no" / "out", "cannot be written"),
        (tmp_path, "folder"),
        (small, "input"),
    ):
        called = call("run", small, option, path)
        assert (called.code, called.out) == (2, "")
        assert cause in called.err
    assert small.read_text() == SMALL


@needs_full_device
def test_one_output_that_fails_loses_no_other(small, tmp_path):
    called = call("run", small, "--json", "/dev/full", "--junit", tmp_path / "j.xml")
    assert called.code == 4
    assert "No space left" in called.err
    assert "FAIL" in called.out
    assert "<failure" in (tmp_path / "j.xml").read_text()


def test_a_reader_that_leaves_changes_nothing(small, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "chaos", "run", small, "--json", tmp_path / "r.json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")
    assert json.loads((tmp_path / "r.json").read_text())["verdict"] == "fail"


@pytest.mark.parametrize(("environment", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(small, environment, coloured):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    subprocess.run([sys.executable, "-m", "chaos", "run", small], stdout=theirs, env=environment)
    shown = os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert b"verdict" in shown
    assert (b"\x1b[" in shown) == coloured


def test_a_pipe_gets_plain_text_and_no_report_is_imported(small):
    done = cli("run", small, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "\x1b" not in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "chaos._report.terminal.run" in imported
    assert not imported & {"jinja2", "plotly", "rich", "xml", "chaos._explain.trace", "multiprocessing"}


def test_ctrl_c_leaves_an_earlier_result(tmp_path):
    saved(tmp_path, BROKEN_CHECK.replace("'noise'", "'going', flush=True"), "odd.py")
    path = saved(tmp_path, SMALL + 'checks."odd.py:Odd" = true\n')
    result = saved(tmp_path, "earlier", "r.json")
    options = ["--variant", "retried", "--seeds", "100000", "--jobs", "1", "--json", result]
    with subprocess.Popen(
        [sys.executable, "-m", "chaos", "run", path, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert b"Traceback" not in err
    assert result.read_text() == "earlier"


@pytest.mark.parametrize("columns", [60, 80])
def test_a_table_too_wide_for_the_screen_goes_on_below(columns, monkeypatch):
    def rows(width):
        monkeypatch.setenv("COLUMNS", str(width))
        lines = cli("run", "error-ratio", "--seeds", "1").stdout.splitlines()
        return [line for line in lines if line.startswith("  resilient  ")]

    wide, narrow = rows(400), rows(columns)
    assert max(map(len, narrow)) <= columns < max(map(len, wide))
    assert [cell for row in narrow for cell in row.split()[1:]] == [
        cell for row in wide for cell in row.split()[1:]
    ]
