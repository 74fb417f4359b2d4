"""The page of `explore`: a grid of the sites and effects that it tried, and then its findings."""

from typing import Any

import tomli_w

from chaos._campaign.search_results import Coverage, Explored, ExploreResults, Finding
from chaos._engine.plan import ALL_EFFECTS
from chaos._report.html.run import Artist, Detail
from chaos._report.wording import defects
from chaos._report.wording.summary import Cell
from chaos._report.wording.text import command


def view(result: ExploreResults, may_run_code: bool) -> dict[str, Any]:
    """The variables for templates/explore.html."""
    # Only findings in real code have a severity. `finding.beaten` lists the policies that failed to help.
    beaten = [finding for finding in result.findings if finding.beaten and not finding.severity]
    in_real_code = [finding for finding in result.findings if finding.severity]
    artist = Artist(len(beaten) + len(in_real_code), may_run_code)

    def drawn(findings: list[Finding]) -> list[tuple[Finding, Detail]]:
        return [(one, artist.detail(one.variant, one.scenario, one.run)) for one in findings]

    return {
        "grids": [(variant, *_grid(variant, result.findings)) for variant in result.variants],
        "beaten": drawn(beaten),
        "unprotected": [finding for finding in result.findings if not (finding.beaten or finding.severity)],
        "defects": defects,
        "in_real_code": drawn(in_real_code),
        "toml_lines": lambda table: tomli_w.dumps(_without_nulls(table)).strip().split("\n"),
        "command": command,
        "checks": list(dict.fromkeys(check for one in result.findings for check in one.run.violated)),
    }


def _grid(variant: Explored, findings: list[Finding]) -> tuple[list[str], dict[str, dict[str, Cell]]]:
    """The grid's columns, which are the effects that apply at any site, and its cells by site and effect."""
    # The cells to highlight: those of a finding in real code, or of one that a policy failed to prevent.
    beaten = {
        (site, effect)
        for finding in findings
        if (finding.beaten or finding.severity) and finding.variant == variant.name
        for site in finding.sites
        for effect in finding.effects
    }
    rows: dict[str, dict[str, Cell]] = {}
    for one in variant.coverage:
        rows.setdefault(one.site, {})[one.effect] = _cell(one, (one.site, one.effect) in beaten)
    return [effect for effect in ALL_EFFECTS if any(effect in row for row in rows.values())], rows


def _cell(coverage: Coverage, is_highlighted: bool) -> Cell:
    if coverage.failed:
        return Cell(
            "broken" if is_highlighted else "expected", f"broke {coverage.failed:,} of {coverage.fired:,}"
        )
    if coverage.fired:
        return Cell("held", f"broke 0 of {coverage.fired:,}")
    return Cell("unjudged", "never struck" if coverage.tried else "not tried")


def _without_nulls(value: Any) -> Any:
    """Drops nulls, which TOML lacks. They come from `inf` and `nan` stored as JSON."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [_without_nulls(one) for one in value if one is not None] if isinstance(value, list) else value
