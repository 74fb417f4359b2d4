"""Files that a release wrote keep opening. Each folder in samples/ stays as it is, for good.

A folder is named for the format of its results and its journal. Scenarios are still in format 1, which has
only gained keys; those of samples/2 use the new ones.
"""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from terminal import call

from chaos._campaign import results
from chaos._campaign.executing import journal
from chaos._report.export.saved import read_result

FOLDERS = sorted(Path(__file__).with_name("samples").iterdir())
RESULTS = [path for folder in FOLDERS for path in sorted(folder.glob("*.json"))]


@pytest.fixture(params=FOLDERS, ids=lambda path: path.name)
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


def test_every_scenario_loads(samples):
    called = call("validate", samples)
    assert called.code == 0, called.err


def test_the_newest_samples_are_in_the_formats_that_are_written_now():
    newest = FOLDERS[-1]
    assert {json.loads(path.read_bytes())["schema"] for path in newest.glob("*.json")} == {results.SCHEMA}
    assert json.loads((newest / "run.journal").read_bytes().splitlines()[0])["schema"] == journal.SCHEMA


@pytest.mark.parametrize("path", RESULTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_result_opens_whole(path, tmp_path):
    assert is_within(json.loads(path.read_bytes()), json.loads(msgspec.json.encode(read_result(path))))
    called = call("report", path, "--html", tmp_path / "page.html", "--junit", tmp_path / "junit.xml")
    assert called.code == 0, called.err


def test_the_journal_resumes_with_all_its_runs(samples):
    path = samples / "run.journal"
    before = path.read_bytes()
    assert call("run", samples / "scenario.toml", "--journal", path).code == 0
    assert path.read_bytes() == before
