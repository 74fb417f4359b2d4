"""Draws the course of a run over time, in the picture that suits its kind of system."""

from chaos._explain.trace import Trace
from chaos._report.html import aftermath, lanes, rates, training
from chaos._report.html.figures import PALETTE
from chaos._report.html.frame import Frame, Picture, key_of
from chaos._report.html.stacking import stacked
from chaos._report.html.states import MEANINGS, states_panel
from chaos._report.html.timeline import Timeline


def course(trace: Trace, axis_ns: float, budget: int) -> Picture:
    """The run's chart, with at most about `budget` bars and points.

    A model's axis spans at least `axis_ns`, so that variants can share a scale.
    """
    if trace.outcome.activity:
        return lanes.picture(trace, trace.outcome.activity, budget)
    frame = Frame(trace, max(axis_ns, trace.outcome.end_ns))
    if training.applies(trace):
        return training.picture(frame, budget)
    timeline = Timeline(trace, frame.unit, budget)
    panels, caption = rates.panels(frame) if rates.applies(trace) else ([states_panel(frame, budget)], "")
    panels.append(timeline.panel())
    key = frame.key() + key_of([mark for panel in panels for mark in panel.marks], MEANINGS)
    names = {mark.get("name") for mark in panels[-1].marks}
    key += [("\N{BLACK DIAMOND}", PALETTE["fault"], "goes down")] * ("down" in names)
    key += [("\N{BLACK CIRCLE}", PALETTE["damaged"], "takes effect again")] * ("again" in names)
    panels += aftermath.panels(frame)
    return Picture(stacked(frame, panels), f"{caption} {timeline.caption()}".strip(), key)
