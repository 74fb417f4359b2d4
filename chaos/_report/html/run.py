"""The page of a run: each scenario's variants side by side, and then one run of each in detail."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from chaos._campaign.results import Results, RunResult, ScenarioResult, VariantResult
from chaos._explain.replay import NoReplay, replayed
from chaos._report.html.course import course
from chaos._report.html.figures import Figure
from chaos._report.html.frame import Key
from chaos._report.html.scales import share_scales
from chaos._report.wording import quotations, story, stranded, summary, transcript
from chaos._report.wording.comparison import Comparison
from chaos._report.wording.conditions import setup
from chaos._report.wording.text import command
from chaos._settings import Table

# The budget for charts. A page may have 10 MB, of which Plotly's script takes half. A mark is one bar or
# point, and may take `_MARK_BYTES` of JSON on average.
_MARKS_PER_PAGE, _MARKS_PER_CHART, _MARK_BYTES, _MOST_CHARTS = 30_000, 4_000, 130, 120
_STEPS, _LINES = 6, 16  # the most steps of a story, and lines of a transcript


@dataclass
class Detail:
    """The chart and the story of one run, which only a replay can give."""

    figure: Figure | None = None
    caption: str = ""  # what the chart leaves out, or why there is none
    key: Key = field(default_factory=list)
    is_wide: bool = False  # the chart is of real code, and needs more width than a model's
    setup: list[tuple[str, str]] = field(default_factory=list)  # the faults and policies, as label and text
    lines: list[story.Line] = field(default_factory=list)


class Artist:
    """Draws the charts of a page's runs, which share one budget of marks so that the page stays small."""

    def __init__(self, charts: int, may_run_code: bool) -> None:
        self.charts_left, self.may_run_code = _MOST_CHARTS, may_run_code
        self.budget = min(_MARKS_PER_PAGE // max(min(charts, _MOST_CHARTS), 1), _MARKS_PER_CHART)
        # The item or resource that the latest violation was about. The stories of later variants follow it.
        self.focus: story.Subject | None = None

    def detail(self, name: str, table: Table, run: RunResult, axis_ns: float = 0) -> Detail:
        """Replays and draws a run of the variant `name`, whose stored scenario is `table`."""
        try:
            if not self.charts_left:
                raise NoReplay(f"a page holds {_MOST_CHARTS} charts; run this scenario by itself")
            trace = replayed(name, table, run, self.may_run_code)
        except NoReplay as reason:
            return Detail(caption=f"This run is not drawn: {reason}.")
        self.charts_left -= 1
        self.focus = story.culprit(trace) or self.focus
        budget = self.budget
        figure, caption, key = course(trace, axis_ns, budget)
        # Long names can make the chart too large. It is then drawn again with fewer marks.
        while len(json.dumps(figure)) > self.budget * _MARK_BYTES and budget > 100:
            budget //= 2
            figure, caption, key = course(trace, axis_ns, budget)
        is_transcript = trace.kind.keeps_transcript
        lines = (
            transcript.lines(trace, _LINES) if is_transcript else story.run_story(trace, self.focus, _STEPS)
        )
        lines.append(story.ending(trace.outcome))
        if (first := stranded.first_never_run(trace.outcome)) >= 0:
            lines.append(story.Line("", stranded.why_never_run(trace, first)))
        return Detail(figure, caption, key, is_transcript, list(setup(trace)), lines)


@dataclass
class Card:
    """A variant, and the one run of it that is shown."""

    variant: VariantResult
    run: RunResult
    detail: Detail

    def findings(self) -> list[str]:
        """The first line of each violated check's evidence, and any diff, to show above the chart."""
        pieces = (summary.piece(self.run, check) for check in self.run.violated)
        return [
            line
            for piece in pieces
            for line in piece[:1] + list(itertools.takewhile(_is_of_a_diff, piece[1:]))
        ]

    def more_evidence(self) -> list[str]:
        """The lines of evidence that the card does not show elsewhere."""
        shown = {*self.findings(), f"replay: {self.command('run')}"}
        in_story = {line.text for line in self.detail.lines}
        return [
            line
            for line in quotations.once(summary.evidence(self.variant), in_story, "")
            if line not in shown
        ]

    def only_quotes(self) -> bool:
        """Whether `more_evidence` is nothing but the program's own output."""
        return all(map(quotations.is_quoted, self.more_evidence()))

    def command(self, name: str) -> str:
        """The command line that runs the subcommand `name` on this variant and seed."""
        return command(name, *self.variant.replay, "--seed", self.run.seed)


def _is_of_a_diff(line: str) -> bool:
    return line.lstrip().startswith(("- ", "+ "))


def view(results: Results, may_run_code: bool) -> dict[str, Any]:
    """The variables for templates/run.html."""
    scenarios = sorted(results.scenarios, key=lambda scenario: scenario.verdict == "pass")
    variants = [variant for scenario in scenarios for variant in scenario.variants]
    artist = Artist(len(variants), may_run_code)
    return {
        "sections": [(one, Comparison(one.variants), _cards(one, artist)) for one in scenarios],
        "variants": variants,
        "checks": summary.checks_of(variants),
    }


def _cards(scenario: ScenarioResult, artist: Artist) -> list[Card]:
    variants = [variant for variant in scenario.variants if variant.runs]
    runs = _runs_to_draw(variants)
    spans_s = _time_axes([run.metrics.get("makespan_s") or 0 for run in runs])
    artist.focus = None
    cards = [
        Card(variant, run, artist.detail(variant.name, variant.scenario, run, span_s * 1e9))
        for variant, run, span_s in zip(variants, runs, spans_s, strict=True)
    ]
    share_scales(card.detail.figure for card in cards if card.detail.figure)
    return cards


def _time_axes(lengths: list[float]) -> list[float]:
    """Each run's axis length. A run shares a longer run's axis if it fills at least a third of it."""
    axes: dict[float, float] = {}
    axis = math.inf
    for length in sorted(lengths, reverse=True):
        axis = axes[length] = axis if length * 3 >= axis else length
    return [axes[length] for length in lengths]


def _runs_to_draw(variants: Sequence[VariantResult]) -> list[RunResult]:
    """One run of each variant: a breaking run if there is one, and all on the same seed where possible."""
    breaking = Counter(run.seed for variant in variants for run in variant.runs if run.violated)
    return [
        max(one.runs, key=lambda run: (run.error is None, bool(run.violated), breaking[run.seed], -run.seed))
        for one in variants
    ]
