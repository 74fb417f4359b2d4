import json
import re
import tomllib

import jsonschema
import pytest
from support import MODELS, SHARED, needs_shared
from terminal import SMALL, call, saved

from chaos._checks import CHECKS
from chaos._engine import KINDS, kind_named
from chaos._engine.plan import EFFECTS
from chaos._scenario.find import bundled
from chaos._scenario.policies import POLICIES


def test_list_names_every_bundled_scenario():
    assert call("list", "--names").out.split() == list(bundled(everything=True))
    listed = call("list").words
    assert "mid-queue-build-failure Two build failures in a row strand a backlog of tests (runner)" in listed


@pytest.mark.parametrize("name", KINDS)
def test_describe_shows_all_that_a_kind_declares(name):
    kind, shown = kind_named(name), call("describe", name).out
    for word in [*(one.name for one in (*kind.settings, *kind.sites)), *kind.metrics, "time_limit", "lost"]:
        assert re.search(rf"^  {re.escape(word)}  ", shown, re.MULTILINE), word


@pytest.mark.parametrize(
    ("topic", "names"),
    [("faults", EFFECTS), ("policies", POLICIES), ("checks", CHECKS), ("distributions", ["weibull"])],
)
def test_describe_topics(topic, names):
    shown = call("describe", topic).out
    assert all(re.search(rf"^ *{name}\b", shown, re.MULTILINE) for name in names)


def test_describe_a_scenario(tmp_path):
    shown = call("describe", saved(tmp_path), "--set", "system.processors=5").words
    assert 'variant retried system kind = "batch", processors = 5' in shown
    assert "at job retry" in shown


@pytest.mark.parametrize("command", ["describe", "new"])
def test_a_misspelt_kind(command):
    called = call(command, "schedular")
    assert called.code == 2
    assert "did you mean 'scheduler'" in called.err


@pytest.mark.parametrize("name", KINDS)
def test_a_starter_passes_as_printed(name, tmp_path, schema):
    text = call("new", name).out
    if named := re.search(r"new \w+ --code > (\S+\.\w+)", text):
        saved(tmp_path, call("new", name, "--code").out, named[1])
    called = call("run", saved(tmp_path, text), "--jobs", 1)
    assert called.code == 0, called.out + called.err
    assert "breaks, as expected" in called.out
    schema.validate(tomllib.loads(text))


@pytest.mark.parametrize("name", MODELS)
def test_a_starters_comments_are_the_defaults(name, tmp_path):
    text = call("new", name).out
    spelt_out = re.sub(r"^# (?!file )(\w+ = (?!\.\.\.))", r"\1", text, flags=re.MULTILINE)
    assert spelt_out != text
    digests = [
        json.loads(call("run", saved(tmp_path, one), "--seeds", 1, "--json", "-").out)["scenarios"][0][
            "variants"
        ][1]["runs"][0]["digest"]
        for one in (text, spelt_out)
    ]
    assert digests[0] == digests[1]


def test_validate_tells_the_mistakes_of_every_file(tmp_path):
    assert "small.toml: ok: 2 variants, 2 runs" in call("validate", saved(tmp_path)).out
    saved(tmp_path, SMALL.replace("processors", "procesors"), "a.toml")
    saved(tmp_path, SMALL.replace('"retry"', '"rerty"'), "b.toml")
    called = call("validate", tmp_path)
    assert called.code == 2
    assert re.search(r"a\.toml:3: system\.procesors.*\n.*b\.toml:10: variants\.retried\.policies", called.err)


@pytest.fixture(scope="module")
def schema():
    emitted = json.loads(call("schema").out)
    jsonschema.Draft7Validator.check_schema(emitted)
    return jsonschema.Draft7Validator(emitted)


def test_every_bundled_scenario_fits_the_schema(schema):
    for name, path in bundled(everything=True).items():
        assert not list(schema.iter_errors(tomllib.loads(path.read_text("utf-8")))), name


@needs_shared
def test_the_examples_fit_the_schema(schema):
    for path in (SHARED / "examples").rglob("*.toml"):
        assert not list(schema.iter_errors(tomllib.loads(path.read_text("utf-8")))), path.name


@pytest.mark.parametrize(
    ("line", "is_good"),
    [
        ("system.max_jobs = 2", True),
        ("system.workers = 2", False),
        ('system.kind = "scheduler"\nsystem.workers = 2', True),
        ("system.max_jobs = 0", False),
        ('policies.build.direct = [{ kind = "isolate" }]', True),
        ('policies."build.direct" = { kind = "isolate" }', True),
        ('policies.build.indirect = [{ kind = "isolate" }]', False),
        ('policies.job = [{ kind = "retry", tries = 2 }]', False),
        ('faults.x = { site = "poll", effect = "hang" }', True),
        ('faults.x = { site = "task", effect = "hang" }', False),
        ('faults.x = { site = "poll", effect = "explode" }', False),
        ('workload.duration = { dist = "exponential", mean = "1s" }', True),
        ('workload.duration = { dist = "exponential", sigma = 1 }', False),
        ('checks.bounds.makespan_s.max = "1h"', True),
        ("checks.bounds.makespan.max = 1", False),
        ("checks.complete = false", False),
        ("seed = 3", False),
    ],
)
def test_the_schema_agrees_with_validate(schema, tmp_path, line, is_good):
    text = f'schema = 1\nsystem.kind = "runner"\n[variants.one]\n{line}\n'
    assert schema.is_valid(tomllib.loads(text)) == is_good
    assert (call("validate", saved(tmp_path, text)).code == 0) == is_good
