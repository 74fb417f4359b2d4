"""The picture of one long job: its saved progress, where its time went, and the spare nodes in use."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chaos._checks.base import some
from chaos._explain.moments import deadline_ns
from chaos._explain.trace import SUCCEEDED, Spans, Trace
from chaos._report.html.figures import PALETTE, Figure, faded, numbers
from chaos._report.html.frame import Frame, Panel, Picture, named, scale
from chaos._report.html.stacking import stacked
from chaos._report.html.timeline import mean_running

_BINS = 150  # along the time axis
_FEW_ATTEMPTS = 40  # with more, the panel of where the time went has wider bins, to show the trend
_SHORTAGE_COLOUR = "#b98600"
Floats = NDArray[np.float64]


def applies(trace: Trace) -> bool:
    """Whether the run is a single cluster job that saves checkpoints or was retried, with a full trace."""
    outcome = trace.outcome
    saves = any(policy.kind == "checkpoint" for policy in trace.variant.plan.policies)
    is_one_job = trace.kind.wide_items and outcome.ledger.items == 1 and outcome.workload is not None
    return is_one_job and trace.is_whole and outcome.end_ns > 0 and (saves or outcome.metrics["attempts"] > 1)


def picture(frame: Frame, budget: int) -> Picture:
    trace = frame.trace
    assert trace.outcome.workload is not None
    spans = trace.spans()
    spans = spans.where(np.array([site.main for site in trace.sites])[spans.began["site"]])
    work_ns = int(trace.outcome.workload.duration_ns[0])
    # The `text` of an attempt's first row is the share of the work that is saved, in billionths. What an
    # attempt starts from is also what the previous one had saved when it ended.
    before = spans.began["text"] / 1e9
    after = np.append(before[1:], np.where(spans.fate[-1:] == SUCCEEDED, 1, np.nan))
    panels = [
        _progress(frame, spans, before, after, work_ns, budget),
        _shares(frame, spans, (after - before) * work_ns),
        _spares(frame),
    ]
    caption = "Saved work is read at each restart. Lost time is work to redo, saves, restores and hangs."
    caption += " What an unfinished last attempt saved is unknown." * bool(np.isnan(after).any())
    return Picture(stacked(frame, panels), caption, frame.key())


def _progress(frame: Frame, spans: Spans, before: Floats, after: Floats, work_ns: int, budget: int) -> Panel:
    """The panel of saved work over time, beside the ideal of a run that loses nothing.

    `before` and `after` are the shares of the work that were saved at each attempt's start and end.
    """
    times_ns = np.column_stack([spans.began["time_ns"], spans.end_ns]).ravel()
    saved = np.column_stack([before, after]).ravel()
    times_ns, saved = times_ns[~np.isnan(saved)], saved[~np.isnan(saved)]
    if len(saved) > (most := max(budget // 4, 2)):
        places = np.linspace(0, len(saved) - 1, most).astype(np.intp)
        times_ns, saved = times_ns[places], saved[places]

    def line(name: str, x: ArrayLike, y: ArrayLike, **style: object) -> Figure:
        shown = {"mode": "lines", "line": style, "hovertemplate": "%{y:.1%} %{fullData.name}<extra></extra>"}
        return {"name": name, "x": numbers(np.divide(x, frame.unit.ns)), "y": numbers(y), **shown}

    start_ns = int(times_ns[0]) if len(times_ns) else 0
    marks = [
        line("saved", times_ns, saved, color=PALETTE["succeeded"], width=2.5),
        line(
            "if nothing were lost",
            [start_ns, start_ns + work_ns],
            [0, 1],
            color=PALETTE["lost"],
            width=1.2,
            dash="dash",
        ),
    ]
    labels = []
    due_ns, words, colour = deadline_ns(frame.trace), "past the deadline", PALETTE["broken"]
    if due_ns is None:
        due_ns, words, colour = start_ns + work_ns, "later than the ideal", PALETTE["lost"]
    if len(saved) and saved[-1] == 1 and (late_ns := int(times_ns[-1]) - due_ns) > 0:
        late = frame.text_at(times_ns[-1], 1.1, f"{frame.when(late_ns)} {words}", colour, -4)
        labels.append(late | {"xanchor": "right"})
    title = f"{named(PALETTE['succeeded'], 'saved work')}, and {named(PALETTE['lost'], 'the ideal')}"
    return Panel(140, scale(tickformat=".0%", range=[-0.03, 1.18], dtick=0.25), marks, title, labels)


def _shares(frame: Frame, spans: Spans, gained_ns: Floats) -> Panel:
    """The panel of where the time went.

    `gained_ns` is the work that each attempt added to the checkpoint, or NaN if the attempt is unfinished. It
    is taken to be spread evenly over the attempt.
    """
    end_ns = frame.trace.outcome.end_ns
    bins = _BINS if len(gained_ns) <= _FEW_ATTEMPTS else _BINS // 3
    edges_ns = np.linspace(0, end_ns, bins + 1)
    times_ns = np.column_stack([spans.began["time_ns"], spans.end_ns]).ravel()

    def spread(amounts_ns: Floats) -> Floats:
        """Each bin's share of time, if each attempt's amount is spread evenly from its start to its end."""
        sums = np.repeat(np.append(0, amounts_ns.cumsum()), 2)[1:-1]
        by_edge_ns: Floats = np.interp(edges_ns, np.append(0, times_ns), np.append(0, sums))
        return np.diff(by_edge_ns) / (end_ns / bins)

    lengths_ns = (spans.end_ns - spans.began["time_ns"]).astype(float)
    running, unknown = spread(lengths_ns), spread(np.where(np.isnan(gained_ns), lengths_ns, 0))
    kept = spread(np.clip(np.nan_to_num(gained_ns), 0, lengths_ns))
    parts = [
        ("useful", kept, PALETTE["succeeded"]),
        ("lost", running - kept - unknown, PALETTE["failed"]),
        ("unknown", unknown, PALETTE["other"]),
        ("too few nodes", 1 - running, _SHORTAGE_COLOUR),
    ]
    parts = [
        (name, np.clip(shares, 0, 1).round(4), colour)
        for name, shares, colour in parts
        if shares.max() > 1e-4
    ]
    marks = [
        frame.curve(name, shares, end_ns / bins, colour, width=0, shape="hvh")
        | {
            "stackgroup": "time",
            "fillcolor": colour,
            "hovertemplate": "%{y:.1%} %{fullData.name}<extra></extra>",
        }
        for name, shares, colour in parts
    ]
    names = ", ".join(
        named(colour, f"{name} {shares.mean():.0%}")
        for name, shares, colour in parts
        if shares.mean() >= 0.005
    )
    return Panel(70, scale(tickformat=".0%", range=[0, 1], dtick=0.5), marks, f"time: {names}")


def _spares(frame: Frame) -> Panel:
    """The panel of how many nodes are down, beside the number of nodes that the job can spare."""
    trace, plan = frame.trace, frame.trace.variant.plan
    assert trace.outcome.workload is not None
    size = 1 if trace.outcome.workload.size is None else int(trace.outcome.workload.size[0])
    # The machine's nodes, less the job's. `size // -node_size` is minus the job's nodes, rounded up.
    spares = (trace.kind.resource_count(plan) or 0) + size // -plan.settings.get("node_size", 1)
    width_ns = trace.outcome.end_ns / _BINS
    starts_ns, ends_ns = np.array([outage[1:3] for outage in trace.outages()], float).reshape(-1, 2).T
    mean = mean_running(starts_ns / width_ns, ends_ns / width_ns, np.zeros(len(ends_ns), np.intp), 1, _BINS)[
        0
    ].round(3)
    # The peak in each bin is either at its start, or just after a node went down.
    moments_ns = np.append(np.arange(_BINS) * width_ns, starts_ns)
    down = np.searchsorted(np.sort(starts_ns), moments_ns, "right") - np.searchsorted(
        np.sort(ends_ns), moments_ns, "right"
    )
    most = np.zeros(_BINS)
    bins = np.append(np.arange(_BINS), np.minimum(starts_ns / width_ns, _BINS - 1)).astype(np.intp)
    np.maximum.at(most, bins, down)
    marks = [
        frame.curve("nodes down, at most", most, width_ns, PALETTE["other"], width=0, shape="hvh")
        | {"fill": "tozeroy", "fillcolor": faded(PALETTE["other"], 0.5)},
        frame.curve("nodes down, on average", mean, width_ns, PALETTE["fault"], width=1.2),
        frame.curve("spares", np.full(_BINS, spares), width_ns, _SHORTAGE_COLOUR, dash="dash"),
    ]
    down_words = f"nodes down ({named(PALETTE['fault'], 'mean')}, {named(PALETTE['other'], 'peak')})"
    title = f"{down_words} and {named(_SHORTAGE_COLOUR, some(spares, 'spare'))}"
    return Panel(80, scale(nticks=4, **({"dtick": 1} if max(most.max(), spares) < 4 else {})), marks, title)
