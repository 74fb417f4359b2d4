"""The verdict in words, units, tables that fit the screen, and the best point of a sweep."""

import json
import re

import pytest
from terminal import SMALL, call, saved

from chaos._campaign.results import Results, RunResult, ScenarioResult, VariantResult
from chaos._campaign.search_results import Point, SweepResults
from chaos._campaign.sweeping.estimates import mean_of
from chaos._engine.metrics import Metric
from chaos._report.html import page
from chaos._report.terminal import run as terminal
from chaos._report.wording import best, summary
from chaos._report.wording.comparison import Comparison, percent

DECLARED = {
    "cost": Metric("", better="lower"),
    "busy": Metric("", share=True, compared=True),
    "useful_hours": Metric("", part_of="hours"),
    "idle_hours": Metric("", part_of="hours"),
}


def made(verdict="pass", violated=((),), expect=(), name="one", **metrics):
    """Each metric has a value for each seed."""
    seeds = range(max(map(len, [violated, *metrics.values()])))
    runs = [
        RunResult(
            seed=seed,
            violated=list(violated[seed % len(violated)]),
            metrics={metric: values[seed] for metric, values in metrics.items()},
        )
        for seed in seeds
    ]
    return VariantResult(
        name=name, verdict=verdict, expect=list(expect), runs=runs, show=["cost"], declared=DECLARED
    )


@pytest.mark.parametrize(
    ("variant", "words"),
    [
        (made(), "holds"),
        (made(failed=[2, 5], skipped=[1, 1]), "holds, with 2 to 5 failed and 1 skipped"),
        (made("pass", [["completes"]], ["completes"]), "breaks, as expected"),
        (made("fail", [["completes"], [], ["truthful"]]), "broke on 2 of 3 seeds"),
        (made("fail", [[]], ["completes"]), "held, but was expected to break"),
        (made("fail", [["truthful"]], ["completes"]), "broke, but not as expected"),
    ],
)
def test_the_verdict_in_words(variant, words):
    assert summary.verdict(variant).words == words


def test_a_share_is_never_rounded_to_all_or_none():
    assert list(map(percent, [0, 0.0005, 0.5, 0.99996, 1, 12])) == [
        "0%",
        "0.05%",
        "50%",
        "99.996%",
        "100%",
        "1,200%",
    ]


def test_variants_are_compared_in_declared_units():
    variants = [
        made(name="a", cost=[1, 3], busy=[0.5, 0.5], useful_hours=[30, 30], idle_hours=[10, 10]),
        made(name="b", cost=[1, 1], busy=[0.25, 0.25], useful_hours=[30, 30], idle_hours=[50, 50]),
    ]
    results = Results(verdict="pass", scenarios=[ScenarioResult(name="s", verdict="pass", variants=variants)])
    words = " ".join(re.sub("\x1b.*?m", "", " ".join(terminal.render(results))).split())
    assert "a holds 2 ±13 50% b holds 1 25%" in words  # Student's t for two seeds is 12.7
    assert "hours useful idle a 75.0% 25.0% b 37.5% 62.5%" in words
    widths = re.findall(r'<span style="width: ([0-9.]+)%; background', page(results, may_run_code=False))
    assert widths == ["37.5", "12.5", "37.5", "62.5"]


def swept(*variants):
    points = [
        Point(
            values={"x": place},
            variant=variant,
            pass_rate=None,
            metrics={
                name: mean_of([run.metrics[name] for run in variant.runs]) for name in variant.runs[0].metrics
            },
        )
        for place, variant in enumerate(variants)
    ]
    result = SweepResults(verdict="pass", name="s", keys=["x"], show=["cost"], points=points)
    return [
        (one.point.values["x"], [rival.values["x"] for rival in one.rivals])
        for one in best.best_points(result, Comparison(variants))
    ]


def test_the_best_point_holds_does_all_the_work_and_stands_out():
    def point(cost, done=9, **more):
        return made(cost=cost, succeeded=[done] * 3, **more)

    dear, cheap, close = point([11, 21, 31]), point([10, 20, 30]), point([12, 17, 33])
    broken, lazy = point([1, 1, 1], verdict="fail", violated=[["completes"]]), point([2, 2, 2], done=5)
    assert swept(dear, broken, cheap, lazy, close) == [(2, [4])]
    assert swept(cheap, close) == []


def test_two_keys_give_overlaid_curves_and_a_heat_map(tmp_path):
    varied = ["--vary", "system.processors=1,2,5", "--vary", "workload.duration=10s,20s"]
    path = saved(tmp_path, SMALL.replace("items = [3]", "items = [0]"))
    called = call(
        "sweep",
        path,
        "--variant",
        "retried",
        "--set",
        'show=["makespan_s"]',
        *varied,
        "--html",
        tmp_path / "s.html",
    )
    assert re.search("of retried, given workload.duration = 20s: [^:]*at system.processors = 5", called.words)
    text = (tmp_path / "s.html").read_text("utf-8")
    (figure,) = json.loads(re.search(r'id="figures">(.*?)</script>', text)[1])
    assert [(one["name"], one["x"]) for one in figure["data"]] == [
        ("duration = 10s", [1, 2, 5]),
        ("best", [5]),
        ("duration = 20s", [1, 2, 5]),
        ("best", [5]),
    ]
    assert (text.count('style="background: rgba(0, 114, 178'), text.count('<td class="best"')) == (6, 2)


@pytest.mark.parametrize("columns", [60, 80])
@pytest.mark.parametrize(
    "arguments",
    [["run"], ["sweep", "--vary", "faults.does-not-compile.rate=0.5,1", "--vary", "system.max_jobs=4,8"]],
)
def test_no_table_is_wider_than_the_screen(monkeypatch, columns, arguments):
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = call(*arguments, "mid-queue-build-failure", "--seeds", 2, "--jobs", 1).out.splitlines()
    assert any("makespan" in line for line in lines)
    assert [line for line in lines if len(line) > columns and "  " in line.strip()] == []


def test_the_grid_of_a_search_fits_the_screen(monkeypatch, tmp_path):
    monkeypatch.setenv("COLUMNS", "60")
    options = ["--variant", "retried", "--runs", 12, "--shrink-runs", 0, "--jobs", 1]
    grid = call("explore", saved(tmp_path, SMALL), *options).out.partition("n/m")[0].splitlines()[1:]
    assert any("duplicate" in line for line in grid) and max(map(len, grid)) <= 60


def test_no_fault_rate_is_called_the_best_choice(tmp_path):
    varied = ["--vary", "workload.duration=10s,20s", "--set", 'show=["makespan_s"]', "--variant", "retried"]
    called = call("sweep", saved(tmp_path, SMALL), *varied)
    assert called.code == 0 and "best choice" not in called.words and "lowest" not in called.words


def test_counts_and_checks_are_in_the_words_of_the_kind():
    flow, model = {"system": {"kind": "workflow"}}, {"system": {"kind": "runner"}}
    variant = VariantResult(name="a", verdict="pass", expect=[], runs=[], scenario=model)
    assert Comparison([variant]).label("succeeded") == "tests succeeded"
    assert "output" in summary.check_meanings([flow])["nothing-lost"]
    assert "output" not in summary.check_meanings([flow, model])["nothing-lost"]
