"""Chooses the few steps that explain a run, out of all that went wrong in it.

A step is one attempt with all that happened to it, or a single event: see chaos/_explain/steps.py. `What` in
_core/records/ledger.pxd says what a row's `detail`, `text` and `number` hold. A remark is a NOTED row: a text
that the system adds to the trace.
"""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from chaos._checks.base import some, subject
from chaos._core.kernel.clock import Ending
from chaos._core.records.ledger import Claim, What
from chaos._engine.outcome import Outcome
from chaos._explain.moments import is_duplicated, is_misreported, repeated_effects
from chaos._explain.steps import MOST_ROWS, ROUTINE_ACTIONS, Row, Step, steps_of, troubled_steps
from chaos._explain.trace import Rows, Trace
from chaos._report.wording.sentences import sentence
from chaos._units import format_duration

Subject = tuple[int, int]  # an item and a resource, of which either may be -1
_ROUTINE = (What.BEGAN, What.REPLIED, What.CAME_UP)  # rows that are no sign of trouble
_MOST_REMARKS = 3
# For each check whose evidence is an item, the test for the item states that violate it.
_VIOLATING_STATES = {"truthful": is_misreported, "no-duplicates": is_duplicated}


class Line(NamedTuple):
    """One line of a story. Its time is empty if it is about no single moment."""

    time: str
    text: str


def culprit(trace: Trace) -> Subject | None:
    """The item or resource that the violation is most directly about."""
    outcome, violated = trace.outcome, trace.run.violated
    if fatal := [report for report in outcome.reports if report.fatal]:
        about = fatal[0].item, fatal[0].resource
        if about == (-1, -1):  # no item is named, so look for one that failed at the same instant
            rows = trace.rows[-1000:]  # the failure ended the run, so it is among the last rows
            parts = rows[
                (rows["what"] == What.ERRED) & (rows["time_ns"] == fatal[0].time_ns) & (rows["item"] >= 0)
            ]
            return (int(parts["item"][-1]), -1) if len(parts) else about
        return about
    if outcome.unfinished:
        return outcome.unfinished[0].item, outcome.unfinished[0].resource
    for check, test in _VIOLATING_STATES.items():
        if check in violated and (item := outcome.count(test)[1]) >= 0:
            return item, -1
    return (outcome.reports[0].item, outcome.reports[0].resource) if violated and outcome.reports else None


def run_story(trace: Trace, focus: Subject | None, most: int, in_full: bool = True) -> list[Line]:
    """Groups similar eventful steps, and narrates one of each group: the step of `focus`, if it has one.

    If there are more than `most` groups, the least important are dropped. Without `in_full`, a story in which
    policies act leaves out the system's own remarks.
    """
    steps, is_all = troubled_steps(trace, apart=focus[0] if focus else -1)
    if focus and focus[0] >= 0 and not is_all:
        steps = [step for step in steps if step.first.item != focus[0]]
        steps += steps_of(trace, trace.rows_of(focus[0])[:MOST_ROWS])
    notable = [step for step in steps if _is_eventful(trace, step) or _is_second_effect(trace, step, focus)]
    candidates = _one_of_each_group(notable, focus)
    if not in_full and any(step.having(What.ACTED) for step in candidates):
        candidates = [step for step in candidates if step.is_attempt or step.having(What.HIT, What.REPORTED)]
    else:
        candidates += _remarks(trace, with_background=in_full)
    candidates += _skips(trace)
    kept = sorted(candidates, key=lambda step: -_weight(step, focus))[:most]
    timed = [(_moment(step), _line(trace, step, is_all)) for step in kept] + _first_repeat(trace, kept)
    lines = [line for _, line in sorted(timed, key=lambda pair: pair[0])]
    if len(candidates) > most:
        lines.append(Line("", f"(and {some(len(candidates) - most, 'other sort')} of event)"))
    return lines


def item_story(trace: Trace, item: int, most: int) -> list[Line]:
    """Every step of the item. Repeats in a row are counted, and the middle of a long story is left out."""
    rows = trace.rows_of(item)
    steps: list[Step] = []
    for step in steps_of(trace, rows if len(rows) <= MOST_ROWS else rows[:MOST_ROWS]):
        is_alike = steps and steps[-1].likeness() == step.likeness()
        if is_alike and not (step.having(What.CLAIMED) or steps[-1].having(What.CLAIMED)):
            steps[-1].times += 1
        else:
            steps.append(step)
    lines = [_line(trace, step, len(rows) <= MOST_ROWS and trace.is_whole, follow=False) for step in steps]
    if len(lines) > most:
        lines[most // 2 : -(most // 2)] = [Line("", f"({len(lines) - most // 2 * 2:,} steps left out)")]
    return lines


def fatal_step(trace: Trace, but_for: int) -> list[Line]:
    """The line for the failure that ended the run, unless there is none or it is about the item `but_for`."""
    fatal = [report.item for report in trace.outcome.reports if report.fatal and report.item != but_for]
    if not fatal:
        return []
    steps = steps_of(trace, trace.rows_of(fatal[0])[-1000:])
    return [_line(trace, step, True) for step in steps if _is_fatal(step)]


def is_accounted_for(rows: Rows) -> bool:
    """Whether an item's rows leave it reported as done, failed or skipped."""
    claims = rows["detail"][rows["what"] == What.CLAIMED]
    return bool(len(claims) and claims[-1] != Claim.UNCLAIMED)


def has_begun(trace: Trace, rows: Rows) -> bool:
    """Whether an item's rows include an attempt at its main work."""
    return any(trace.sites[site].main for site in np.unique(rows["site"][rows["what"] == What.BEGAN]))


def ending(outcome: Outcome) -> Line:
    """A story's last line: how the run ended, and how many items succeeded, failed and so on."""
    how = {
        Ending.FINISHED: "the run ends by itself",
        Ending.ABORTED: "the run has been aborted",
        Ending.DEADLOCKED: "nothing more can happen",
        Ending.SPINNING: "the run is stopped, as it gets nowhere",
    }.get(Ending(outcome.ending), "the time limit is reached")
    metrics, total = outcome.metrics, outcome.ledger.items
    words = {"succeeded": "succeeded", "failed": "failed", "skipped": "skipped", "lost": "stranded"}
    counts = ", ".join(f"{metrics[name]:,} {word}" for name, word in words.items() if metrics[name])
    noun = outcome.item_noun + "s" * (total != 1)
    return Line(format_duration(outcome.end_ns), how + (f"; of {total:,} {noun}, {counts}" if total else ""))


def _one_of_each_group(steps: list[Step], focus: Subject | None) -> list[Step]:
    """One step for each group of similar ones, with the group's size in its `times`."""
    sorts: dict[Hashable, list[Step]] = {}
    for step in steps:
        sorts.setdefault(step.likeness(), []).append(step)
    examples = []
    for alike in sorts.values():
        examples.append(next((step for step in alike if _is_about(step, focus)), alike[0]))
        examples[-1].times = sum(step.times for step in alike)
    return examples


def _is_eventful(trace: Trace, step: Step) -> bool:
    if step.is_attempt and step.rows[-1].what == What.HIT:  # the run ended during the attempt
        return trace.faults[step.rows[-1].detail].values["effect"] in ("hang", "delay")
    if step.first.what == What.WENT_DOWN and trace.text(step.first.text) == "crashed":
        return False  # the step of the fault that crashed it already tells of this
    return any(_is_event(trace, row) for row in step.rows)


def _is_event(trace: Trace, row: Row) -> bool:
    if row.what == What.TOOK_EFFECT:
        return bool(row.detail)
    if row.what == What.CLAIMED:
        return row.detail == Claim.FAILED
    if row.what == What.ACTED:
        return trace.text(row.text) not in ROUTINE_ACTIONS
    return row.what not in (*_ROUTINE, What.NOTED)


def _is_second_effect(trace: Trace, step: Step, focus: Subject | None) -> bool:
    """Whether the step may be a duplicated effect, which makes even a good attempt worth telling."""
    is_main = step.is_attempt and trace.sites[step.first.site].main and step.first.attempt > 1
    return is_main and "no-duplicates" in trace.run.violated and _is_about(step, focus)


def _is_about(step: Step, focus: Subject | None) -> bool:
    if focus is None:
        return False
    item, resource = focus
    return step.first.item == item and (item >= 0 or step.first.resource == resource)


def _is_fatal(step: Step) -> bool:
    # A report's `number` is 1 if it ends the run.
    return any(row.number for row in step.having(What.REPORTED))


def _weight(step: Step, focus: Subject | None) -> int:
    """How much the step matters to the story: the sum of the weights of the traits that it has."""
    traits = {
        16: _is_fatal(step),
        8: _is_about(step, focus),
        5: step.first.what == What.CLAIMED,
        4: step.having(What.HIT),
        3: step.having(What.NOTED),
        2: step.having(What.ACTED, What.REPORTED),
    }
    return sum(weight for weight, holds in traits.items() if holds)


def _moment(step: Step) -> tuple[int, int]:
    """A key that sorts steps by when they ended: the time, and then the index in the trace."""
    return step.rows[-1].time_ns, step.rows[-1].place


def _first_repeat(trace: Trace, told: list[Step]) -> list[tuple[tuple[int, int], Line]]:
    """The moment and the line of the first repeated effect, unless a step in `told` shows any repeat.

    An item that is simply done again has no trouble in its steps, so nothing else would mention it.
    """
    repeats = repeated_effects(trace)
    places = [row.place for step in told for row in step.having(What.TOOK_EFFECT)]
    # The field `repeats` has nothing to do with repeated effects: `Trace` keeps each row's index in it.
    if not len(repeats) or np.isin(repeats["repeats"], places).any():
        return []
    row = Row._make(repeats[0].tolist())
    text = f"{subject(trace.outcome, row.item, row.resource).removeprefix(' for ')} takes effect again"
    more = int(trace.outcome.metrics["duplicates"]) - 1
    text += f" [{more:,} more like this]" * (more > 0)
    return [((row.time_ns, row.place), Line(format_duration(row.time_ns), text))]


def _skips(trace: Trace) -> Sequence[Step]:
    """One step that stands for all the skipped items, or none."""
    places = np.flatnonzero((trace.rows["what"] == What.CLAIMED) & (trace.rows["detail"] == Claim.SKIPPED))
    times = int(trace.outcome.metrics["skipped"]) if trace.summed else len(places)
    return [Step([Row._make(trace.rows[place].tolist())], times=times) for place in places[:1]]


def _remarks(trace: Trace, with_background: bool) -> Sequence[Step]:
    """A step for the first of each group of similar remarks, with the group's size in its `times`.

    Groups that first appear after the first fault hit may be its consequences, so a few are told. Of the
    earlier groups, only the last is told, and only `with_background`.
    """
    what = trace.rows["what"]
    places = np.flatnonzero(what == What.NOTED)
    texts, firsts, counts = np.unique(trace.rows["text"][places], return_index=True, return_counts=True)
    sorts: dict[str, Step] = {}
    for first, text, count in sorted(zip(firsts.tolist(), texts.tolist(), counts.tolist(), strict=True)):
        # Remarks are alike if they begin with the same 40 letters, not counting numbers and their units.
        sort = re.sub(r"\d\w*|\W", "", trace.text(text))[:40]
        if sort not in sorts:
            sorts[sort] = Step([Row._make(trace.rows[places[first]].tolist())], times=0)
        sorts[sort].times += count
    first_hit = int((what == What.HIT).argmax())
    before = [step for step in sorts.values() if step.first.place < first_hit]
    return before[-1:] * with_background + list(sorts.values())[len(before) :][:_MOST_REMARKS]


def _line(trace: Trace, step: Step, is_exact: bool, follow: bool = True) -> Line:
    """The step's line. Unless `is_exact`, the trace may lack similar steps, so their count is a minimum."""
    # A trace that never filled up has every remark and claim, except that a condensed one (`summed`) may lack
    # remarks about items.
    is_exact = is_exact or (trace.is_whole and step.first.what in (What.NOTED, What.CLAIMED))
    is_exact &= not (trace.summed and step.first.what == What.NOTED and step.first.item >= 0)
    more = f" [{'' if is_exact else 'at least '}{step.times - 1:,} more like this]" if step.times > 1 else ""
    return Line(format_duration(step.rows[-1].time_ns), sentence(trace, step, follow) + more)
