"""One scenario whose every name and message is awkward, taken through run, sweep and explore."""

import pytest
import tomli_w
from terminal import call, saved

AWKWARD = "=1+1 </script><img src=x onerror=console.error(1)> "
AWKWARD += "\"q\" 'r' &amp; `a` | *b* [c](d) %{x} \x1b[31m\x07\nend"


@pytest.fixture(scope="session")
def awkward():
    return AWKWARD


@pytest.fixture(scope="session")
def outputs(tmp_path_factory):
    """The folder that holds NAME.html, .xml, .md, .json and .txt for each of the three commands."""
    folder = tmp_path_factory.mktemp("outputs")
    item = AWKWARD.partition(" %")[0]
    saved(folder, 'id,duration\nplain,5\n"{}",7\nlast,9\n'.format(item.replace('"', '""')), "jobs.csv")
    document = {
        "schema": 1,
        "title": AWKWARD,
        "source": "javascript:console.error(2)",
        "seeds": 2,
        "system": {"kind": "batch", "processors": 2},
        "workload": {"file": "jobs.csv"},
        "faults": {AWKWARD: {"site": "job", "effect": "fail", "message": AWKWARD, "nth": [2]}},
        "variants": {AWKWARD: {"title": AWKWARD}, "mended": {"policies": {"job": [{"kind": "retry"}]}}},
    }
    path = saved(folder, tomli_w.dumps(document), "<b>&.toml")
    commands = {
        "run": ["--items", folder / "items.csv"],
        "sweep": ["--breaking-point", "system.processors=1..3"],
        "explore": ["--runs", 12, "--variant", "mended", "--out", folder / "found", "--sites", "job"],
    }
    for name, options in commands.items():
        stem = folder / name
        called = call(name, path, *options, "--jobs", 1, "--json", f"{stem}.json", "--html", f"{stem}.html")
        assert called.code == 1, called.err
        saved(folder, called.out, f"{name}.txt")
        assert call("report", f"{stem}.json", "--junit", f"{stem}.xml", "--markdown", f"{stem}.md").code == 0
    told = [call("explain", path), call("explain", path, "--item", item), call("describe", path)]
    assert [one.code for one in told] == [0, 0, 0]
    saved(folder, "".join(one.out for one in told), "explain.txt")
    return folder
