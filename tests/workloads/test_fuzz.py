"""Any input gives a sound workload or an InputError, and a graph survives being written and read."""

import contextlib
import gzip
import json
import re
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from workloads.samples import SACCT, SAMPLES, check, parents_by_id, read, refusal, workflow

from chaos._errors import InputError
from chaos._workloads import files

ODD = [
    *"\n\r\t \"',;|#-+.:[]{}_\0\N{SNOWMAN}\N{SUPERSCRIPT TWO}\N{ARABIC-INDIC DIGIT THREE}",
    *("", "0", "-1", "1e400", "1e18", "nan", "inf", "-inf", "1,234", "1.234", "9" * 30, "1.5K", "1h", "1:30"),
    *(
        "0001-01-01T00:00+23:00",
        "9999-12-31 23:59 -9999",
        "31/12/99",
        "Unknown",
        "null",
        "\\ud800",
        "\n--- --\n",
    ),
    *("id", "duration", "JobID", "Start", "AllocTRES", "fetch", "report", "101", "\n$ ", "\n\n"),
]
WORDS = st.sampled_from(ODD) | st.text(max_size=5)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from("abcdx") | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def sound_or_refused(folder, content, **options):
    with contextlib.suppress(InputError):
        check(files.fitting(read(folder, content, **options), 2))


@st.composite
def damaged(draw, text):
    tokens = re.split(r"([\s,|]+)", text)
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(tokens)))
        tokens[start : start + draw(st.sampled_from([0, 1, 1, 1, 2, 9, 999]))] = [draw(WORDS)]
    return "".join(tokens)


@pytest.mark.parametrize("format", SAMPLES)
@seed(1)
@given(data=st.data(), forced=st.sampled_from([None, None, None, *files.FORMATS]))
def test_damaged_files(folder, format, data, forced):
    sound_or_refused(folder, data.draw(damaged(SAMPLES[format])), format=forced)


@pytest.mark.parametrize(("format", "delimiter"), [("csv", ","), ("sacct", "|")])
@seed(2)
@given(data=st.data())
def test_damaged_files_without_a_header(folder, format, delimiter, data):
    header, body = SAMPLES[format].split("\n", 1)
    columns = data.draw(st.just(header) | damaged(header)).split(delimiter)
    sound_or_refused(folder, data.draw(damaged(body)), columns=columns)


@seed(3)
@given(
    start=st.sampled_from(
        [b"", b"\xff\xfe", b"\x1f\x8b\x08", gzip.compress(SACCT.encode())[:40], b"duration\n"]
    ),
    rest=st.binary() | st.lists(WORDS).map(lambda words: "".join(words).encode()),
    format=st.sampled_from([None, *files.FORMATS]),
)
def test_any_bytes(folder, start, rest, format):
    sound_or_refused(folder, start + rest, format=format)


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@seed(4)
@given(version=st.sampled_from(["1.2", "1.4", "1.5"]), value=JSON, data=st.data())
def test_any_value_anywhere_in_a_workflow(folder, version, value, data):
    document = workflow(version)
    places = list(slots(document))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = value
    sound_or_refused(folder, json.dumps(document))


@seed(5)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.sets(st.integers(0, 20), max_size=2)), min_size=1, max_size=12)
)
def test_cycles_are_those_that_graphlib_finds(folder, rows):
    graph = {
        item: {parent for parent in parents if parent < len(rows)} for item, (_, parents) in enumerate(rows)
    }
    text = "id,submit,duration,parents\n" + "".join(
        f"{item},{submit},1,{' '.join(map(str, graph[item]))}\n" for item, (submit, _) in enumerate(rows)
    )
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        cycle = [
            int(name) for name in refusal(folder, text).split("dependency cycle: ")[1].split(" needs ")[:8]
        ]
        assert all(parent in graph[child] for child, parent in pairwise(cycle))
    else:
        assert {item: set(parents) for item, parents in parents_by_id(read(folder, text)).items()} == graph
