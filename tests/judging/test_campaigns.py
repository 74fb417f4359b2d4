"""What `run` and `explore` make of a run that has no verdict."""

import json

import pytest
from support import cli
from workflows import needs_supervisor

import chaos

pytestmark = needs_supervisor


def scenario(folder, line, more=""):
    (folder / "s.toml").write_text(
        f"schema = 1\n{more}\n[system]\nkind = 'workflow'\nrun = '{line}'\noutputs = ['out']"
    )
    return folder / "s.toml"


@pytest.mark.parametrize("expect", ["", "expect = ['truthful']"])
def test_a_baseline_that_fails_makes_the_variant_inconclusive_in_every_report(tmp_path, expect):
    more = f"{expect}\nfaults.f = {{ site = 'command.sinfo', effect = 'fail' }}"
    file = scenario(tmp_path, "touch out; echo oops >&2; ! sinfo", more)
    done = cli("run", file, "--json", tmp_path / "r.json", "--html", tmp_path / "r.html")
    assert done.returncode == 3 and "must succeed" in done.stdout and "| oops" in done.stdout
    (variant,) = json.loads((tmp_path / "r.json").read_text())["scenarios"][0]["variants"]
    assert "exited with 1" in variant["runs"][0]["inconclusive"]
    assert "must succeed" in (tmp_path / "r.html").read_text()
    assert "is inconclusive" in cli("explain", file).stdout


@pytest.mark.parametrize(("write", "verdict"), [("date | gzip", "pass"), ("echo 0.$RANDOM", "inconclusive")])
def test_a_search_passes_only_if_its_runs_could_be_judged(tmp_path, write, verdict):
    file = scenario(tmp_path, f"until squeue; do sleep 9; done; ({write}) > out")
    found = chaos.explore(file, sites="controller", runs=2, jobs=1)
    assert (found.verdict, found.findings) == (verdict, [])
    assert any("could not be judged" in note for note in found.notes) == (verdict == "inconclusive")
