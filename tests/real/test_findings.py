"""The scenarios in scenarios/real/findings. They need the tools that `make test-findings` installs."""

import os

import pytest
from support import ROOT

import chaos

FINDINGS = ROOT / "scenarios" / "real" / "findings"
# For each variant that breaks: words that its evidence must hold.
EXPECTED = {
    "cluster-tools-current": {"sbatch-fails": "CommandError"},
    "clusterfutures-current": {"pre-empted": "JobDied", "read-error": "waits for ever"},
    "executorlib-current": {"squeue-fails": "waits for ever"},
    "fsspec-current": {"body-cut": "it has 20,000 bytes, and not 40,000"},
    "gdown-current": {"killed-before-rename": "did not honor the requested byte range"},
    "gwf-current": {
        "sbatch-times-out": "2 jobs wrote the same",
        "killed-while-submitting": "2 jobs wrote the same",
    },
    "maestro-current": {"suspended": "found in UNKNOWN state"},
    "myqueue-current": {"squeue-fails": "2 jobs wrote the same"},
    "nipype-current": {
        "sbatch-fails": "IndexError",
        "squeue-fails": "is left behind",
        "job-dies": "can only concatenate str",
    },
    "parfive-current": {"disk-full": "still going"},
    "pypdl-current": {"killed-before-writing": "the download failed"},
    "pysqa-current": {
        "second-dependency-fails": "both.txt differs from the baseline's",
        "squeue-fails": "'NoneType' object has no attribute 'splitlines'",
        "sbatch-fails": "no result",
    },
    "submitit-current": {"suspended": "(state: SUSPENDED)"},
    "snakemake-current": {"accounting-down": "still going", "node-dies": "None assigned"},
    "snakemake-latency": {"short-wait": "did not complete successfully"},
}


def test_every_scenario_is_listed_here_and_in_the_manual():
    assert {path.stem for path in FINDINGS.glob("*.toml")} == set(EXPECTED)
    page = (ROOT / "docs" / "findings.md").read_text("utf-8")
    for name, variants in EXPECTED.items():
        rows = "".join(row for row in page.splitlines() if f"`findings/{name}.toml`" in row)
        assert [variant for variant in variants if f"`{variant}`" not in rows] == [], name


@pytest.mark.skipif(not os.environ.get("CHAOS_SIM_FINDINGS"), reason="`make test-findings` runs it")
@pytest.mark.parametrize("name", EXPECTED)
def test_the_tool_behaves_as_listed(name):
    result = chaos.run(FINDINGS / f"{name}.toml", jobs=1)
    evidence = {one: "\n".join(variant.runs[0].evidence.values()) for one, variant in result.variants.items()}
    assert result.verdict == "pass", evidence
    assert {one for one, text in evidence.items() if text} == set(EXPECTED[name])
    assert all(words in evidence[one] for one, words in EXPECTED[name].items()), evidence
