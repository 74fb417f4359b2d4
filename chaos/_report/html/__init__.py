"""The report for the browser: one file that needs no network."""

import json
import re
from typing import Any

import jinja2
from markupsafe import Markup

from chaos._campaign.results import Results
from chaos._campaign.search_results import Stored, SweepResults
from chaos._campaign.verdict import value_text
from chaos._checks.base import some
from chaos._report.html import bars, explore, run, sweep
from chaos._report.html.figures import PALETTE, Figure
from chaos._report.wording import campaigns, summary
from chaos._report.wording.text import harmless


def page(result: Stored, may_run_code: bool) -> str:
    """The page's HTML. Without `may_run_code`, runs that would execute users' code are not drawn."""
    figures: list[Figure] = []

    def figure(drawn: Figure) -> Markup:
        """Keeps a chart's data for the page's script, and returns the element that page.js draws it in."""
        figures.append(drawn)
        return Markup('<div class="figure" data-figure="{}" style="height: {}px"></div>').format(
            len(figures) - 1, drawn["layout"]["height"]
        )

    if isinstance(result, Results):
        name, view = "run", run.view(result, may_run_code)
        scenarios = [variant.scenario for one in result.scenarios for variant in one.variants]
    elif isinstance(result, SweepResults):
        name, view = "sweep", sweep.view(result)
        scenarios = [point.variant.scenario for point in result.points]
    else:
        name, view = "explore", explore.view(result, may_run_code)
        scenarios = [finding.scenario for finding in result.findings]
    shared = {"figure": figure, "meanings": summary.check_meanings(scenarios)}
    template = _environment().get_template(f"{name}.html", globals=shared)
    return template.render(result=result, scripts=lambda: _scripts(figures), **view)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        summary=summary,
        campaigns=campaigns,
        some=some,
        bars=bars,
        value_text=value_text,
        palette=PALETTE,
    )
    environment.filters["broken_checks"] = summary.broken_checks
    environment.tests["stopping_early"] = summary.may_stop_early
    environment.tests["address"] = lambda text: bool(re.fullmatch(r"https?://[!-~]+", text))
    return environment


def _shown(value: Any) -> Any:
    """Escapes control characters in a template's value. Jinja itself escapes markup."""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _scripts(figures: list[Figure]) -> dict[str, Markup] | None:
    """The page's scripts, or None if it has no chart, since Plotly is nearly five megabytes."""
    if not figures:
        return None
    from plotly.offline import get_plotlyjs

    # "<" is escaped, so that no text in a figure can close the page's script element.
    data = json.dumps(figures, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return {"data": Markup(data), "plotly": Markup(get_plotlyjs())}
