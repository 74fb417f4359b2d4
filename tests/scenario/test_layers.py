"""The file, then the variant, then `--set`; and where each one's paths start."""

import json
import sys

import pytest
from terminal import call

import chaos
from chaos._campaign.one_run import variant_of

BASE = """
schema = 1
seeds = 3
system = { kind = "runner", max_jobs = 2, processors = 4 }
workload = { items = 5, duration = { dist = "uniform", min = 1, max = 2 } }
faults.bad = { site = "build", effect = "fail", items = [1, 2] }
policies.job = [{ kind = "retry", attempts = 4 }, { kind = "isolate" }]
checks.bounds.failed = { min = 1, max = 2 }
"""
RUNNER = 'schema = 1\nsystem.kind = "runner"\n'
RETRY, ISOLATE = '[{ kind = "retry" }]', '[{ kind = "isolate" }]'
SPELLINGS = ["build.direct", '"build.direct"', '"build"."direct"', "Build.Direct"]
MINE = "import chaos\nclass Mine(chaos.Policy):\n    def on_start(self, attempt): pass\n"
MINE += (
    "class Fine(chaos.Check):\n    def __init__(self, n=0): pass\n    def judge(self, run, baseline): pass\n"
)


def test_a_file_without_variants_has_one_named_default(load):
    (only,) = load(BASE).variants
    assert (only.name, list(only.seeds)) == ("default", [0, 1, 2])


def test_tables_merge_and_arrays_and_values_replace(load):
    changed, same = load(
        BASE
        + f"""
        [variants.changed]
        seeds = [7, 9]
        system.max_jobs = 3
        workload.duration.max = 5
        faults.bad.items = [3]
        policies.job = {ISOLATE}
        checks.bounds.failed.max = 9
        [variants.same]
        """
    ).variants
    assert changed.table == {
        "schema": 1,
        "seeds": [7, 9],
        "system": {"kind": "runner", "max_jobs": 3, "processors": 4},
        "workload": {"items": 5, "duration": {"dist": "uniform", "min": 1, "max": 5}},
        "faults": {"bad": {"site": "build", "effect": "fail", "items": [3]}},
        "policies": {"job": [{"kind": "isolate"}]},
        "checks": {"bounds": {"failed": {"min": 1, "max": 9}}},
    }
    assert same.table == load(BASE).variants[0].table


def test_a_variant_can_take_things_away(load):
    off = "faults.bad = false\npolicies.job = []\nchecks.bounds = false\nchecks.truthful = false"
    (only,) = load(f"{BASE}[variants.bare]\n{off}").variants
    assert (only.plan.faults, only.plan.policies) == ((), ())
    assert list(only.checks) == ["completes", "nothing-lost", "no-duplicates", "no-leaks", "attributed"]


def test_another_distribution_does_not_inherit_keys(load):
    duration = 'variants.a.workload.duration = { dist = "exponential", mean = 3 }'
    assert load(BASE + duration).variants[0].table["workload"]["duration"] == {
        "dist": "exponential",
        "mean": 3,
    }


@pytest.mark.parametrize("below", SPELLINGS)
@pytest.mark.parametrize("above", SPELLINGS)
def test_a_dotted_site_is_one_key_however_it_is_spelt(load, above, below):
    text = f"{RUNNER}policies.{above} = {RETRY}\n"
    for scenario in (
        load(f"{text}variants.a.policies.{below} = {ISOLATE}"),
        load(text, {f"policies.{below}": [{"kind": "isolate"}]}),
    ):
        assert scenario.variants[0].plan.policy_kinds_at("build.direct") == ["isolate"]


@pytest.mark.parametrize("other", ["build.direct", '"Build.Direct"'])
def test_two_lists_for_one_site_are_refused(refused, other):
    (problem,) = refused(f'{RUNNER}[policies]\n"build.direct" = {RETRY}\n{other} = {ISOLATE}')
    assert problem.startswith("policies.") and "twice" in problem


@pytest.mark.parametrize("order", [1, -1])
def test_a_prefix_covers_all_below_it_and_the_more_specific_policy_wins(load, order):
    lines = [f"build = {RETRY}", f'"build.recovery" = {ISOLATE}'][::order]
    plan = load(RUNNER + "[policies]\n" + "\n".join(lines)).variants[0].plan
    assert [plan.policy_kinds_at(f"build.{site}") for site in ("direct", "recovery")] == [
        ["retry"],
        ["isolate"],
    ]
    assert load(BASE).variants[0].plan.faults[0].sites == ("build.direct", "build.recovery")


def test_a_prefix_and_a_site_below_it_without_quotes_are_told_to_use_them(refused):
    (problem,) = refused(f"{RUNNER}[policies]\nbuild = {RETRY}\nbuild.recovery = {ISOLATE}\n")
    assert '"build.recovery"' in problem


def resolved(tmp_path, *settings, text=BASE + "variants.a.system.max_jobs = 3\nvariants.b.policies.job = []"):
    (tmp_path / "s.toml").write_text(text)
    called = call("run", tmp_path / "s.toml", "--seeds", 1, "--json", "-", *(f"--set={s}" for s in settings))
    assert called.out, called.err
    return [variant["scenario"] for variant in json.loads(called.out)["scenarios"][0]["variants"]]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("system.max_jobs=7", 7),
        ("system.max_jobs = 1_0", 10),
        ("system.serial=true", True),
        ("system.scheduling=easy", "easy"),
        ('system.scheduling="easy"', "easy"),
        ("system.poll_every=1m30s", "1m30s"),
        ('system.build={ dist = "exponential", mean = 2 }', {"dist": "exponential", "mean": 2}),
    ],
)
def test_set_takes_a_toml_value_or_a_bare_string_and_comes_last(tmp_path, text, value):
    name = text.partition("=")[0].strip().removeprefix("system.")
    assert [table["system"][name] for table in resolved(tmp_path, text)] == [value, value]


@pytest.mark.parametrize("message", ["", "a=b", "2024-01-01", "exit 1 # really", "1\nmore = 2"])
def test_set_keeps_text_whole(tmp_path, message):
    assert resolved(tmp_path, f"faults.bad.message={message}")[0]["faults"]["bad"]["message"] == message


def test_the_last_set_wins_and_one_can_name_a_variant(tmp_path):
    tables = resolved(tmp_path, "system.max_jobs=5", "system.max_jobs=6", "Variants.b.system.max_jobs=7")
    assert [table["system"]["max_jobs"] for table in tables] == [6, 7]


@pytest.mark.parametrize("key", ["job.0", "job[0]", "job.retry", "JOB.Retry"])
def test_set_reaches_a_policy_in_the_variants_that_have_it(tmp_path, key):
    assert [table["policies"]["job"] for table in resolved(tmp_path, f"policies.{key}.attempts=9")] == [
        [{"kind": "retry", "attempts": 9}, {"kind": "isolate"}],
        [],
    ]


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("system.max_job", 1, "--set system.max_job: unknown key 'max_job'; did you mean 'max_jobs'?"),
        ("system.max_jobs", "many", "--set system.max_jobs: expected a whole number"),
        ("system..max_jobs", 1, "is not a dotted key"),
        ("policies.job.hedge.after", 1, "no variant has that"),
        ("variants.nobody.seeds", 1, "no variant has that"),
        ("variants.default", {"seeds": 1}, "variants.NAME.KEY"),
        ("variants", 1, "variants.NAME.KEY"),
        ("schema", 2, "reads format 1"),
    ],
)
def test_a_set_that_cannot_take_effect_is_refused(refused, key, value, words):
    (problem,) = refused(BASE, {key: value})
    assert words in problem


def test_paths_start_at_the_file_or_for_set_at_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "jobs.csv").write_text("id,duration\n1,5\n")
    (tmp_path / "jobs.csv").write_text("id,duration\n1,5\n2,5\n")
    (tmp_path / "inner" / "s.toml").write_text(BASE + 'variants.a.workload.file = "jobs.csv"')
    monkeypatch.chdir(tmp_path)

    def items(overrides):
        return len(chaos.load("inner/s.toml", overrides).variants[0].plan.workload)

    assert items({}) == items({"workload.format": "csv"}) == items({"workload": {"format": "csv"}}) == 1
    assert items({"workload.file": "jobs.csv"}) == items({"workload": {"file": "jobs.csv"}}) == 2


def test_a_table_given_to_set_can_name_a_file_in_place_of_a_generated_workload(load, tmp_path):
    (tmp_path / "jobs.csv").write_text("id,duration\n1,5\n")
    (only,) = load(BASE, {"workload": {"file": str(tmp_path / "jobs.csv")}}).variants
    assert len(only.plan.workload) == 1


@pytest.mark.parametrize(
    "text",
    [
        RUNNER + 'workload.file = "jobs.csv"',
        RUNNER + 'policies.job = { kind = "mine.py:Mine" }\nchecks."mine.py:Fine" = true',
        'schema = 1\nsystem = { kind = "program", run = "main.py", commands = ["main.py:tool"] }',
        'schema = 1\nsystem = { kind = "program", run = "main.py", commands = "main.py:tool" }',
    ],
)
def test_a_loaded_variant_finds_its_files_from_any_folder(load, tmp_path, text):
    (tmp_path / "jobs.csv").write_text("id,duration\n1,5\n")
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "main.py").write_text("def tool(call): return ''\n")
    (only,) = load(text).variants
    assert {path.parent for path in variant_of(only.table).files.values()} == {tmp_path}


def test_an_interpreter_keeps_its_flags_when_its_path_is_made_absolute(load, tmp_path):
    (tmp_path / "main.py").touch()
    (tmp_path / "python").symlink_to(sys.executable)
    (only,) = load(
        'schema = 1\nsystem = { kind = "program", run = "main.py", python = "./python -O" }'
    ).variants
    assert variant_of(only.table).plan.settings["python"] == (str(tmp_path / "python"), "-O")


def test_setting_an_argument_of_a_check_does_not_move_its_file(load, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (only,) = load(RUNNER + 'checks."mine.py:Fine" = true', {'checks."mine.py:Fine".n': 1}).variants
    assert list(only.files.values()) == [tmp_path / "mine.py"]


def test_the_keys_that_users_code_is_given_keep_their_case(load, tmp_path):
    (tmp_path / "main.py").touch()
    system = '{ kind = "program", run = "main.py", Env = { Ab = "c" }, settings = { N = { M = 1 } } }'
    settings = load(f"schema = 1\nsystem = {system}").variants[0].plan.settings
    assert (settings["env"], settings["settings"]) == ({"Ab": "c"}, {"N": {"M": 1}})


def test_a_folder_stands_for_its_only_scenario(tmp_path):
    (tmp_path / "first.toml").write_text('schema = 1\nsystem.kind = "batch"')
    assert chaos.load(tmp_path).name == "first"
    (tmp_path / "second.toml").touch()
    with pytest.raises(chaos.InputError, match="holds 2 scenario files; name one"):
        chaos.load(tmp_path)
