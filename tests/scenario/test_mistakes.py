"""A mistake is told with its file, its key, what is allowed and the nearest match."""

import pytest
from support import MODELS, variant
from terminal import call

from chaos import InputError
from chaos._engine import kind_named
from chaos._engine.plan import EFFECTS

BATCH = 'schema = 1\nsystem.kind = "batch"\n'
FAULT = 'faults.f = {{ site = "job", effect = "fail", {} }}'.format

# A line, the key that is blamed, the nearest match, and another name that is allowed there.
MISSPELT = [
    ("sedes = 2", "sedes", "seeds", "workload"),
    ("system.procesors = 2", "system.procesors", "processors", "scheduling"),
    ('system.scheduling = "eazy"', "system.scheduling", "easy", "fcfs"),
    ('workload.duration = { dist = "exponental" }', "workload.duration.dist", "exponential", "pareto"),
    ('workload.graph = { shape = "layers", witdh = 2 }', "workload.graph.witdh", "width", "parents"),
    ('faults.a = { site = "jobs", effect = "fail" }', "faults.a.site", "job", "node"),
    ('faults.b = { site = "job", effect = "hung" }', "faults.b.effect", "hang", "truncate"),
    ('policies.nodes = [{ kind = "restart" }]', "policies.nodes", "node", "job"),
    ('policies.job = [{ kind = "isolate" }, { kind = "retyr" }]', "policies.job[1].kind", "retry", "hedge"),
    ("checks.truthfull = false", "checks.truthfull", "truthful", "recovers"),
    ("checks.bounds.makespan = { max = 1 }", "checks.bounds.makespan", "makespan_s", "mean_wait_s"),
    ('expect = ["complete"]', "expect", "completes", "no-leaks"),
    ('show = ["atempts"]', "show", "attempts", "failed"),
]


@pytest.mark.parametrize(("line", "key", "nearest", "other"), MISSPELT)
def test_an_unknown_name(refused, line, key, nearest, other):
    (problem,) = refused(BATCH + line)
    assert problem.startswith(f"{key}: unknown ")
    assert f"did you mean '{nearest}'?" in problem
    listed = problem.rpartition(": ")[2].split(", ")
    assert other in listed if "allowed: " in problem else listed[0] == nearest and len(listed) == 4


def test_all_of_them_are_reported_together(refused):
    problems = refused(BATCH + "\n".join(line for line, *_ in MISSPELT))
    assert sorted(problem.partition(":")[0] for problem in problems) == sorted(row[1] for row in MISSPELT)


def test_bad_input_runs_nothing_and_names_every_file(tmp_path):
    for name, line in (("a", ""), ("b", "seeds = 0"), ("c", "sedes = 1")):
        (tmp_path / f"{name}.toml").write_text(BATCH + line)
    called = call("run", tmp_path)
    assert (called.code, called.out) == (2, "")
    assert "b.toml:3: seeds: " in called.err and "c.toml:3: sedes: " in called.err


def test_a_mistake_is_told_once_at_the_place_where_it_was_made(refused):
    variants = "variants.a = {}\nvariants.b.system.node_size = 0"
    assert refused(BATCH + "seeds = 0\n" + variants) == [
        "seeds: must be at least 1, not 0",
        "variants.b.system.node_size: must be at least 1, not 0",
    ]


def test_a_mistake_in_only_some_variants_names_them(refused):
    (problem,) = refused(BATCH + "workload.size = 4\nvariants.a = {}\nvariants.b.system.processors = 2")
    assert problem == "workload.size: 4 is more than the 2 processors (in b)"


def test_an_unknown_kind_hides_no_other_mistake(refused):
    problems = refused('schema = 1\nsystem.kind = "bach"\n' + FAULT("rate = 2"))
    assert [problem.partition(":")[0] for problem in problems] == ["system.kind", "faults.f.rate"]


@pytest.mark.parametrize(
    ("line", "key", "words"),
    [
        ("seeds = true", "seeds", "expected a whole number"),
        ("seeds = []", "seeds", "at least 1"),
        ("workload.items = 2.5", "workload.items", "expected a whole number"),
        ("workload.items = nan", "workload.items", "expected a whole number"),
        ("workload.duration = -1", "workload.duration", "not negative"),
        ("workload.duration = 01:30:00", "workload.duration", "01:30:00 is not a duration"),
        ("workload.duration = true", "workload.duration", "true is not a duration"),
        ("workload = 3", "workload", "expected a table"),
        ('workload.file = "absent.csv"', "workload.file", "there is no file"),
        ('workload.format = "swf"', "workload.format", "goes with `file`"),
        ("faults.f = true", "faults.f", "expected a table"),
        ('[[faults]]\nsite = "job"', "faults", "expected a table, not an array"),
        ('faults.f = { effect = "fail" }', "faults.f.site", "is required"),
        ('faults.f = { site = "job", effect = "delay" }', "faults.f.by", "is required"),
        ('faults.f = { site = "job", effect = "hang", silent = true }', "faults.f.silent", "means nothing"),
        (FAULT("nth = [0]"), "faults.f.nth[0]", "at least 1"),
        (FAULT("every = 0"), "faults.f.every", "longer than 0"),
        (FAULT('during = ["2m", "1m"]'), "faults.f.during", "must end after it starts"),
        (FAULT("rate = 5"), "faults.f.rate", "must be at most 1"),
        ('policies.job = ["retry"]', "policies.job[0]", '{ kind = "retry" }'),
        ('policies.job = [{ kind = "timeout" }]', "policies.job[0].after", "is required"),
        ('policies.node = [{ kind = "retry" }]', "policies.node[0]", "fails at job"),
        ("policies.jbo = {}", "policies.jbo", "unknown site"),
        ("checks.bounds.failed = { min = 2, max = 1 }", "checks.bounds.failed", "no run can pass"),
        ("checks.bounds = { failed.max = 1, Failed.max = 2 }", "checks.bounds.Failed", "twice"),
        ('expect = ["recovers"]', "expect", "is not on"),
        ("seeds = 1\nSeeds = 2", "Seeds", "twice"),
        (FAULT("rate = 1") + "\nvariants.a.faults.F = false", "variants.a.faults.F", "did you mean 'f'?"),
        ("variants = [1]", "variants", "expected tables"),
        ("variants.a.variants.b = {}", "variants.a", "no variants of its own"),
        ("variants.a.Variants.b = {}", "variants.a", "no variants of its own"),
        ("variants.a.schema = 2", "variants.a.schema", "reads format 1, not 2"),
    ],
)
def test_a_value_that_cannot_be_meant(refused, line, key, words):
    (problem,) = refused(BATCH + line)
    assert problem.startswith(f"{key}: ") and words in problem


@pytest.mark.parametrize("schema", ["2", '"2"', "2.0", "0"])
def test_another_format_is_refused(refused, schema):
    (problem,) = refused(f'schema = {schema}\nsystem.kind = "batch"')
    assert problem.startswith("schema: this release reads format 1, not ")


def test_an_empty_file_says_what_is_required(refused):
    assert [problem.split(": ")[0] for problem in refused("")] == ["schema", "system.kind"]


@pytest.mark.parametrize(
    ("kind", "site", "effect"),
    [
        ("batch", "node", "duplicate"),
        ("batch", "node", "corrupt"),
        ("runner", "cancel", "stale"),
        ("runner", "submit", "crash"),
        ("scheduler", "report", "truncate"),
        ("stream", "open", "duplicate"),
        ("pool", "drain", "corrupt"),
        ("pipeline", "provision", "stale"),
    ],
)
def test_an_effect_that_means_nothing_there(kind, site, effect):
    with pytest.raises(InputError, match=f"faults.f.effect: {effect} means nothing at {site}; allowed: fail"):
        variant(kind, faults={"f": {"site": site, "effect": effect}})


@pytest.mark.parametrize("kind", MODELS)
def test_a_site_takes_exactly_the_effects_that_it_declares(kind):
    def loads(site, effect):
        try:
            by = {"by": 1} if effect == "delay" else {}
            return bool(variant(kind, faults={"f": {"site": site, "effect": effect, **by}}))
        except InputError:
            return False

    for site in kind_named(kind).sites:
        assert {effect for effect in EFFECTS if loads(site.name, effect)} == set(site.effects)


@pytest.mark.parametrize(
    ("selector", "lacks"),
    [({"items": [1]}, "item"), ({"per": "item"}, "item"), ({"resources": [1]}, "resource")],
)
def test_a_selector_that_means_nothing_there(selector, lacks):
    with pytest.raises(InputError, match=f"work at report has no {lacks}"):
        variant("runner", faults={"f": {"site": "report", "effect": "fail", **selector}})


def test_a_victim_that_does_not_exist_is_noted(load):
    (only,) = load(BATCH + "workload.items = 5\n" + FAULT("items = [4, 5, 6]")).variants
    assert only.plan.notes == ("fault f names job 5 (and 1 more), which does not exist",)


# Each mistake is on a line that ends in a comment with its key.
WITH_PLACES = """schema = 1
title = '''two lines, of which one looks like a key:
sedes = 1'''
sedes = 2  # sedes

[System]
kind = "batch"
procesors = 2  # system.procesors

[faults."no effect"]  # faults."no effect".effect
site = "job"

[policies]
job = [
    { kind = "retry", on = ["a]"] },
    { kind = "isolat" },  # policies.job[1].kind
]

[[variants.a.policies.node]]
kind = "restart"
[[variants.a.policies.node]]
kind = "quarantin"  # variants.a.policies.node[1].kind

[variants.b]
system.node_size = 0  # variants.b.system.node_size
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_mistake_gives_its_line(tmp_path, newline):
    (path := tmp_path / "s.toml").write_text(WITH_PLACES, newline=newline)
    lines = enumerate(WITH_PLACES.split("\n"), 1)
    expected = [[f"{path}:{number}", line.partition("# ")[2]] for number, line in lines if "# " in line]
    told = call("validate", path).err.splitlines()
    assert sorted(line.split(": ")[1:3] for line in told) == sorted(expected)
