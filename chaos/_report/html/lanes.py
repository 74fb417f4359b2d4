"""The picture of real code: a lane for the command, each job, node and output, above the baseline's.

A lane is one row of the chart. The baseline is the run of the same seed without faults.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from chaos._core.kernel.clock import Ending
from chaos._engine.activity import Activity, Instant, Lane, Message, Period
from chaos._explain.trace import Trace
from chaos._report.html import lane_choice
from chaos._report.html.figures import AXIS, PALETTE, Figure, label, sparse, tick
from chaos._report.html.flaws import flaws
from chaos._report.html.frame import Frame, Key, Panel, Picture, key_of
from chaos._report.html.stacking import stacked
from chaos._report.html.states import states_panel
from chaos._units import format_duration

_LANE_HEIGHT, _BINS = 20, 110  # a lane's height in pixels, and the most marks along it
# For each state of a period, its colour's name in `PALETTE`. `_MEANINGS` has the legend's words for those.
_COLOURS = {
    "waiting": "waiting",
    "running": "running",
    "succeeded": "succeeded",
    "failed": "failed",
    "stopped": "skipped",
    "down": "lost",
}
_MEANINGS = {
    "waiting": "queued",
    "running": "running",
    "succeeded": "ran, and succeeded",
    "failed": "failed",
    "skipped": "cancelled",
    "lost": "down",
}
_MESSAGE_COLOUR, _WRITE_COLOUR = "#4b5563", "#009e73"
_ROOM = 1.22  # the axis is this many times as long as the run, to leave room for labels after the bars


def picture(trace: Trace, run: Activity, budget: int) -> Picture:
    baseline = trace.outcome.baseline_activity
    frame = Frame(trace, lane_choice.axis_ns(trace, run, baseline), room=_ROOM)
    flawed = flaws(trace, run, baseline) if baseline else {}
    files = lane_choice.files_of(run, baseline, flawed)
    own = _Lanes(frame, run, files, budget // 2, lane_choice.outages_of(trace), flawed if baseline else None)
    panels = [own.panel("<b>with the faults</b>" if baseline else "")]
    if not run.jobs_are_items and trace.outcome.ledger.items:
        panels.append(states_panel(frame, budget))
    if baseline:
        panels.append(
            _Lanes(frame, baseline, files, budget // 2, {}, None)
            .panel("<b>baseline</b>: the same seed, no faults")
            ._replace(is_baseline=True)
        )
    key = frame.key() + key_of([mark for panel in panels for mark in panel.marks], _MEANINGS) + own.key()
    caption = own.caption + " An arrow stands for the messages near it in time." * (len(run.messages) > _BINS)
    if run.end_ns > frame.edge_ns:
        caption += f" It stays so until it is stopped, at {frame.when(run.end_ns)}."
    return Picture(stacked(frame, panels), caption.strip(), key)


def _bad_endings(job: Lane) -> list[Period]:
    """The job's periods that ended in some other way than success."""
    return [one for one in job.periods if one.words and one.state != "succeeded"]


class _Lanes:
    """Draws one run's panel, with about `budget` bars and points.

    `files` names the files that get lanes. `outages` has the periods in which each node was down, and under
    "main" those of the main command. `flawed` has the labels of the wrong files, by name, or is None if this
    run is not compared with a baseline.
    """

    def __init__(
        self,
        frame: Frame,
        run: Activity,
        files: list[str],
        budget: int,
        outages: dict[str, list[Period]],
        flawed: Mapping[str, str] | None,
    ) -> None:
        self._frame, self._run, self._budget = frame, run, budget
        self._has_baseline, self._flawed = flawed is not None, flawed or {}
        command = Lane("command", run.command.periods + outages.get("main", []), [])
        of_nodes = {name: periods for name, periods in outages.items() if name != "main"}
        jobs, nodes = lane_choice.jobs_of(run), lane_choice.nodes_of(run, of_nodes)
        count = len({*of_nodes, *(lane.name for lane in run.nodes)})
        self.caption = f"Of {count:,} nodes, {len(nodes)} are shown." * (count > len(nodes))
        written = {lane.name: lane for lane in run.files}
        self._files = [written.get(name) or Lane(name, [], []) for name in files]
        # Apart from the scheduler's and the files', a lane's instants are losses of data.
        disks = [
            Lane(f"{one.name}'s disk", [], one.instants) for one in (run.command, *nodes) if one.instants
        ]
        self._lanes = [command, *[run.scheduler] * bool(run.scheduler.instants)]
        self._job_rows = self._add(jobs, self._is_rerun)
        node_rows = self._add([lane._replace(instants=[]) for lane in nodes])
        self._disk_rows = self._add(disks)
        self._file_rows = self._add(self._files, lambda lane: lane.name in self._flawed)
        # The row of each node that can send messages. The command's lane, row 0, stands for the login node.
        self._rows = {run.command.name: 0} | {self._lanes[row].name: row for row in node_rows}
        self._messages = [
            one
            for one in run.messages
            if one.sender != one.receiver and {one.sender, one.receiver} <= self._rows.keys()
        ]

    def _add(self, lanes: list[Lane], has_note: Callable[[Lane], bool] = lambda _: False) -> list[int]:
        """Appends the lanes, and returns their rows. If `has_note(lane)`, a row for its label follows."""
        rows = []
        for lane in lanes:
            rows.append(len(self._lanes))
            self._lanes += [lane, *[Lane("", [], [])] * has_note(lane)]
        return rows

    def _is_rerun(self, lane: Lane) -> bool:
        """Whether the lane is of one job, which succeeded after an attempt that did not."""
        return bool(_bad_endings(lane)) and lane.periods[-1].state == "succeeded" and lane in self._run.jobs

    def panel(self, title: str) -> Panel:
        axis = {
            **AXIS,
            "showgrid": False,
            "automargin": True,
            "fixedrange": True,
            "range": [len(self._lanes) - 0.5, -0.5],
            "tickvals": list(range(len(self._lanes))),
            "ticktext": [tick(lane.name) for lane in self._lanes],
        }
        marks = [*self._bars(), *self._arrows(), *self._instants()]
        return Panel(
            (_LANE_HEIGHT + 12 * bool(self._messages)) * len(self._lanes),
            axis,
            marks,
            title,
            list(self._labels()),
        )

    def _bars(self) -> Iterator[Figure]:
        x, most = self._frame.x, max(self._budget // len(self._lanes), 20)
        placed = [(row, one) for row, lane in enumerate(self._lanes) for one in lane.periods[-most:]]
        for state, colour in _COLOURS.items():
            if chosen := [(row, one, self._end_ns(one)) for row, one in placed if one.state == state]:
                least_ns = self._frame.axis_ns / 300 * (state != "waiting")  # so that a short bar is visible
                yield {
                    "type": "bar",
                    "orientation": "h",
                    "name": state,
                    "meta": PALETTE[colour],
                    "base": [x(one.start_ns) for _, one, _ in chosen],
                    "x": [x(max(end_ns - one.start_ns, least_ns)) for _, one, end_ns in chosen],
                    "y": [row for row, _, _ in chosen],
                    "width": 0.45 if self._messages else 0.7,
                    "marker": {"color": PALETTE[colour], "line": {"width": 0}},
                    "hovertext": [
                        label(
                            f"{self._lanes[row].name}, {format_duration(one.start_ns)} to "
                            f"{format_duration(end_ns)}: {one.words or state}"
                        )
                        for row, one, end_ns in chosen
                    ],
                    "hoverinfo": "text",
                }

    def _end_ns(self, period: Period) -> int:
        return self._run.end_ns if period.end_ns is None else period.end_ns

    def _thinned(self, times_ns: Sequence[int], series: int) -> Iterator[tuple[int, str]]:
        """Yields the index of each time that gets a mark, with a note of how many others it stands for.

        `series` is the number of series of marks that share the budget.
        """
        bins = max(min(_BINS, self._budget // (2 * series)), 10)
        # If the marks are few, much finer bins keep them separate for readers who zoom in.
        bins *= 100 if len(times_ns) <= bins else 1
        # Times far beyond the right edge all fall in one bin, out of sight.
        firsts, counts = sparse(
            np.minimum(times_ns, int(1.1 * self._frame.edge_ns)), self._frame.axis_ns, bins
        )
        for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
            yield first, f" (and {count - 1:,} more here)" * (count > 1)

    def _marker(self, row: int, has_failed: bool) -> tuple[str, str]:
        """The symbol and colour of an instant in that row."""
        if row in self._disk_rows:
            return "square-open", PALETTE["failed"]
        if row in self._file_rows:
            return "diamond", PALETTE["failed"] if self._lanes[row].name in self._flawed else _WRITE_COLOUR
        return ("x", PALETTE["failed"]) if has_failed else ("circle", _MESSAGE_COLOUR)

    def _instants(self) -> Iterator[Figure]:
        for row, lane in enumerate(self._lanes):
            for has_failed in (False, True):
                own: list[Instant] = [one for one in lane.instants if one.has_failed == has_failed]
                if not own:
                    continue
                shown = [(own[at], more) for at, more in self._thinned([one.time_ns for one in own], 4)]
                symbol, colour = self._marker(row, has_failed)
                yield {
                    "name": label(lane.name),
                    "mode": "markers",
                    "x": [self._frame.x(one.time_ns) for one, _ in shown],
                    "y": [row] * len(shown),
                    "marker": {"symbol": symbol, "size": 5 if symbol == "circle" else 8, "color": colour},
                    "hovertext": [label(one.words + more) for one, more in shown],
                    "hoverinfo": "text",
                }

    def _arrows(self) -> Iterator[Figure]:
        """The arrows for messages. Lost or reset ones come last, so that they are drawn on top."""
        series: dict[tuple[bool, str, str], list[Message]] = defaultdict(list)
        for one in self._messages:
            series[one.kind in ("lost", "reset"), one.sender, one.receiver].append(one)
        for (is_bad, sender, receiver), own in sorted(series.items()):
            start, end = self._rows[sender], self._rows[receiver]
            # An arrow stops this far short of the middle of each lane, at the edge of its bar.
            inset = 0.22 if end > start else -0.22
            shown = [(own[at], more) for at, more in self._thinned([one.time_ns for one in own], len(series))]
            times = [self._frame.x(one.time_ns) for one, _ in shown]
            colour = PALETTE["failed"] if is_bad else _MESSAGE_COLOUR
            yield {
                "mode": "lines",
                "x": [value for x in times for value in (x, x, None)],
                "y": [start + inset, end - inset, None] * len(times),
                "line": {"color": colour, "width": 1.5 if is_bad else 0.6},
                "opacity": 1 if is_bad else 0.8 if len(series) <= 4 else 0.3,
                "hoverinfo": "skip",
            }
            yield {
                "name": label(f"{sender} to {receiver}"),
                "mode": "markers",
                "x": times,
                "y": [end - 1.4 * inset] * len(times),
                "marker": {
                    "symbol": "x" if is_bad else f"triangle-{'down' if end > start else 'up'}",
                    "size": 8 if is_bad else 5,
                    "color": colour,
                },
                "hovertext": [
                    label(
                        f"{sender} to {receiver}, port {one.port}: {one.kind}"
                        + f", {one.size:,} bytes" * (one.size > 0)
                        + more
                    )
                    for one, more in shown
                ],
                "hoverinfo": "text",
            }

    def _labels(self) -> Iterator[Figure]:
        """The words beside the lanes: how the command and the jobs ended, and which data is lost or wrong."""

        def beside(time_ns: int, row: int, words: str, is_bad: bool) -> Figure:
            colour = PALETTE["broken"] if is_bad else PALETTE["fault"]
            return self._frame.text_at(time_ns, row, label(words[:80]), colour, 6)

        def below(time_ns: int, row: int, words: str) -> Figure:
            return beside(time_ns, row, words, True) | {"xshift": -6, "yshift": -15}

        for last in self._run.command.periods[-1:]:
            is_hung = last.end_ns is None and self._frame.trace.outcome.ending != Ending.FINISHED
            words = last.words.replace("exited with", "exit") or (
                "never exits" if is_hung else "still running"
            )
            yield beside(self._end_ns(last), 0, words, is_hung or last.state == "failed")
        for row, lane in enumerate(self._lanes[1:], 1):
            end_ns = max(map(self._end_ns, lane.periods), default=0)
            if row in self._job_rows and (endings := _bad_endings(lane)):
                times = sum(one.words == endings[-1].words for one in endings)
                words = endings[-1].words + f" \N{MULTIPLICATION SIGN}{times:,}" * (times > 1)
                if self._is_rerun(lane):
                    words += (
                        f", then a rerun succeeds in {self._frame.when(end_ns - lane.periods[-1].start_ns)}"
                    )
                    yield below(self._end_ns(endings[-1]), row, words)
                else:
                    yield beside(end_ns, row, words, True)
            elif any(one.state == "down" and one.end_ns == self._run.end_ns for one in lane.periods):
                yield beside(end_ns, row, "still down", True)
        for row in self._disk_rows:
            loss = self._lanes[row].instants[0]
            first_file, *others = loss.files
            words = f"loses data in {first_file}" + f" and {len(others):,} more" * bool(others)
            yield beside(loss.time_ns, row, words, True)
        made = {lane.name for lane in self._run.files}
        for row, lane in zip(self._file_rows, self._files, strict=True):
            if lane.name in self._flawed:
                time_ns = lane.instants[0].time_ns if lane.instants else self._run.end_ns
                yield below(time_ns, row, self._flawed[lane.name])
            elif self._has_baseline and lane.name not in made:
                yield beside(0, row, "never written", True)

    def key(self) -> Key:
        calls = self._run.scheduler.instants
        entries = {
            ("\N{BLACK CIRCLE}", _MESSAGE_COLOUR, "a scheduler command"): calls,
            ("\N{HEAVY MULTIPLICATION X}", PALETTE["failed"], "a failed scheduler command"): any(
                one.has_failed for one in calls
            ),
            ("\N{DOWNWARDS ARROW}", _MESSAGE_COLOUR, "a message"): self._messages,
            ("\N{HEAVY MULTIPLICATION X}", PALETTE["failed"], "a lost or reset message"): any(
                one.kind in ("lost", "reset") for one in self._messages
            ),
            ("\N{WHITE SQUARE}", PALETTE["failed"], "a loss of unsynced data"): self._disk_rows,
            ("\N{BLACK DIAMOND}", _WRITE_COLOUR, "a write"): self._files,
            ("\N{BLACK DIAMOND}", PALETTE["failed"], "a write to a file that ends up wrong"): any(
                lane.instants for lane in self._files if lane.name in self._flawed
            ),
        }
        return [entry for entry, is_used in entries.items() if is_used]
