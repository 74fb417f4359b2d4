"""The panel of a model's attempts over time.

It has a lane (a row) for each resource, and one for each site whose work holds no resource.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chaos._checks.base import quoted, subject
from chaos._explain.moments import repeated_effects
from chaos._explain.steps import Row
from chaos._explain.trace import DAMAGED, FAILED, FATES, STOPPED, SUCCEEDED, UNFINISHED, WATCHED, Spans, Trace
from chaos._report.html.figures import AXIS, PALETTE, Figure, Unit, density, faded, label, numbers, tick
from chaos._report.html.frame import Panel
from chaos._units import format_duration

_MOST_LANES = 64  # for resources; if there are more resources, several share each lane
_MOST_LABELS = 12  # the most resources' lanes that are named on the axis
_MOST_MARKS = 60  # of failures, or of outages; more are drawn as a heat map
_OTHER_WORK = -1  # an extra fate, beside `FATES`: a success at a site other than the items' main site
_COLOURS = {
    _OTHER_WORK: PALETTE["other"],
    SUCCEEDED: PALETTE["succeeded"],
    UNFINISHED: PALETTE["running"],
    STOPPED: PALETTE["skipped"],
    DAMAGED: PALETTE["damaged"],
    FAILED: PALETTE["failed"],
}


class Timeline:
    """Draws each attempt as a bar, or, if there are more than `budget`, how busy each lane was."""

    def __init__(self, trace: Trace, unit: Unit, budget: int) -> None:
        self.trace, self.unit, self.budget = trace, unit, budget
        spans = trace.spans()
        # At a site that takes no faults, such as a workflow's command, a stopped attempt has simply ended.
        takes_no_faults = np.array([not site.effects for site in trace.sites], bool)
        spans.fate[(spans.fate == STOPPED) & takes_no_faults[spans.began["site"]]] = SUCCEEDED
        took_time, is_watched = spans.end_ns > spans.began["time_ns"], spans.began["detail"] == WATCHED
        # Every failure is drawn. Two sorts of other spans are not: a success that took no time, and a WATCHED
        # span, which is a client's polling of a job that has a span of its own.
        self.spans = spans.where(
            (spans.fate == FAILED) | ~is_watched & (took_time | (spans.fate != SUCCEEDED))
        )
        self.outages = trace.outages()
        resources, sites = self.spans.began["resource"], self.spans.began["site"]
        # The resources that went down at some time.
        downed = np.array([outage[0] for outage in self.outages], np.int64)
        # A wide job runs on several nodes, but the trace names only the first. Drawn on that node's lane, it
        # would make its other nodes look idle, so all jobs then go on their site's lane (resource -1).
        self.has_wide_jobs = _has_wide_jobs(trace)
        if self.has_wide_jobs:
            resources = np.full_like(resources, -1)
            self.spans.ended_on[~np.isin(self.spans.ended_on, downed) | (self.spans.fate == SUCCEEDED)] = -1
        self.sites = np.unique(sites[resources < 0])
        used = np.concatenate([resources, self.spans.ended_on, downed])
        if summed := trace.summed:
            self.sites = np.union1d(self.sites, summed.sites(self.has_wide_jobs))
            used = used if self.has_wide_jobs else np.concatenate([used, summed.resources])
        self.resources = np.unique(used[used >= 0])
        self.resources_per_lane = max(-(-len(self.resources) // _MOST_LANES), 1)
        self.resource_lanes = -(-len(self.resources) // self.resources_per_lane)
        # If the resources' lanes are thin, a site's lane is as tall as several, so that its name fits.
        self.site_height = max(self.resource_lanes / _MOST_LABELS, 1)
        self.lanes = np.where(
            resources >= 0, self.lane_of(resources), self.resource_lanes + np.searchsorted(self.sites, sites)
        )
        self.attempts = len(self.lanes) + (summed.attempts if summed else 0)
        # A heat map replaces the bars if the attempts exceed the budget, if resources share lanes, or if the
        # trace is so long that it has only totals (`summed`) for the attempts that succeeded.
        self.is_binned = self.attempts > min(budget, len(self.lanes)) or (
            self.resources_per_lane > 1 and not self.has_wide_jobs
        )
        self.has_gone_wrong = np.isin(self.spans.fate, (STOPPED, DAMAGED, FAILED))
        self.height = 16 * max(min(self.resource_lanes, _MOST_LABELS) + len(self.sites), 2)

    def lane_of(self, resources: ArrayLike) -> NDArray[np.intp]:
        return np.searchsorted(self.resources, resources) // self.resources_per_lane

    def middle(self, lanes: ArrayLike) -> NDArray[np.float64]:
        """The y of each lane's middle. A resource's lane is 1 high, and a site's is `site_height`."""
        count = self.resource_lanes
        # The far point, a million lanes on, only sets the slope beyond the resources' lanes.
        return np.asarray(
            np.interp(np.add(lanes, 0.5), [0, count, count + 1e6], [0, count, count + 1e6 * self.site_height])
        )

    def axis(self) -> Figure:
        lanes = [*range(0, self.resource_lanes, -(-self.resource_lanes // _MOST_LABELS) or 1)]
        names = [
            self.trace.outcome.resource_name(int(self.resources[lane * self.resources_per_lane]))
            for lane in lanes
        ]
        names = [name.partition(" (")[0] for name in names]  # without a source's parameters
        noun = f"{self.trace.outcome.resource_noun} "  # a prefix that a name such as node001 does not need
        names = [name if name.removeprefix(noun).isdigit() else name.removeprefix(noun) for name in names]
        names += [self.trace.sites[site].name for site in self.sites]
        lanes += range(self.resource_lanes, self.resource_lanes + len(self.sites))
        return {
            **AXIS,
            "showgrid": False,
            "ticks": "",
            "automargin": True,
            "range": [self.resource_lanes + len(self.sites) * self.site_height or 1, 0],
            "tickvals": numbers(self.middle(np.array(lanes))),
            "ticktext": list(map(tick, names)),
            "fixedrange": True,
        }

    def panel(self) -> Panel:
        return Panel(self.height, self.axis(), self.marks(), "attempts, where they ran")

    def caption(self) -> str:
        noun, parts = self.trace.outcome.resource_noun, []
        if self.is_binned:
            parts.append(f"The {self.attempts:,} attempts are binned: the darker, the busier.")
        if self.resources_per_lane > 1:
            parts.append(f"A lane holds {self.resources_per_lane:,} {noun}s.")
        if (troubled := int(self.has_gone_wrong.sum())) > _MOST_MARKS:
            parts.append(f"The {troubled:,} that went wrong are shades of orange.")
        if self.has_wide_jobs:
            parts.append(f"Jobs span several {noun}s, so they share one lane. Each {noun} shown went down.")
        if not self.trace.is_whole:
            parts.append(f"The trace was full at {format_duration(self.trace.end_ns)}; the lanes stop there.")
        return " ".join(parts)

    def marks(self) -> list[Figure]:
        marks = [self.load()] if self.is_binned else []
        marks += self.down()
        is_dense = self.has_gone_wrong.sum() > _MOST_MARKS
        troubled = _sample(
            np.flatnonzero((self.spans.fate != SUCCEEDED) & ~(self.has_gone_wrong & is_dense)),
            self.budget // 6,
        )
        drawn = troubled if self.is_binned else np.arange(len(self.lanes))
        if is_dense:  # very thin bars would only blur the heat map of failures
            # A bar is thin if it spans less than 1/200 of the run.
            is_thin = (self.spans.end_ns - self.spans.began["time_ns"]) * 200 < self.trace.end_ns
            drawn = drawn[~(self.has_gone_wrong & is_thin)[drawn]]
        is_main = np.array([site.main for site in self.trace.sites], bool)
        is_other = (
            (self.spans.fate[drawn] == SUCCEEDED) & ~is_main[self.spans.began["site"][drawn]] & is_main.any()
        )
        for fate, colour in _COLOURS.items():
            chosen = drawn[np.where(is_other, _OTHER_WORK, self.spans.fate[drawn]) == fate]
            spans, lanes = self.spans.where(chosen), self.lanes[chosen]
            if len(chosen) and not (self.is_binned and self.resources_per_lane > 1):
                marks.append(
                    self.bars(spans.began["time_ns"], spans.end_ns, lanes, colour, self.words(spans))
                )
            # Add crosses, since a bar may be too thin to see.
            if len(chosen) and fate in (STOPPED, DAMAGED, FAILED) and not is_dense:
                marks.append(
                    self.crosses(
                        spans, np.where(spans.ended_on >= 0, self.lane_of(spans.ended_on), lanes), colour
                    )
                )
        if is_dense:
            spans, lanes = self.spans.where(self.has_gone_wrong), self.lanes[self.has_gone_wrong]
            lanes = np.where(spans.ended_on >= 0, self.lane_of(spans.ended_on), lanes)
            marks.append(self.density(spans.end_ns, lanes, PALETTE["failed"], "went wrong"))
        # Markers go on top: a node that goes down would be hidden by the cross of the work that it kills.
        marks.sort(key=lambda mark: mark.get("name") == "down")
        return marks + self.repeats()

    def repeats(self) -> list[Figure]:
        """Dots where items took effect a second time. Those attempts succeeded, so their bars look normal."""
        rows = repeated_effects(self.trace)
        is_on_resource = np.isin(rows["resource"], self.resources) & (not self.has_wide_jobs)
        has_lane = is_on_resource | np.isin(rows["site"], self.sites)
        lanes = np.where(
            is_on_resource,
            self.lane_of(rows["resource"]),
            self.resource_lanes + np.searchsorted(self.sites, rows["site"]),
        )
        shown = _sample(np.flatnonzero(has_lane), _MOST_MARKS)
        mark = {
            "name": "again",
            "mode": "markers",
            "x": numbers(rows["time_ns"][shown] / self.unit.ns),
            "y": numbers(self.middle(lanes[shown])),
            "marker": {"size": 10, "color": PALETTE["damaged"]},
            "hovertext": [
                label(f"{self.trace.outcome.item_name(item)} takes effect again")
                for item in rows["item"][shown].tolist()
            ],
            "hoverinfo": "text",
        }
        return [mark] * bool(len(shown))

    def density(
        self, times_ns: NDArray[np.int64], lanes: NDArray[np.intp], colour: str, words: str
    ) -> Figure:
        """Draws events as a density in the lower half of each lane, so that the lane's load still shows."""
        count, end_ns = self.resource_lanes + len(self.sites), max(self.trace.end_ns, 1)
        # From 20 to 150 bins: as many as the budget allows, with about three events in each.
        bins = max(min(self.budget * 4 // count, len(lanes) // len(np.unique(lanes)) // 3, 150), 20)
        cells = lanes * bins + np.minimum((times_ns / end_ns * bins).astype(np.int64), bins - 1)
        counts = np.bincount(cells, minlength=count * bins).reshape(count, bins)
        edges = np.arange(count + 1) - 0.5
        if count <= _MOST_LABELS:
            counts = np.stack([np.zeros_like(counts), counts], axis=1).reshape(2 * count, bins)
            edges = np.arange(2 * count + 1) / 2 - 0.5
        return density(counts, self.middle(edges), end_ns / bins / self.unit.ns, colour, words)

    def words(self, spans: Spans) -> list[str]:
        """The hover text of each attempt."""
        words = []
        for began, end_ns, fate, cause, ended_on in zip(*(column.tolist() for column in spans), strict=True):
            row = Row._make(began)
            what = self.trace.sites[row.site].name + subject(self.trace.outcome, row.item, ended_on)
            how = f"{FATES[fate]} after {format_duration(end_ns - row.time_ns)}"
            how += f": {quoted(self.trace.text(cause))}" if fate == FAILED else ""
            words.append(
                label(what + (f", attempt {row.attempt}" if row.attempt > 1 else "")) + "<br>" + label(how)
            )
        return words

    def bars(
        self,
        starts_ns: NDArray[np.int64],
        ends_ns: NDArray[np.int64],
        lanes: NDArray[np.intp],
        colour: str,
        words: list[str],
    ) -> Figure:
        # Bars get outlines only if the median bar spans over 1/80 of the run. Outlines hide narrower ones.
        has_outlines = bool(np.median(ends_ns - starts_ns) * 80 > self.trace.end_ns)
        return {
            "type": "bar",
            "orientation": "h",
            "meta": colour,
            "base": numbers(starts_ns / self.unit.ns),
            "x": numbers((ends_ns - starts_ns) / self.unit.ns),
            "y": numbers(self.middle(lanes)),
            "width": numbers(np.where(lanes < self.resource_lanes, 0.8, 0.8 * self.site_height)),
            "marker": {"color": colour, "line": {"color": "white", "width": 0.5 * has_outlines}},
            "hovertext": words,
            "hoverinfo": "text",
        }

    def crosses(self, spans: Spans, lanes: NDArray[np.intp], colour: str) -> Figure:
        return {
            "mode": "markers",
            "x": numbers(spans.end_ns / self.unit.ns),
            "y": numbers(self.middle(lanes)),
            "marker": {
                "symbol": "x",
                "size": 9,
                "color": colour,
                "line": {"color": "white", "width": 0.7},
            },
            "hovertext": self.words(spans),
            "hoverinfo": "text",
        }

    def down(self) -> list[Figure]:
        """The marks for outages: a bar for each, or a density if they are too many."""
        if not (outages := self.outages):
            return []
        resources, starts_ns, ends_ns = (np.array([outage[part] for outage in outages]) for part in range(3))
        lanes = self.lane_of(resources)
        # Bars can be read if each resource has its own lane, and the median bar spans 1/200 of the run.
        are_legible = (
            self.resources_per_lane == 1 and np.median(ends_ns - starts_ns) * 200 > self.trace.end_ns
        )
        if len(outages) > max(self.budget // 6 if are_legible else 0, _MOST_MARKS):
            return [self.density(starts_ns, lanes, PALETTE["lost"], "went down")]
        words = [label(f"{self.trace.outcome.resource_name(one[0])} is down: {one[3]}") for one in outages]
        onsets = {  # a short outage would be too thin to see
            "name": "down",
            "mode": "markers",
            "x": numbers(starts_ns / self.unit.ns),
            "y": numbers(self.middle(lanes)),
            "marker": {"symbol": "diamond", "size": 8, "color": PALETTE["fault"]},
            "hovertext": words,
            "hoverinfo": "text",
        }
        return [self.bars(starts_ns, ends_ns, lanes, PALETTE["lost"], words)] + [onsets] * (
            len(outages) <= _MOST_MARKS
        )

    def load(self) -> Figure:
        """A heat map of how many attempts each lane ran, on average, in each bin of time."""
        count = self.resource_lanes + len(self.sites)
        # A heat map's cell is far smaller in JSON than a bar, so eight count as one against the budget.
        bins = min(max(self.budget * 8 // count, 20), 400)
        width_ns = max(self.trace.end_ns, 1) / bins
        busy = mean_running(
            self.spans.began["time_ns"] / width_ns, self.spans.end_ns / width_ns, self.lanes, count, bins
        )
        if summed := self.trace.summed:
            edges_ns, sites = np.arange(bins + 1) * width_ns, summed.sites(self.has_wide_jobs)
            lanes = self.resource_lanes + np.searchsorted(self.sites, sites)
            busy[lanes] += summed.at_sites(sites, edges_ns, self.has_wide_jobs)
            if not self.has_wide_jobs:
                busy += summed.on_lanes(self.lane_of(summed.resources), count, edges_ns)
        busy[: self.resource_lanes] /= np.bincount(np.arange(len(self.resources)) // self.resources_per_lane)[
            :, None
        ]
        edges = np.arange(count + 1)
        return {
            "type": "heatmap",
            "meta": PALETTE["running"],
            "x0": width_ns / 2 / self.unit.ns,
            "dx": width_ns / self.unit.ns,
            "y": numbers(self.middle(edges - 0.5)),
            # Adding 0.0 turns -0.0 into 0.0.
            "z": (busy.round(2) + 0.0).tolist(),
            "zmin": 0,
            "zmax": max(
                float(busy[: count if self.has_wide_jobs else self.resource_lanes or count].max()), 0.01
            ),
            "ygap": 2 if self.resource_lanes <= 24 else 0,
            "colorscale": [[0, faded(PALETTE["running"], 0)], [1, faded(PALETTE["running"], 1)]],
            "showscale": False,
            "hovertemplate": "%{z} running, on average<extra></extra>",
        }


def mean_running(
    starts: NDArray[np.float64], ends: NDArray[np.float64], lanes: NDArray[np.intp], count: int, bins: int
) -> NDArray[np.float64]:
    """For each of `count` lanes and each bin, the mean number of spans that are open.

    `starts` and `ends` are measured in bins, and `lanes` has each span's lane. The cost is linear in the
    number of spans.
    """
    # Each start or end is split between its own bin and the next. Two spare bins take those at the far edge.
    changes = np.zeros(count * (bins + 2))
    for times, sign in ((starts, 1), (ends, -1)):
        times = np.minimum(times, bins)
        whole = times.astype(np.int64)
        cells, part = lanes * (bins + 2) + whole, times - whole
        changes += sign * (
            np.bincount(cells, 1 - part, len(changes)) + np.bincount(cells + 1, part, len(changes))
        )
    return changes.reshape(count, bins + 2).cumsum(axis=1)[:, :bins]


def _has_wide_jobs(trace: Trace) -> bool:
    """Whether any job needs more than one node."""
    workload = trace.outcome.workload
    sizes = workload.size if workload is not None and trace.kind.wide_items else None
    return sizes is not None and sizes.max() > trace.variant.plan.settings.get("node_size", 1)


def _sample(places: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """An evenly spaced sample that includes the first and the last."""
    return places if len(places) <= most else places[np.linspace(0, len(places) - 1, most).astype(np.intp)]
