"""Combines a variant's runs into its verdict, and builds the results of variants and scenarios."""

import json
from collections.abc import Sequence
from typing import Any

from chaos._campaign.results import RunResult, ScenarioResult, VariantResult, worst
from chaos._checks.service import Bounds
from chaos._engine.metrics import Metric
from chaos._scenario.document import parse_value
from chaos._scenario.scenario import IN_MEMORY, Scenario, Variant


def verdict_of(variant: Variant, runs: Sequence[RunResult]) -> tuple[str, str | None]:
    """The verdict, and the reason for it if the violations do not give one."""
    if any(run.error is not None for run in runs):
        return "error", None
    violated = {check for run in runs for check in run.violated}
    # The faults that must fire in at least one run for a pass to mean anything.
    required = [
        fault.name
        for fault in variant.plan.faults
        if fault.values["rate"] > 0 and not fault.values["optional"]
    ]
    idle = [name for name in required if not any(run.hits.get(name) for run in runs)]
    why = next((f": {run.why_idle[name]}" for name in idle for run in runs if name in run.why_idle), "")
    never_fired = "inconclusive", f"fault {', '.join(idle)} never fired, so nothing was shown about it{why}"
    undecided = next((run for run in runs if run.inconclusive), None)
    # An inconclusive run makes the variant inconclusive, unless the runs already decide the verdict: at least
    # one check was violated, and so was every check in `expect`.
    if undecided and not (violated and violated.issuperset(variant.expect)):
        return "inconclusive", f"on seed {undecided.seed}, " * (len(runs) > 1) + str(undecided.inconclusive)
    if not variant.expect:
        return ("fail", None) if violated else never_fired if idle else ("pass", None)
    # An expected violation counts only in a run in which a fault fired, unless no fault is required.
    relevant_runs = [run for run in runs if any(run.hits.values()) or not required]
    if not relevant_runs:
        return never_fired
    if held := [check for check in variant.expect if check not in violated]:
        return "fail", f"{', '.join(held)} was expected to be violated, and never was"
    if unrelated := [
        check for check in variant.expect if not any(check in run.violated for run in relevant_runs)
    ]:
        return "inconclusive", f"{', '.join(unrelated)} was violated only on seeds in which no fault fired"
    return "pass", None


def variant_result(scenario: Scenario, variant: Variant, runs: list[RunResult]) -> VariantResult:
    verdict, reason = verdict_of(variant, runs)
    bounds = variant.checks.get("bounds")
    bounded = list(bounds.bounds) if isinstance(bounds, Bounds) else []
    return VariantResult(
        name=variant.name,
        verdict=verdict,
        expect=list(variant.expect),
        runs=runs,
        title=variant.title if variant.title != scenario.title else None,
        reason=reason,
        checks=list(variant.checks),
        show=list(variant.show or dict.fromkeys(["succeeded", "makespan_s", *bounded])),
        declared={name: one for name, one in variant.plan.metrics.items() if isinstance(one, Metric)},
        notes=list(variant.plan.notes),
        replay=replay_arguments(scenario, variant),
        scenario=variant.table,
    )


def replay_arguments(scenario: Scenario, variant: Variant) -> list[str]:
    """The arguments with which `chaos-sim run` selects the variant. Empty for an in-memory scenario."""
    if scenario.reference == IN_MEMORY:
        return []
    replay = [scenario.reference if not scenario.reference.startswith("-") else f"./{scenario.reference}"]
    # Repeat only the overrides that applied to this variant.
    for key, value in scenario.overrides:
        replay += ["--set", f"{key}={value_text(value)}"] * (variant.name in scenario.reached[key])
    if len(scenario.variants) > 1:
        replay += ["--variant", variant.name]
    return replay


def scenario_result(scenario: Scenario, variants: list[VariantResult]) -> ScenarioResult:
    verdict = worst(variant.verdict for variant in variants)
    return ScenarioResult(
        name=scenario.name, verdict=verdict, variants=variants, title=scenario.title, source=scenario.source
    )


def value_text(value: Any, bare: bool = True) -> str:
    """Formats a value on one line, as `--set` reads it.

    With `bare`, a string is left unquoted if it would be read back unchanged.
    """
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(
                f"{value_text(key, key.isidentifier())} = {value_text(one, False)}"
                for key, one in value.items()
            )
            + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(value_text(one, False) for one in value) + "]"
    if isinstance(value, int | float):
        return str(value).lower()
    text = str(value)
    return (
        text
        if bare and text.isprintable() and parse_value(text.strip()) == text
        else json.dumps(text, ensure_ascii=False)
    )
