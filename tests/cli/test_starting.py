"""`new`, shell completion, and ranges: what saves a user from typing."""

import csv
import io
from xml.etree import ElementTree

import pytest
from click.shell_completion import ShellComplete
from terminal import call, saved

from chaos._cli import cli
from chaos._scenario.find import bundled


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("retry-storm", ["models/retry_storm.py"]),
        ("silent-copy", ["silent-copy.sh"]),
        ("training-run", []),
        ("snakemake-current", ["Snakefile"]),
        ("reframe-current", ["reframe_commands.py", "reframe_driver.py"]),
        ("simpy", ["model.py"]),
    ],
)
def test_a_scenario_comes_with_its_files(tmp_path, name, files):
    assert call("new", name, "--into", tmp_path).code == 0
    written = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()]
    assert sorted(written) == sorted([f"{name}.toml", *files])


def test_every_copy_loads_away_from_the_package(tmp_path):
    for name in bundled():
        call("new", name, "--into", tmp_path / name)
    called = call("validate", tmp_path)
    assert called.out.count(": ok: ") == len(bundled()), called.err


def test_a_printed_scenario_has_its_files_beside_it_and_overwrites_none(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert call("validate", saved(tmp_path, call("new", "retry-storm").out)).code == 0
    assert call("new", "retry-storm").code == 0
    edited = saved(tmp_path / "models", "edited", "retry_storm.py")
    refused = call("new", "retry-storm", "--into", ".")
    assert (refused.code, edited.read_text()) == (2, "edited")
    assert "models/retry_storm.py: exists" in refused.err and not (tmp_path / "retry-storm.toml").exists()


@pytest.mark.parametrize(
    ("before", "typed", "offered"),
    [
        ("run", "retry", ["retry-storm", "retry.toml"]),
        ("explain", "tra", ["trace-replay", "training-run"]),
        ("new", "ret", ["retry-storm"]),
        ("describe", "ret", ["retry", "retry-storm", "retry.toml"]),
        ("run retry.toml --variant", "", ["bare", "retried"]),
        ("explain retry-storm --variant", "b", ["budget"]),
        ("sweep absent --variant", "", []),
    ],
)
def test_completion(tmp_path, monkeypatch, before, typed, offered):
    monkeypatch.chdir(saved(tmp_path, name="retry.toml").parent)
    found = ShellComplete(cli, {}, "chaos-sim", "").get_completions(before.split(), typed)
    assert [one.value for one in found] == offered


@pytest.mark.parametrize(
    ("vary", "values"),
    [
        ("system.processors=1..4", "1 2 3 4"),
        ("system.processors=1,4..9:2", "1 4 6 8"),
        ("system.processors=8..2:3", "8 5 2"),
        ("system.processors=1..20:x2", "1 2 4 8 16"),
        ("faults.bad.rate=0.1..0.3:0.1", "0.1 0.2 0.3"),
        ("faults.bad.rate=10%..30%:10%", "10% 20% 30%"),
        ("workload.duration=30m..90m:30m", "30m 1h 1h30m"),
    ],
)
def test_a_range(tmp_path, vary, values):
    called = call("sweep", saved(tmp_path), "--vary", vary, "--variant", "retried", "--csv", "-", "--jobs", 1)
    assert [row[vary.partition("=")[0]] for row in csv.DictReader(io.StringIO(called.out))] == values.split()


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ("1m..1h", "needs a step"),
        ("1..5:0", "a step must be above 0"),
        ("0..8:x2", "both ends above 0"),
        ("1..9999999999", "past the limit"),
        ("1..5:often", "expected a number"),
    ],
)
def test_a_bad_range(tmp_path, values, problem):
    called = call("sweep", saved(tmp_path), "--vary", f"workload.duration={values}")
    assert called.code == 2 and "--vary workload.duration: " in called.err and problem in called.err


def test_a_sweep_writes_a_test_case_for_each_point(tmp_path):
    call("sweep", saved(tmp_path), "--vary", "system.processors=1..3", "--junit", tmp_path / "s.xml")
    root = ElementTree.parse(tmp_path / "s.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("6", "3")
