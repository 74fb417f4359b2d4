"""The result types of the command `run`, which are also its JSON format."""

from collections.abc import Iterable
from typing import Any

import msgspec

import chaos
from chaos._engine.metrics import Metric

SCHEMA = 2  # format 2 only adds keys with defaults to format 1, so the same classes read both
_BY_SEVERITY = ("pass", "inconclusive", "fail", "error")
EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3, "error": 4}


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=_BY_SEVERITY.index, default="pass")


class RunResult(msgspec.Struct, kw_only=True, gc=False):  # Speed: never in a reference cycle
    """One variant on one seed."""

    seed: int
    digest: str = ""
    violated: list[str] = []  # the names of the violated checks
    hits: dict[str, int] = {}  # by fault: how often it fired
    why_idle: dict[str, str] = {}  # for a fault that never fired, the reason, where it is known
    metrics: dict[str, int | float | None] = {}  # None: not a number
    evidence: dict[str, str] = {}  # for each violated check
    not_judged: list[str] = []  # enabled checks that had nothing to judge or could not be judged
    origin: str = "model"  # or "real code", and which version
    error: str | None = None  # the harness failed, and the run has no verdict
    inconclusive: str | None = None  # why a check that applies could not be judged, and what to do

    @property
    def verdict(self) -> str:
        """The verdict on this run alone, whatever its variant expects."""
        if self.error is not None:
            return "error"
        return "fail" if self.violated else "inconclusive" if self.inconclusive else "pass"


class VariantResult(msgspec.Struct, kw_only=True):
    """A variant's runs, and the verdict on them all."""

    name: str
    verdict: str
    expect: list[str]  # the checks that the scenario expects to be violated
    runs: list[RunResult]
    title: str | None = None
    reason: str | None = None  # for a verdict that the violations do not explain
    checks: list[str] = []  # the enabled checks
    show: list[str] = []  # the metrics that matter most
    # Display settings, for each metric that was declared as a `Metric` and not only by a description.
    declared: dict[str, Metric] = {}
    notes: list[str] = []
    replay: list[str] = []  # arguments that select this variant; add a seed to replay one run
    scenario: dict[str, Any] = {}  # the variant as a scenario of its own


class ScenarioResult(msgspec.Struct, kw_only=True):
    """A scenario's variants, and the worst of their verdicts."""

    name: str
    verdict: str
    variants: list[VariantResult]
    title: str | None = None
    source: str | None = None  # the address of a report that the scenario comes from


class Results(msgspec.Struct, kw_only=True, tag_field="command", tag="run"):
    """The whole result of `run`."""

    schema: int = SCHEMA
    verdict: str
    version: str = chaos.__version__
    scenarios: list[ScenarioResult]
