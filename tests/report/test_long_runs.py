"""What is made of a long run: a condensed trace tells what the whole one does, and files read back."""

import csv
import io
import json
import random

import numpy as np
import pytest
from support import MODELS, scenario, variant

from chaos._campaign.one_run import run_once
from chaos._engine import kind_named
from chaos._engine.outcome import Coded
from chaos._explain import steps, trace
from chaos._report.export import perfetto, tables
from chaos._report.html.figures import unit_for
from chaos._report.html.states import state_counts
from chaos._report.html.timeline import Timeline
from chaos._report.wording import story, transcript


def troubled(kind, **system):
    main = next(site for site in kind_named(kind).sites if site.main)
    duration = {"dist": "exponential", "mean": "1s"}
    return variant(
        kind,
        system=system,
        workload={"items": 1500, "duration": duration},
        faults={"x": {"site": main.name, "effect": "fail", "rate": 0.05}},
        policies={
            main.name: [
                {"kind": "timeout", "after": "4s"},
                {"kind": "retry", "attempts": 2},
                {"kind": "isolate"},
            ]
        },
    )


def told(traced):
    lines = story.run_story(traced, story.culprit(traced), 100)
    return [line for line in lines if "at least" not in line.text and "held" not in line.text]


@pytest.mark.parametrize(
    ("kind", "system"),
    [
        *((kind, {"poll_every": 0.5, "build": 0} if kind == "runner" else {}) for kind in MODELS),
        ("scheduler", {"workers": 700}),
    ],
)
def test_a_condensed_trace_tells_and_shows_the_same(monkeypatch, kind, system):
    made = troubled(kind, **system)
    run = run_once(made, 0)
    monkeypatch.setattr(steps, "_FEW_ROWS", 10**9)
    whole = trace.Trace(made, run, in_full=True)
    expected = told(whole)
    monkeypatch.setattr(steps, "_FEW_ROWS", 0)
    monkeypatch.setattr(trace, "WHOLE_ROWS", 100)
    condensed = trace.Trace(made, run)
    assert len(condensed.rows) < len(whole.rows) / 2
    assert told(condensed) == told(whole) == expected
    charts = [Timeline(one, unit_for(whole.end_ns), 100) for one in (whole, condensed)]
    assert charts[0].attempts == charts[1].attempts
    loads = [np.array(chart.load()["z"]) for chart in charts]
    assert abs(loads[0] - loads[1]).mean() < 0.05 * loads[0].mean()
    assert story.item_story(condensed, 1400, 9) == story.item_story(whole, 1400, 9)


def test_a_long_stream_is_counted_to_its_end_in_a_short_trace():
    made = variant("stream", workload={"items": 300_000})
    traced = trace.Trace(made, run_once(made, 0))
    assert len(traced.rows) < 1.01 * trace.WHOLE_ROWS
    done = state_counts(traced, np.array([0, traced.end_ns // 2, traced.end_ns]))["succeeded"]
    assert done.tolist() == [0, pytest.approx(150_000, rel=0.01), 300_000]


def written(write):
    file = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    write(file)
    file.flush()
    return file.buffer.getvalue().decode()


def test_columns_read_back_as_the_csv_module_would_have_written_them():
    dice = random.Random(1)
    times = [dice.randrange(10 ** dice.randint(1, 18)) / 1e9 for _ in range(5000)] + [np.nan, 0, 1e9]
    texts = ["", 'say "no", twice', "=1+1", "two\nlines", "größe"]
    codes = np.arange(len(times)) % len(texts)
    numbers = np.array([dice.randrange(-(2**63), 2**63) >> dice.randrange(64) for _ in times])
    columns = ["a,b", np.array(times), Coded(texts, codes), np.array(texts)[codes], numbers]
    rows = list(
        csv.reader(io.StringIO(written(lambda file: tables.write_columns(file, columns)), newline=""))
    )
    assert np.array_equal([float(row[1] or "nan") for row in rows], times, equal_nan=True)
    cells = [tables.cell(texts[code]) for code in codes]
    assert [(row[0], row[2], row[3], int(row[4])) for row in rows] == [
        ("a,b", cell, cell, number) for cell, number in zip(cells, numbers, strict=True)
    ]


@pytest.mark.parametrize("kind", MODELS)
def test_perfetto_gets_every_attempt_on_a_lane_that_is_free(kind):
    made = troubled(kind)
    traced = trace.Trace(made, run_once(made, 0), in_full=True)
    events = json.loads(written(lambda file: perfetto.write_trace(file, traced)))["traceEvents"]
    slices = sorted((one["tid"], one["ts"], one["dur"]) for one in events if "attempt" in one.get("args", ()))
    assert len(slices) == len(traced.spans().began)
    free_at = {}
    for lane, start, length in slices:
        assert start >= free_at.get(lane, 0)
        free_at[lane] = start + length
    assert sum(one.get("cat") == "faults" for one in events) == traced.run.hits["x"]


@pytest.mark.skipif(bool(kind_named("workflow").why_unavailable()), reason="needs the supervisor")
def test_a_flood_of_output_keeps_its_start_and_its_end(tmp_path):
    text = 'system = { kind = "workflow", run = "sh -c \'seq 300000; touch t\'", outputs = ["t"] }'
    made = scenario(text, folder=tmp_path).variants[0]
    traced = trace.Trace(made, run_once(made, 0))
    notes = [line.text for line in transcript.lines(traced, None)]
    printed = [int(note[2:]) for note in notes if note.startswith("| ")]
    left_out = sum(int(note[1:].split()[0].replace(",", "")) for note in notes if "are left out" in note)
    assert (printed[0], printed[-1], len(printed) + left_out) == (1, 300_000, 300_000)
    assert len(printed) < 70_000


@pytest.mark.skipif(bool(kind_named("workflow").why_unavailable()), reason="needs the supervisor")
def test_each_line_of_output_has_the_time_at_which_it_was_written(tmp_path):
    line = "echo a; sleep 60; echo b >&2; sleep 60; echo c; sbatch -Q --wrap true; sleep 5; echo d; sleep 7"
    made = scenario(f'system = {{ kind = "workflow", run = "{line}" }}', folder=tmp_path).variants[0]
    traced = trace.Trace(made, run_once(made, 0))
    times = traced.rows["time_ns"].tolist()
    notes = zip(map(traced.text, traced.rows["text"].tolist()), times, strict=True)
    printed = [(text[2:], round(time_ns / 1e9)) for text, time_ns in notes if text.startswith("| ")]
    assert printed == [("a", 0), ("b", 60), ("c", 120), ("d", 125)]
    assert times == sorted(times)
