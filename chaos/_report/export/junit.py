"""JUnit XML: a test case for each variant of a run, each point of a sweep, or each finding of `explore`."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from chaos._campaign.results import Results
from chaos._campaign.search_results import ExploreResults, Stored
from chaos._report.wording.campaigns import finding_evidence, place_text
from chaos._report.wording.summary import failure_text
from chaos._report.wording.text import harmless

# An inconclusive variant has proved nothing, so it is a failure: CI would overlook a pass or a skip.
_TAGS = {"pass": "system-out", "fail": "failure", "inconclusive": "failure", "error": "error"}


class Case(NamedTuple):
    """One test case in the XML."""

    name: str
    verdict: str
    text: str  # with its control characters already escaped, as XML needs


def junit_text(result: Stored) -> str:
    suites = list(_suites(result))
    root = ElementTree.Element("testsuites", _counts([case for _, cases in suites for case in cases]))
    root.set("name", "chaos-sim")
    for name, cases in suites:
        suite = ElementTree.SubElement(root, "testsuite", {"name": harmless(name), **_counts(cases)})
        for case in cases:
            test = ElementTree.SubElement(
                suite, "testcase", classname=harmless(name), name=harmless(case.name)
            )
            if case.verdict != "pass":
                message = case.text.partition("\n")[0]
                ElementTree.SubElement(
                    test, _TAGS[case.verdict], type=case.verdict, message=message
                ).text = case.text
            elif case.text:
                ElementTree.SubElement(test, _TAGS["pass"]).text = case.text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _counts(cases: list[Case]) -> dict[str, str]:
    tags = Counter(_TAGS[case.verdict] for case in cases)
    return {"tests": str(len(cases)), "failures": str(tags["failure"]), "errors": str(tags["error"])}


def _suites(result: Stored) -> Iterator[tuple[str, list[Case]]]:
    if isinstance(result, Results):
        for scenario in result.scenarios:
            yield scenario.name, [Case(one.name, one.verdict, failure_text(one)) for one in scenario.variants]
    elif isinstance(result, ExploreResults):
        yield result.name, list(_findings(result))
    else:
        variants = [(place_text(point.values), point.variant) for point in result.points]
        yield (
            result.name,
            [Case(f"{one.name} [{at}]", one.verdict, failure_text(one)) for at, one in variants],
        )


def _findings(result: ExploreResults) -> Iterator[Case]:
    """A failed case for each finding, and a case for each variant with an error, no verdict or no finding."""
    for finding in result.findings:
        yield Case(finding.name, "fail", "\n".join([harmless(finding.cause), *finding_evidence(finding)]))
    for variant in result.variants:
        if variant.errors:
            yield Case(variant.name, "error", "\n".join(map(harmless, str(variant.first_error).split("\n"))))
        elif result.verdict == "inconclusive":
            idle = ["no added fault fired"] * (not any(entry.fired for entry in variant.coverage))
            yield Case(variant.name, "inconclusive", "\n".join([*idle, *map(harmless, variant.notes)]))
        elif not any(finding.variant == variant.name for finding in result.findings):
            yield Case(variant.name, "pass", "")
