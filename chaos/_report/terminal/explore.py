"""An exploration, for the terminal: what was covered, and what was found."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from chaos._campaign.search_results import Coverage, Explored, ExploreResults, Finding
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._engine.plan import ALL_EFFECTS
from chaos._report.terminal.layout import COLOURS, bold, dim, fitted, hanging, wrapped
from chaos._report.terminal.run import heading, verdict_word
from chaos._report.wording import defects
from chaos._report.wording.text import command, harmless

_MOST_OUTPUT_LINES = 12  # of a program's output, for each finding; the other formats show more


def render(results: ExploreResults) -> Iterator[str]:
    yield heading(results.name, results.title)
    for variant in results.variants:
        yield from _variant(variant, [one for one in results.findings if one.variant == variant.name])
        yield ""
    yield f"{verdict_word(results.verdict)}: {_summary(results)}"


def _variant(variant: Explored, findings: Sequence[Finding]) -> Iterator[str]:
    fired = sum(bool(entry.fired) for entry in variant.coverage)
    covered = f"{fired} of {len(variant.coverage)} pairs of site and effect struck"
    facts = f"{some(variant.runs, 'run')}, {variant.failed:,} failed; {covered}"
    name = f"{variant.name}: " if variant.name != "default" else ""
    yield from map(dim, wrapped(f"{name}{variant.origin}; {facts}", "  ", "    "))
    for note in variant.notes:
        yield from wrapped(f"note: {note}", "  ", "    ")
    if defects.is_of_real_code(variant):
        yield from _of_real_code(variant, findings)
    else:
        yield from _of_a_model(variant, findings)
    if variant.first_error:
        yield f"\n  the harness failed in {some(variant.errors, 'run')}; the first had:"
        yield from (f"    {harmless(line)}" for line in variant.first_error.split("\n"))


def _of_real_code(variant: Explored, findings: Sequence[Finding]) -> Iterator[str]:
    for number, finding in enumerate(findings, 1):
        yield ""
        yield from map(bold, wrapped(f"{number}. {defects.headline(finding)}", "  ", "     "))
        for label, text in defects.facts(finding):
            yield from wrapped(f"{label}: {text}", "     ", "       ")
        yield from (dim("     | ") + harmless(line) for line in defects.words(finding)[-_MOST_OUTPUT_LINES:])
        yield f"     replay: {defects.replay(finding)}"
    for label, stories in defects.held(variant):
        yield ""
        yield from wrapped(f"{label}: {'; '.join(stories)}", "  ", "    ")


def _of_a_model(variant: Explored, findings: Sequence[Finding]) -> Iterator[str]:
    if variant.runs:
        yield ""
        yield from _coverage(variant)
    for finding in findings:
        if finding.beaten:
            yield ""
            yield from _in_full(finding)
    if unprotected := [finding for finding in findings if not finding.beaten]:
        yield f"\n  {bold('unprotected')}: no policy is set against these"
        yield from _in_brief(unprotected)


def _coverage(variant: Explored) -> Iterator[str]:
    cells = {(entry.site, entry.effect): _cell(entry) for entry in variant.coverage}
    effects = [effect for effect in ALL_EFFECTS if any(effect == entry.effect for entry in variant.coverage)]
    reached = {entry.site for entry in variant.coverage if entry.fired}
    rows = [
        [
            harmless(site),
            *(cells.get((site, effect), "") for effect in effects),
            harmless(", ".join(policies)),
        ]
        for site, policies in variant.policies.items()
        if site in reached
    ]
    if rows:
        yield from fitted(["site", *effects, "policies"], rows, right=range(1, len(effects) + 1))
        key = "n/m: it fired in m runs, and n failures come from it; -: it never fired"
        yield from map(dim, wrapped(key, "  "))
    if unreached := [site for site in variant.policies if site not in reached]:
        yield from wrapped(f"no fault fired at: {', '.join(unreached)}", "  ", "    ")


def _cell(entry: Coverage) -> str:
    if not entry.fired:
        return dim("-")
    return click.style(f"{entry.failed}/{entry.fired}", fg=COLOURS["fail" if entry.failed else "pass"])


def _in_full(finding: Finding) -> Iterator[str]:
    """A model's finding that a policy failed to prevent, with its evidence and the fewest faults for it."""
    check, items = finding.run.violated[0], int(finding.run.metrics["items"] or 0)
    yield from map(bold, wrapped(f"{finding.cause} ({some(finding.count, 'run')})", "  ", "    "))
    yield from wrapped(f"beats {', '.join(finding.beaten)}", "    ", "      ")
    yield from wrapped(f"{check}: {finding.run.evidence[check].partition(chr(10))[0]}", "    ", "      ")
    size = f"{some(items, 'item')} and " if items else ""
    yield f"    shrunk to {size}{some(len(finding.faults), 'fault')}:"
    for fault in finding.faults.values():
        yield from wrapped(value_text(fault), "      ", "        ")
    if finding.file:  # "./" keeps a name that starts with "-" from being read as an option
        yield f"    replay: {command('run', finding.file if finding.file[0] != '-' else f'./{finding.file}')}"


def _in_brief(findings: Sequence[Finding]) -> list[str]:
    """A line for each site, with the effects (`blows`, such as "silent fail") that lead to each symptom."""
    sites: dict[str, dict[str, list[str]]] = {}
    for finding in sorted(findings, key=lambda finding: (len(finding.sites), finding.sites)):
        symptoms = sites.setdefault(" + ".join(finding.sites), {})
        symptoms.setdefault(finding.symptom, []).append(" + ".join(finding.blows))
    rows = [
        (site, "; ".join(f"{symptom}: {', '.join(blows)}" for symptom, blows in symptoms.items()))
        for site, symptoms in sites.items()
    ]
    return hanging(rows, "    ")


def _summary(results: ExploreResults) -> str:
    runs = some(sum(variant.runs for variant in results.variants), "run")
    if not results.findings:
        fired = any(entry.fired for variant in results.variants for entry in variant.coverage)
        return f"no added fault broke a check in {runs}" if fired else f"no added fault fired in {runs}"
    beating = sum(bool(finding.beaten) for finding in results.findings)
    found = (
        f"{some(len(results.findings), 'distinct failure')} in {runs}: "
        f"{beating:,} beat a policy, {len(results.findings) - beating:,} met none"
    )
    if results.findings[0].severity:  # only findings in real code have one
        found = defects.tally(results)
    files = [finding.file for finding in results.findings if finding.file]
    where = (
        f"written to {harmless(Path(files[0]).parent)}" if files else "--out FOLDER writes each as a scenario"
    )
    return f"{found}; {where}"
