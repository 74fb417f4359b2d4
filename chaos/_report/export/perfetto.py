"""A trace in Chrome's JSON trace event format, which Perfetto opens. Each site is shown as a process."""

import heapq
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, TextIO

import numpy as np

from chaos._core.records.ledger import What
from chaos._explain.steps import Row, Step
from chaos._explain.trace import FATES, WATCHED, Trace
from chaos._report.wording.sentences import sentence

MOST_EVENTS = 1_000_000  # of attempts, and as many again of other events; a browser tab holds little more
Event = dict[str, Any]


def write_trace(file: TextIO, trace: Trace) -> bool:
    """Returns whether the whole run is in it."""
    tracks = _Tracks()
    about = {"schema": 1, "variant": trace.variant.name, "seed": trace.run.seed, "digest": trace.run.digest}
    file.write(f'{{"displayTimeUnit": "ms", "otherData": {json.dumps(about)}, "traceEvents": [\n')
    separator = ""
    for events in (_instants, _attempts, _outages):
        for event in events(trace, tracks):
            file.write(separator + json.dumps(event))
            separator = ",\n"
    for event in tracks.names():
        file.write(separator + json.dumps(event))
        separator = ",\n"
    file.write("\n]}\n")
    return trace.is_whole and not tracks.is_cut


class _Tracks:
    """Slices on one thread must nest, so those that overlap each get a lane."""

    def __init__(self) -> None:
        self.is_cut = False
        self.processes: dict[str, int] = {}
        self.threads: dict[tuple[str, str, int], int] = {}
        self.busy: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)  # heaps of end and lane

    def place(self, process: str, thread: str, lane: int = 0) -> Event:
        return {
            "pid": self.processes.setdefault(process, len(self.processes) + 1),
            "tid": self.threads.setdefault((process, thread, lane), len(self.threads) + 1000),
        }

    def slice(self, process: str, thread: str, start_ns: int, end_ns: int) -> Event:
        """For each thread, the slices must come in the order of their starts."""
        lanes = self.busy[process, thread]
        lane = heapq.heappop(lanes)[1] if lanes and lanes[0][0] <= start_ns else len(lanes)
        heapq.heappush(lanes, (end_ns, lane))
        # Whole microseconds, since fractions could round to an overlap in a run of many months.
        times = {"ts": start_ns // 1000, "dur": end_ns // 1000 - start_ns // 1000}
        return {"ph": "X", **times, **self.place(process, thread, lane)}

    def names(self) -> Iterator[Event]:
        for name, pid in self.processes.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for process, thread, lane in list(self.threads):
            name = f"{thread} ({lane + 1})" if lane else thread
            yield {
                "ph": "M",
                "name": "thread_name",
                **self.place(process, thread, lane),
                "args": {"name": name},
            }


def _attempts(trace: Trace, tracks: _Tracks) -> Iterator[Event]:
    spans, outcome = trace.spans(), trace.outcome
    tracks.is_cut |= len(spans.began) > MOST_EVENTS
    for began, end_ns, fate, cause, _ in zip(
        *(column[:MOST_EVENTS].tolist() for column in spans), strict=True
    ):
        row = Row._make(began)
        site = trace.sites[row.site].name
        name = outcome.item_name(row.item) if row.item >= 0 else site
        yield {
            "name": f"{name}: {FATES[fate]}" if fate else name,
            "cat": FATES[fate],
            **tracks.slice(
                f"{site}, as polled" if row.detail == WATCHED else site,
                outcome.resource_name(row.resource) if row.resource >= 0 else site,
                row.time_ns,
                end_ns,
            ),
            "args": {"attempt": row.attempt} | ({"error": trace.text(cause)} if cause else {}),
        }


def _outages(trace: Trace, tracks: _Tracks) -> Iterator[Event]:
    for resource, start_ns, end_ns, why in trace.outages():
        name = trace.outcome.resource_name(resource)
        yield {"name": why, "cat": "down", **tracks.slice("down", name, start_ns, end_ns)}


def _instants(trace: Trace, tracks: _Tracks) -> Iterator[Event]:
    threads = {What.HIT: "faults", What.ACTED: "policies", What.REPORTED: "reported", What.NOTED: "remarks"}
    rows = trace.rows[np.isin(trace.rows["what"], list(threads))]
    tracks.is_cut |= len(rows) > MOST_EVENTS
    for row in map(Row._make, rows[:MOST_EVENTS].tolist()):
        thread = threads[What(row.what)]
        about = {"site": trace.sites[row.site].name} if row.site >= 0 else {}
        about |= {"item": trace.outcome.item_name(row.item)} if row.item >= 0 else {}
        about |= {"resource": trace.outcome.resource_name(row.resource)} if row.resource >= 0 else {}
        is_action = row.what == What.ACTED
        yield {
            "name": trace.text(row.text) if is_action else sentence(trace, Step([row])),
            "cat": thread,
            "ph": "i",
            "s": "t",
            "ts": row.time_ns // 1000,
            **tracks.place("what happened", thread),
            "args": about | ({"policy": trace.policies_at(row.site)[row.detail].kind} if is_action else {}),
        }
