"""Whatever the file holds, it loads or is refused; and whatever loads ends in a verdict."""

import copy
import datetime
import itertools
import tomllib
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from support import MODELS, ROOT

from chaos import InputError
from chaos._campaign.one_run import run_once, variant_of
from chaos._engine import kind_named
from chaos._engine.plan import Watch
from chaos._scenario import faults
from chaos._scenario.document import parse_override, read_document
from chaos._scenario.load import from_document
from chaos._scenario.policies import POLICIES
from chaos._settings import Reading

TEXTS = [path.read_text("utf-8") for path in sorted((ROOT / "scenarios").rglob("*.toml"))]
TEXTS = [text for text in TEXTS if tomllib.loads(text)["system"]["kind"] in MODELS]
DOCUMENTS = [tomllib.loads(text) for text in TEXTS]
PATH = Path("fuzz.toml")


def places(value, key=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for name, member in members:
        yield (*key, name), member
        yield from places(member, (*key, name))


PLACES = [place for document in DOCUMENTS for place in places(document)]
NAMES = st.sampled_from(
    sorted({key[-1] for key, _ in PLACES if isinstance(key[-1], str)} | {"", "a:b", "x.py:Y", "Kind", "file"})
)
ODD = [0, -1, 2**63 - 1, 2**64, 1e308, "", "\0", "\N{SUPERSCRIPT TWO}", "9" * 5000, "~nobody/x", ".", "a:b"]
VALUES = st.recursive(
    st.sampled_from([*ODD, True, False, datetime.date(2024, 1, 1)])
    | st.sampled_from([value for _, value in PLACES])
    | st.floats()
    | st.text(max_size=5)
    | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=4,
).map(copy.deepcopy)


def assert_loads_or_is_refused(load):
    try:
        scenario = load()
    except InputError as error:
        assert error.problems and all("fuzz.toml: " in one or "--set" in one for one in error.problems)
    else:
        for variant in scenario.variants:  # workers and saved results get the table, and load that
            stored = msgspec.json.decode(msgspec.json.encode(variant.table))
            assert variant_of(stored).plan.settings == variant.plan.settings


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(DOCUMENTS).map(copy.deepcopy), st.data())
def test_a_mutated_document(document, data):
    for _ in range(data.draw(st.integers(1, 3))):
        *path, last = data.draw(st.sampled_from([key for key, _ in places(document)]))
        holder = document
        for name in path:
            holder = holder[name]
        change = data.draw(st.sampled_from(["replace", "remove", "add", "rename"]))
        if change == "remove":
            del holder[last]
        elif change == "replace" or isinstance(holder, list):
            holder[last] = data.draw(VALUES)
        else:
            holder[data.draw(NAMES)] = data.draw(VALUES) if change == "add" else holder.pop(last)
    assert_loads_or_is_refused(lambda: from_document(document, PATH))


@settings(max_examples=3 * settings().max_examples)
@given(st.sampled_from(DOCUMENTS), st.data())
def test_any_set(document, data):
    key = data.draw(st.sampled_from([key for key, _ in places(document)]))
    text = ".".join(map(str, [*key, *data.draw(st.lists(NAMES | st.integers(0, 2), max_size=2))]))
    typed = data.draw(st.text("[]{}=,.\"' 01ea\n", max_size=8))
    value = data.draw(VALUES | st.just(parse_override(f"key={typed}")[1]))
    assert_loads_or_is_refused(lambda: from_document(document, PATH, overrides=[(text, value)]))


@given(st.sampled_from(TEXTS), st.data())
def test_mutated_bytes(tmp_path, text, data):
    content, path = bytearray(text.encode(data.draw(st.sampled_from(["utf-8", "utf-16"])))), tmp_path / PATH
    for _ in range(data.draw(st.integers(1, 3))):
        start = data.draw(st.integers(0, len(content)))
        content[start : start + data.draw(st.sampled_from([0, 1, 9, 9999]))] = data.draw(
            st.binary(max_size=3)
        )
    path.write_bytes(content)
    assert_loads_or_is_refused(lambda: from_document(read_document(path, "fuzz.toml"), path))


SPANS = [0, "1ns", "1ms", 1, "1m", "1d", "36500d"]
CANDIDATES = [
    *SPANS,
    *(True, False, 1e-9, 0.5, 0.999, 2, 3, 17, 1000, "1000PB", "", "nan", "error", "never", "all", "endless"),
    *([0], [1, 2], [2**40], [1e-100, 1e100], [0, "1ns"], [0, "36500d"], ["1s", "5m"]),
    *({"dist": "exponential", "mean": mean} for mean in (0, "1ns", 3, "36500d")),
    *({"dist": "uniform", "min": least, "max": most} for least, most in ((0, "1ns"), (1, 5), (0, "36500d"))),
    {"dist": "lognormal", "median": 1, "sigma": 10},
    {"dist": "weibull", "mean": 2, "shape": 0.05},
    {"dist": "pareto", "min": 1, "shape": 0.05},
    "EIO",
    *({"count": count, "per": per} for count, per in ((1, "1ns"), (2, "1m"), (10**7, "36500d"))),
    {"small": {"nodes": 1}, "large": {"nodes": 17}},
    *({"shape": shape} for shape in ("chain", "fan-in", "fan-out")),
    *({"shape": "layers", "width": width, "parents": 10**8} for width in (1, 3, 10**8)),
]


def accepted(setting):
    """Every candidate that the setting takes, so that a new setting is fuzzed as soon as it is declared."""

    def fits(value):
        reading = Reading()
        reading.value(setting.form, value, ())
        return not reading.problems

    return st.sampled_from([*setting.form.schema.get("enum", ()), *filter(fits, CANDIDATES)])


def tables(declared, most, **fixed):
    """The required settings, and up to `most` of the others."""
    values = {setting.name: accepted(setting) for setting in declared if setting.name not in fixed} | fixed
    always = [setting.name for setting in declared if setting.required] + list(fixed)
    return st.lists(st.sampled_from(list(values)), max_size=most).flatmap(
        lambda names: st.fixed_dictionaries({name: values[name] for name in always + names})
    )


def scenarios(kind):
    def fault_at(site):
        absent = {"items": not site.has_item, "resources": not site.has_resource}
        absent |= {"paths": not site.has_path, "error": not site.has_path, "jobs": not site.lists_jobs}
        absent |= {key: key not in site.own_keys for key in faults.OWN_KEYS}
        declared = [setting for setting in faults.SETTINGS if not absent.get(setting.name)]
        by = accepted(next(setting for setting in declared if setting.name == "by"))
        drawn = tables(declared, 4, site=st.just(site.name), effect=st.sampled_from(site.effects), by=by)
        return drawn.map(
            lambda table: {
                key: table[key] for key in table if key not in faults.unused_keys(table["effect"], table)
            }
        )

    def policies_at(site):
        suitable = {name: policy for name, policy in POLICIES.items() if policy.suits(site)}
        one = st.one_of(tables(policy.settings, 3, kind=st.just(name)) for name, policy in suitable.items())
        backstop = [] if site.is_resource else [{"kind": "retry"}, {"kind": "isolate"}]
        return st.builds(list.__add__, st.lists(one, max_size=3), st.sampled_from([[], backstop]))

    sections = {
        "schema": st.just(1),
        "system": tables(kind.settings, 5, kind=st.just(kind.name)),
        "workload": tables(kind.workload_settings, 4, items=st.sampled_from([1, 2, 7, 40])),
        "faults": st.dictionaries(st.sampled_from("abc"), st.one_of(map(fault_at, kind.sites))),
        "policies": st.fixed_dictionaries({}, optional={site.name: policies_at(site) for site in kind.sites}),
        "checks": st.sampled_from([{}, {"blast-radius": True, "recovers": {"within": "1m"}}]),
    }
    return st.fixed_dictionaries(sections)


SCENARIOS = {name: scenarios(kind_named(name)) for name in MODELS}
LONG_RUNS = {name: [] for name in MODELS}
LOOKS = 100  # at the progress of a run; several times those in a plain spin


class Abandoned(BaseException):
    pass


@pytest.mark.parametrize("kind", MODELS)
@given(data=st.data(), seed=st.sampled_from([0, 1, 2**63 - 1]))
def test_extreme_settings_end_in_a_verdict(kind, data, seed):
    try:
        variant = variant_of(data.draw(SCENARIOS[kind]))
    except InputError:
        reject()
    # The kernel lets a run wait for 100 million events before it calls it a spin, which takes seconds.
    # So only the first few such runs of the long profile are seen to their end.
    is_patient = settings().max_examples > 1000 and len(LONG_RUNS[kind]) < 3
    looks = itertools.count(1)

    def look(*_):
        if next(looks) == LOOKS:
            if not is_patient:
                raise Abandoned
            LONG_RUNS[kind].append(seed)

    try:
        run = run_once(variant, seed, Watch(progress=look))
    except Abandoned:
        return
    assert run.error is None
    metrics = run.metrics
    assert sum(metrics[name] for name in ("succeeded", "failed", "skipped", "lost")) == metrics["items"]
    assert metrics["makespan_s"] <= 36_500 * 86_400
    assert [name for name, value in metrics.items() if value is not None and value < 0] == []
    assert (metrics.get("utilisation") or 0) <= 1 + 1e-9
