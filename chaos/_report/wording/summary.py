"""What every format says of a result: the verdict in words, how each check fared, and the evidence."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chaos._campaign.results import RunResult, VariantResult
from chaos._checks import CHECKS
from chaos._checks.base import some
from chaos._engine import KINDS, kind_named
from chaos._engine.kind import Kind
from chaos._report.wording import quotations
from chaos._report.wording.text import command, harmless, listed
from chaos._settings import Table


class Cell(NamedTuple):
    """A cell of a page's table."""

    state: str  # held, broken, expected or unjudged
    text: str


class Verdict(NamedTuple):
    """A variant's or a check's verdict, as a report shows it."""

    tone: str  # picks the colour: pass, fail, inconclusive, error, unjudged, or expected (a wanted violation)
    words: str


def verdict(variant: VariantResult) -> Verdict:
    """The verdict to show. "pass" would mislead, since a variant also passes by breaking as expected."""
    runs = variant.runs
    broken = sum(bool(run.violated) for run in runs)
    if variant.verdict == "error":
        return Verdict(
            "error", "the harness failed" + _on_seeds(sum(run.error is not None for run in runs), len(runs))
        )
    if variant.verdict == "inconclusive":
        return Verdict("inconclusive", "inconclusive")
    if variant.verdict == "fail" and variant.expect:
        return Verdict("fail", "broke, but not as expected" if broken else "held, but was expected to break")
    if variant.verdict == "fail":
        return Verdict("fail", "broke" + _on_seeds(broken, len(runs)))
    if broken:
        return Verdict("expected", "breaks, as expected")
    return Verdict("pass", "holds" + _failed_items(runs))


def _on_seeds(count: int, seeds: int) -> str:
    return f" on {count:,} of {seeds:,} seeds" if seeds > 1 else ""


def _failed_items(runs: Sequence[RunResult]) -> str:
    """Says how many items failed in runs that held, since holding does not mean that all succeeded."""

    def counted(metric: str) -> str:
        counts = [int(run.metrics.get(metric) or 0) for run in runs] or [0]
        return f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")

    parts = [f"{count} {fate}" for fate in ("failed", "skipped", "lost") if (count := counted(fate)) != "0"]
    return f", with {listed(parts)}" if parts else ""


def check_verdict(variant: VariantResult, check: str) -> Verdict:
    judged = [run for run in variant.runs if run.error is None and check not in run.not_judged]
    if check not in checks_of([variant]):
        return Verdict("unjudged", "off")
    if not judged:
        return Verdict("unjudged", "not judged")
    if violations := sum(check in run.violated for run in judged):
        is_expected = variant.expect and variant.verdict == "pass"
        return Verdict("expected" if is_expected else "fail", "broke" + _on_seeds(violations, len(judged)))
    return (
        Verdict("fail", "held, but was expected to break")
        if check in variant.expect
        else Verdict("pass", "held")
    )


def violations_text(variant: VariantResult) -> str:
    """Such as "completes and no-leaks broke on 10 of 10 seeds". With one seed, the evidence is enough."""
    checks: dict[str, list[str]] = {}
    for check in broken_checks(variant) if len(variant.runs) > 1 else ():
        checks.setdefault(check_verdict(variant, check).words, []).append(check)
    return harmless("; ".join(f"{listed(names)} {words}" for words, names in checks.items()))


def checks_text(variants: Sequence[VariantResult]) -> str:
    """A line that lists the checks, and notes the variants in which each was off or had nothing to judge."""
    texts = []
    for check in checks_of(variants):
        gaps: dict[str, list[str]] = {}
        for variant in variants:
            if (found := check_verdict(variant, check)).tone == "unjudged":
                gaps.setdefault(found.words, []).append(variant.name)
        remarks = "; ".join(
            words if len(names) == len(variants) else f"{words} in {listed(names)}"
            for words, names in gaps.items()
        )
        texts.append(f"{check} ({remarks})" if remarks else check)
    return f"checks: {', '.join(texts) or 'none is on'}"


def kinds_of(scenarios: Iterable[Table]) -> list[Kind]:
    """The built-in kinds that these stored scenarios name."""
    systems = (scenario.get("system") for scenario in scenarios)
    names = (str(system.get("kind")).strip().lower() for system in systems if isinstance(system, dict))
    return [kind_named(name) for name in dict.fromkeys(names) if name in KINDS]


def check_meanings(scenarios: Iterable[Table]) -> dict[str, str]:
    """What each built-in check asks, in the kind's own words if there is only one kind."""
    meanings = {name: str(check.__doc__).replace("`", "") for name, check in CHECKS.items()}
    kinds = kinds_of(scenarios)
    return {**meanings, **kinds[0].check_meanings} if len(kinds) == 1 else meanings


def checks_of(variants: Iterable[VariantResult]) -> list[str]:
    """The checks that are on in any of the variants. For a result that lists none, those that it violates."""
    lists = (one.checks or [check for run in one.runs for check in run.violated] for one in variants)
    return list(dict.fromkeys(check for checks in lists for check in checks))


def broken_checks(variant: VariantResult) -> list[str]:
    violated = {check for run in variant.runs for check in run.violated}
    return [check for check in checks_of([variant]) if check in violated]


def may_stop_early(variant: VariantResult) -> bool:
    """Whether it breaks in a way that can leave work undone, and so make it seem quick or cheap."""
    return not {"completes", "nothing-lost", "truthful"}.isdisjoint(broken_checks(variant))


def shortfall(variant: VariantResult) -> str:
    """A caveat to put beside the variant's hours: that it breaks, and whether it leaves work undone."""
    broken = broken_checks(variant)
    if "completes" in broken:
        return "breaks, and does not complete"
    return "breaks, and loses work" if "nothing-lost" in broken else "breaks" * bool(broken)


def first_evidence(variant: VariantResult) -> str:
    """The opening of one piece of evidence, which says at a glance how the variant breaks."""
    for check in [*variant.expect, *broken_checks(variant)]:
        if run := next((run for run in variant.runs if check in run.violated), None):
            return textwrap.shorten(piece(run, check)[0].removesuffix(":"), 170, placeholder=" ...")
    return (variant.reason or "").partition("\n")[0]


def notes_of(variants: Iterable[VariantResult]) -> list[str]:
    """The variants' notes, each once.

    Of notes that differ only in their figures, the first stands for all.
    """
    by_pattern: dict[tuple[str, int], dict[str, str]] = {}
    for variant in variants:
        seen: Counter[str] = Counter()
        for note in dict.fromkeys(variant.notes):
            # A note's pattern is its text without numbers. The nth note with a pattern in one variant is
            # matched with the nth that has that pattern in the others.
            seen[pattern := re.sub(r"(?<![\w.-])\d[\w,.]*", "", note)] += 1
            by_pattern.setdefault((pattern, seen[pattern]), {}).setdefault(note, variant.name)
    firsts = ((*next(iter(notes.items())), len(notes)) for notes in by_pattern.values())
    return list(
        dict.fromkeys(note + f" (in {name}; the figures vary)" * (count > 1) for note, name, count in firsts)
    )


def provenance(variants: Sequence[VariantResult]) -> str:
    """Whether the runs were of a model or of real code, and on how many seeds."""
    origins = dict.fromkeys(run.origin for variant in variants for run in variant.runs if run.error is None)
    seeds = sorted({len(variant.runs) for variant in variants}) or [0]
    counted = some(seeds[0], "seed") if len(seeds) == 1 else f"{seeds[0]:,} to {seeds[-1]:,} seeds"
    # An origin such as "real code: bash go.sh" gets a suffix in runs that used a scheduler or real time. If
    # only some runs have the suffix, the longer origin stands for all.
    fullest = [
        one for one in origins if not any(other.startswith((f"{one},", f"{one};")) for other in origins)
    ]
    return "; ".join([*fullest, counted])


def tally(variants: Sequence[VariantResult], noun: str = "variant") -> str:
    counts = Counter(verdict(variant).tone for variant in variants)
    words = {
        "pass": "held",
        "expected": "broke as expected",
        "fail": "failed",
        "inconclusive": "inconclusive",
        "error": "ended in an error",
    }
    parts = [f"{counts[tone]:,} {word}" for tone, word in words.items() if counts[tone]]
    runs = sum(len(variant.runs) for variant in variants)
    return f"of {some(len(variants), noun)}, {', '.join(parts)} ({some(runs, 'run')})"


def evidence(variant: VariantResult) -> Iterator[str]:
    """The reason for the verdict, any errors, and each violated check with the command that replays it."""
    return quotations.once(_evidence(variant), set(), "")


def _evidence(variant: VariantResult) -> Iterator[str]:
    if variant.reason:
        first, *rest = variant.reason.split("\n")
        yield from (harmless(first), *(f"  {harmless(line)}" for line in rest))
    errors = [run for run in variant.runs if run.error is not None]
    if errors:
        yield f"the harness failed on {len(errors):,} of {some(len(variant.runs), 'seed')}:"
        yield from (f"  {harmless(line)}" for line in str(errors[0].error).split("\n"))
        yield from _replay(variant, errors[0])
    unreported = {check for run in variant.runs for check in run.violated}
    while unreported:  # take the evidence from as few runs as possible, so that it fits together
        run = max(variant.runs, key=lambda run: len(unreported.intersection(run.violated)))
        for check in filter(unreported.__contains__, run.violated):
            yield from piece(run, check)
        unreported -= set(run.violated)
        yield from _replay(variant, run)


def piece(run: RunResult, check: str) -> list[str]:
    """One check's evidence, as lines. Real code's may hold a stack; a model's is kept on one line."""
    text = run.evidence.get(check, "violated")
    first, *rest = [text] if run.origin == "model" else text.split("\n")
    return [harmless(f"{check}: {first}"), *(f"  {harmless(line)}" for line in rest)]


def _replay(variant: VariantResult, run: RunResult) -> Iterator[str]:
    if variant.replay:
        yield f"replay: {command('run', *variant.replay, '--seed', run.seed)}"


def failure_text(variant: VariantResult) -> str:
    """For a test runner: the evidence, and how to see more."""
    lines = list(evidence(variant))
    if variant.replay and (broken := next((run for run in variant.runs if run.violated), None)):
        lines.append(f"story: {command('explain', *variant.replay, '--seed', broken.seed)}")
    return "\n".join(lines)
