"""The founding incidents break for the reasons that they did, and not because a flag says so."""

import re

import pytest
from support import ROOT

import chaos
from chaos._engine import kind_named

BREAKS = {
    "missing-spans": "completes",
    "anonymous-stream-error": "attributed",
    "error-ratio": "completes",
    "mid-queue-build-failure": "nothing-lost",
    "silent-transfer-failure": "attributed",
}


def runs(name, variant, overrides=None, seeds=range(7000, 7020)):
    return chaos.run(chaos.load(name, overrides), variants=[variant], seeds=seeds).variants[variant].runs


@pytest.mark.parametrize("name", BREAKS)
def test_on_seeds_that_the_file_never_names(name):
    assert sum(BREAKS[name] in run.violated for run in runs(name, "as-reported")) >= 16
    assert not any(run.violated or run.error for run in runs(name, "resilient"))


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("missing-spans", {"system.report": False}),
        ("mid-queue-build-failure", {"system.max_jobs": 400}),
        ("mid-queue-build-failure", {"faults.does-not-compile.items": [212]}),
        ("mid-queue-build-failure", {"faults.does-not-compile.items": [100, 200, 300]}),
        ("silent-transfer-failure", {"faults.blank-error.message": "quota exceeded"}),
        ("error-ratio", {"faults.error-text.value": "0.9"}),
    ],
    ids=str,
)
def test_without_its_precondition_the_bug_does_not_show_although_the_fault_fires(name, overrides):
    for run in runs(name, "as-reported", overrides, range(3)):
        assert BREAKS[name] not in run.violated and all(run.hits.values())


def test_a_pool_that_does_not_grow_reads_no_ratio_while_pilots_start():
    still = {"system.min_pilots": 10, "system.max_pilots": 10, "system.provision": "2m"}
    assert [run.violated for run in runs("error-ratio", "as-reported", still, range(3))] == [[]] * 3


def test_a_stream_that_never_reaches_the_short_file_passes():
    ahead = {"system.mux": "chain", "workload.items": 17_000}  # sources 0 to 16 hold 1,000 samples each
    assert runs("anonymous-stream-error", "as-reported", ahead, [0])[0].violated == []
    assert (
        "attributed"
        in runs("anonymous-stream-error", "as-reported", ahead | {"workload.items": 17_001}, [0])[0].violated
    )


def test_with_a_warm_node_and_sound_transfers_the_pipeline_as_reported_passes():
    sound = {"system.min_nodes": 1, "workload.arrival": 0, "faults.blank-error.rate": 0}
    assert runs("silent-transfer-failure", "as-reported", sound, [0])[0].violated == []


def test_the_upstream_fix_survives_and_drains_busy_pilots():
    for run in runs("error-ratio", "upstream-fix"):
        assert run.violated == ["bounds"] and run.metrics["drained_busy"] > 0


@pytest.mark.parametrize("text", ["error", "undefined", ""])
def test_text_that_is_no_number_crashes_with_pythons_own_error(text):
    with pytest.raises(ValueError, match="could not convert") as real:
        float(text)
    assert (
        str(real.value)
        in runs("error-ratio", "as-reported", {"faults.error-text.value": text}, [0])[0].evidence["completes"]
    )


def test_nan_parses_and_blinds_the_controller():
    run = runs("error-ratio", "as-reported", {"faults.error-text.value": "nan"}, [0])[0]
    assert run.violated == [] and run.metrics["blind_steps"] > 0


def test_the_report_says_how_many_it_skipped():
    for run in runs("missing-spans", "resilient"):
        assert run.metrics["report_skipped"] == run.hits["dropped-spans"]


def test_the_serial_workaround_costs_time():
    serial, resilient = (
        runs("mid-queue-build-failure", name, seeds=[0])[0] for name in ("serial", "resilient")
    )
    assert serial.violated == [] and serial.metrics["makespan_s"] > 4 * resilient.metrics["makespan_s"]


CATALOGUE = sorted(path.stem for path in (ROOT / "scenarios" / "catalogue").glob("*.toml"))


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_further_report_breaks_and_is_mended_on_seeds_that_the_file_never_names(name):
    kind = kind_named(chaos.load(name).variants[0].plan.kind)
    if reason := kind.why_unavailable():
        pytest.skip(reason)
    seeds = range(7000, 7002 if kind.runs_users_code else 7010)  # real code is slower, and draws nothing
    variants = chaos.run(name, variants=["as-reported", "resilient"], seeds=seeds, jobs=1).variants
    reported, resilient = variants["as-reported"], variants["resilient"]
    assert sum(reported.expect[0] in run.violated for run in reported.runs) >= 0.8 * len(seeds)
    assert (resilient.verdict, resilient.expect) == ("pass", [])
    assert resilient.scenario["faults"] == reported.scenario["faults"]


def test_the_manual_leads_to_all_incidents_and_their_reports():
    page = (ROOT / "docs" / "catalogue.md").read_text("utf-8")
    listed = dict(re.findall(r"\| `([\w-]+)` \| .* \| \[.*\]\((.*)\) \|", page))
    assert {*BREAKS, *CATALOGUE} <= set(listed)
    on_real_code = [
        path.stem for one in ("workflows", "services") for path in (ROOT / "scenarios" / one).glob("*.toml")
    ]
    assert [name for name in on_real_code if f"`{name}`" not in page] == []
    assert listed == {name: chaos.load(name).source for name in listed}
    assert len(set(listed.values())) >= 26
