"""Implements `explore`: runs a search for harmful faults on each variant, and collects the findings.

The searches themselves are in models/ and real_code/.
"""

import math
import re
import time as clock
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from chaos import _limits
from chaos._campaign.executing.campaign import Campaign, Place, Progress
from chaos._campaign.exploring.common.fault_keys import numbered
from chaos._campaign.exploring.common.search import Budget, Search
from chaos._campaign.exploring.finding_files import prepare_folder, write_finding
from chaos._campaign.exploring.models.search import ModelSearch
from chaos._campaign.exploring.real_code.search import RealCodeSearch
from chaos._campaign.results import worst
from chaos._campaign.running.run import selected
from chaos._campaign.search_results import SEVERITIES, ExploreResults, Finding
from chaos._campaign.verdict import replay_arguments, value_text
from chaos._engine import kind_named
from chaos._engine.plan import SiteSpec, covers
from chaos._errors import HarnessError, InputError, unknown
from chaos._scenario.scenario import Scenario, Variant
from chaos._scenario.sites import site_names
from chaos._settings import POSITIVE_SPAN, Reading, count

RUNS, SHRINK_RUNS = 500, 400  # the defaults of --runs and --shrink-runs
_LONGEST_NAME = 100  # characters in a finding's name, which becomes a file name


def explore_scenario(
    scenario: Scenario,
    *,
    runs: int | None = None,
    time: float | str | None = None,
    shrink_runs: int = SHRINK_RUNS,
    sites: Sequence[str] = (),
    variants: Sequence[str] = (),
    seeds: Sequence[int] | None = None,
    search_seed: int = 0,
    out: Place | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    journal: Place | None = None,
    progress: Progress | None = None,
    on_interruption: Callable[[ExploreResults, list[str]], object] = lambda *_: None,
) -> tuple[ExploreResults, list[str]]:
    """Explores the scenario. Returns the results, and error messages from writing the findings' files.

    After Ctrl-C or a signal, the files are still written and `on_interruption` is called with the results so
    far. Then the interruption is raised again.
    """
    chosen = selected([scenario], variants, seeds)[0][1]
    sites = [site for listed in sites for site in listed.split(",") if site.strip()]
    budgets, where = _budgets(runs, time, shrink_runs, len(chosen)), _sites(sites, chosen)
    if out is not None:
        prepare_folder(Path(out))
    searches: list[Search[Any, Any]] = []
    if progress and time is not None:
        progress = _by_the_clock(progress, sum(budget.seconds or 0 for budget in budgets))
    with Campaign(
        "explore", scenario.variants, jobs=jobs, cluster=cluster, journal=journal, progress=progress
    ) as campaign:
        campaign.total = sum(budget.runs for budget in budgets)
        for variant, own_sites, budget in zip(chosen, where, budgets, strict=True):
            searches.append(_search_for(variant)(campaign, variant, own_sites, budget))
            searches[-1].run(search_seed)
            if searches[-1].interruption:
                break
    findings = [finding for search in searches for finding in _findings(scenario, search)]
    findings.sort(key=_order)
    results = ExploreResults(
        verdict=worst(_verdict(search, findings) for search in searches),
        name=scenario.name,
        title=scenario.title,
        source=scenario.source,
        seed=search_seed,
        variants=[search.report for search in searches],
        findings=findings,
    )
    problems = [] if out is None else _write(scenario, findings, Path(out))
    if interruption := searches[-1].interruption:
        on_interruption(results, problems)
        raise interruption
    return results, problems


def _by_the_clock(progress: Progress, seconds: float) -> Progress:
    """Wraps `progress` to report elapsed seconds, since under `--time` the number of runs is unknown."""
    began = clock.monotonic()
    return lambda *_: progress(min(clock.monotonic() - began, seconds), math.ceil(seconds))


def _order(finding: Finding) -> tuple[bool, int]:
    """A sort key for findings. Those that a plain `sbatch --wait` would share (`is_common`) come last.

    Real code's findings are ordered by severity. For a model, those that defeat a policy come first.
    """
    rank = list(SEVERITIES).index(finding.severity) if finding.severity else not finding.beaten
    return finding.is_common, rank


def _search_for(variant: Variant) -> type[ModelSearch] | type[RealCodeSearch]:
    kind = kind_named(variant.plan.kind)
    return (
        ModelSearch
        if all(kind.fault_templates(site) is None for site in variant.plan.sites)
        else RealCodeSearch
    )


def _budgets(runs: int | None, time: float | str | None, shrink_runs: int, shares: int) -> list[Budget]:
    """One budget for each variant: they share the runs and the time equally."""
    reading = Reading()
    time_ns = None if time is None else reading.value(POSITIVE_SPAN, time, ("--time",))
    runs = reading.value(
        count(1, _limits.RUNS), (_limits.RUNS if time else RUNS) if runs is None else runs, ("--runs",)
    )
    shrink_runs = reading.value(count(0, _limits.RUNS), shrink_runs, ("--shrink-runs",))
    if reading.problems or runs is None:
        raise InputError(*(f"{key[0]}: {problem}" for key, problem in reading.problems))
    seconds = time_ns and time_ns / 1e9 / shares
    # If the runs do not divide evenly, the earlier variants get one more each.
    return [Budget((runs + shares - 1 - place) // shares, seconds, shrink_runs) for place in range(shares)]


def _sites(patterns: Sequence[str], variants: Sequence[Variant]) -> list[list[SiteSpec]]:
    """For each variant, the sites that `--sites` selects."""
    names = site_names([site for variant in variants for site in variant.plan.sites])
    wanted = [pattern.strip().lower() for pattern in patterns]
    if absent := [pattern for pattern in wanted if pattern not in map(str.lower, names)]:
        raise InputError(*(f"--sites: {unknown('site', pattern, names)}" for pattern in absent))
    return [
        [
            site
            for site in variant.plan.sites
            if not wanted or any(covers(one, site.name.lower()) for one in wanted)
        ]
        for variant in variants
    ]


def _verdict(search: Search[Any, Any], findings: list[Finding]) -> str:
    if search.report.errors or any(finding.variant == search.variant.name for finding in findings):
        return "error" if search.report.errors else "fail"
    fired = any(entry.fired for entry in search.report.coverage)
    is_conclusive = not (search.fails_by_itself or search.interruption or search.has_gaps)
    return "pass" if fired and is_conclusive else "inconclusive"


def _findings(scenario: Scenario, search: Search[Any, Any]) -> Iterator[Finding]:
    """Yields the search's findings, each given a unique name that suits a file, and its replay options."""
    names, variant = set[str](), search.variant
    for finding in search.findings():
        # Only real code's findings have a severity. A model's is "unprotected" if it defeated no policy.
        words = ["unprotected"] * (not finding.beaten and not finding.severity)
        words += [variant.name[:30]] * (len(scenario.variants) > 1) + [finding.name]
        stem = re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower())[:_LONGEST_NAME].strip("-")
        finding.name = next(name for name in numbered(stem) if name not in names)
        names.add(finding.name)
        if finding.severity and (selection := replay_arguments(scenario, variant)):
            finding.replay = [*selection, *_changes(variant, finding)]
        finding.scenario = {"schema": finding.scenario["schema"], "title": finding.cause} | finding.scenario
        yield finding


def _changes(variant: Variant, finding: Finding) -> Iterator[str]:
    """The options that turn the variant into the finding's scenario."""
    for section in ("faults", "policies", "checks", "system"):
        before, after = variant.table.get(section, {}), finding.scenario.get(section, {})
        changed = {key: value for key, value in after.items() if before.get(key) != value}
        # A search changes only `time_limit` here. Other differences are paths that were made absolute.
        if section == "system":
            changed = {key: value for key, value in changed.items() if key == "time_limit"}
        else:
            changed |= {key: False for key, value in before.items() if value and key not in after}
        for key, value in changed.items():
            name = key if re.fullmatch(r"[\w-]+", key) else value_text(key, bare=False)
            yield from ("--set", f"{section}.{name}={value_text(value)}")
    yield from ["--set", "expect=[]"] * bool(variant.expect) + ["--seed", str(finding.run.seed)]


def _write(scenario: Scenario, findings: list[Finding], folder: Path) -> list[str]:
    for finding in findings:
        origin = scenario.name + (f", variant {finding.variant}" if len(scenario.variants) > 1 else "")
        try:
            finding.file = str(write_finding(finding, origin, folder))
        except (HarnessError, InputError) as error:
            return [str(error)]
    return []
