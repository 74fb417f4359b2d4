"""What every format says of a defect that `explore` found in real code."""

from collections import Counter

from chaos._campaign.search_results import SEVERITIES, Explored, ExploreResults, Finding
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._report.wording.text import command
from chaos._units import SECOND_NS, format_duration

_MOST_OTHERS = 4  # the most other faults with the same cause that a finding lists


def is_of_real_code(variant: Explored) -> bool:
    return variant.origin.startswith("real code")


def headline(finding: Finding) -> str:
    return finding.cause[:1].upper() + finding.cause[1:]


def facts(finding: Finding) -> list[tuple[str, str]]:
    """What is known of a finding, as pairs of a label and a text."""
    evidence, others = finding.run.evidence, finding.also_when
    pairs = [("where", finding.place)] if finding.place else []
    pairs += [("common", "even a script of one `sbatch --wait` has this flaw")] * finding.is_common
    pairs += [
        (check, evidence.get(check, "violated").partition("\n")[0].removesuffix(":"))
        for check in finding.run.violated
    ]
    pairs += [("fault", value_text(fault)) for fault in finding.faults.values()]
    if finding.survives_s is not None:
        length = format_duration(finding.survives_s * SECOND_NS)
        pairs.append(
            (
                "survives",
                f"the same fault for up to {length}"
                if finding.survives_s
                else "not even a second of the fault",
            )
        )
    if finding.beaten:
        pairs.append(("in spite of", ", ".join(finding.beaten)))
    if others:
        more = [f"and {len(others) - _MOST_OTHERS} more"] if len(others) > _MOST_OTHERS else []
        pairs.append(("also when", "; ".join([*others[:_MOST_OTHERS], *more])))
    return pairs


def words(finding: Finding) -> list[str]:
    """The program's own traceback, or its last lines."""
    return finding.last_words.expandtabs().split("\n") if finding.last_words else []


def replay(finding: Finding, with_file: bool = True) -> str:
    """The command that replays a finding, or a Python call if there is no such command.

    The command names the scenario file that `explore` wrote for the finding. If `with_file` is false, it uses
    options instead where it can, for a reader who does not have that file.
    """
    if finding.file and (with_file or not finding.replay):
        return command("run", f"./{finding.file}" if finding.file.startswith("-") else finding.file)
    return command("run", *finding.replay) if finding.replay else "chaos.run(finding['scenario'])"


def held(variant: Explored) -> list[tuple[str, list[str]]]:
    """The faults that the code handled correctly, in labelled lists."""
    pairs = [("it survived", variant.survived), ("it stopped, and said so, when", variant.stopped)]
    return [(label, stories) for label, stories in pairs if stories]


def tally(results: ExploreResults) -> str:
    runs = some(sum(variant.runs for variant in results.variants), "run")
    counts = Counter(finding.severity for finding in results.findings)
    sorts = ", ".join(f"{count} {SEVERITIES.get(name, name)}" for name, count in counts.items())
    return f"{some(len(results.findings), 'finding')} in {runs}: {sorts}"
