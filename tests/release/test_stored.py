"""Files that a release wrote keep opening. Each folder in samples/ is a format version, for good."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from terminal import call

from chaos._report.saved import read_result


@pytest.fixture(params=sorted(Path(__file__).with_name("samples").iterdir()), ids=lambda path: path.name)
def samples(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "samples")


def is_within(old, new):
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def test_the_scenario_gives_the_same_verdicts(samples):
    def verdicts(result):
        return [(one["name"], one["verdict"]) for one in json.loads(result)["scenarios"][0]["variants"]]

    now = call("run", samples / "scenario.toml", "--json", "-").out
    assert verdicts(now) == verdicts((samples / "run.json").read_text("utf-8"))


@pytest.mark.parametrize("name", ["run.json", "sweep.json", "explore.json"])
def test_a_result_opens_whole(samples, name):
    path = samples / name
    assert is_within(json.loads(path.read_bytes()), json.loads(msgspec.json.encode(read_result(path))))
    called = call("report", path, "--html", samples / "page.html", "--junit", samples / "junit.xml")
    assert called.code == 0, called.err


def test_the_journal_resumes_with_all_its_runs(samples):
    journal = samples / "run.journal"
    before = journal.read_bytes()
    assert call("run", samples / "scenario.toml", "--journal", journal).code == 0
    assert journal.read_bytes() == before
