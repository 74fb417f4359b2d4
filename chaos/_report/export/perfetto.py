"""A trace in Chrome's JSON trace event format, which Perfetto opens. Each site is shown as a process.

Speed: the events are made from columns, and each distinct text is put into JSON once. An event's JSON is a
list of `Field`s (see tables.py), joined. A "slice" is Perfetto's word for an event with a duration.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chaos._core.records import spans as core_spans
from chaos._core.records.ledger import What
from chaos._explain.steps import Row, Step
from chaos._explain.trace import FATES, WATCHED, Rows, Trace
from chaos._report.export.tables import Field, only_rows, write_rows
from chaos._report.wording.sentences import sentence

MOST_EVENTS = 1_000_000  # of attempts, and as many again of other events; a browser tab holds little more
_THREADS = {What.HIT: "faults", What.ACTED: "policies", What.REPORTED: "reported", What.NOTED: "remarks"}
Integers = NDArray[np.int64]
CUT_SHORT = "the run is too long for one trace, which holds its start"


def write_trace(file: TextIO, trace: Trace) -> bool:
    """Writes the trace, which must have a row for every attempt. Returns whether the whole run fitted."""
    tracks = _Tracks()
    about = {"schema": 1, "variant": trace.variant.name, "seed": trace.run.seed, "digest": trace.run.digest}
    file.write(f'{{"displayTimeUnit": "ms", "otherData": {json.dumps(about)}, "traceEvents": [\n')
    for events in (_instants, _attempts, _outages):
        for fields, count in events(trace, tracks):
            write_rows(file, [*fields, b"},\n"], count)
    file.write(",\n".join(map(json.dumps, tracks.names())) + "\n]}\n")
    return trace.is_whole and not tracks.is_cut


class _Tracks:
    """The processes and threads that Perfetto shows.

    Slices on one thread must nest, so slices that overlap are spread over several threads, called lanes here.
    """

    def __init__(self) -> None:
        self.is_cut = False  # whether events beyond `MOST_EVENTS` were left out
        self.processes: dict[str, int] = {}  # process ids, by name
        self.threads: list[tuple[int, str]] = []  # process id and name; a thread's id is 1000 plus its index

    def add(self, process: str, thread: str) -> bytes:
        """Adds a thread, and returns the JSON keys that put an event on it."""
        self.threads.append((self.processes.setdefault(process, len(self.processes) + 1), thread))
        return b'"pid":%d,"tid":%d' % (self.threads[-1][0], len(self.threads) + 999)

    def slices(
        self, places: list[tuple[str, str]], place: Integers, starts_ns: Integers, ends_ns: Integers
    ) -> list[Field]:
        """The fields of slices, sorted by start. `place` indexes `places`, the (process, thread) pairs."""
        starts_ns, ends_ns = np.ascontiguousarray(starts_ns), np.ascontiguousarray(ends_ns)
        by_end = np.argsort(ends_ns, kind="stable")
        lanes = np.frombuffer(core_spans.lanes(place, starts_ns, ends_ns, by_end), np.int32).astype(np.int64)
        place_of_lane = np.zeros(lanes.max(initial=-1) + 1, np.int64)
        place_of_lane[lanes] = place
        keys, counts = [], [0] * len(places)
        for at in place_of_lane.tolist():
            counts[at] += 1
            keys.append(self.add(places[at][0], places[at][1] + f" ({counts[at]})" * (counts[at] > 1)))
        # Whole microseconds, since fractions could round to an overlap in a run of many months.
        starts_us = starts_ns // 1000
        return [b'"ph":"X","ts":', starts_us, b',"dur":', ends_ns // 1000 - starts_us, b",", (keys, lanes)]

    def names(self) -> Iterator[dict[str, Any]]:
        for name, pid in self.processes.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for tid, (pid, name) in enumerate(self.threads, 1000):
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}}


def _text(text: str) -> bytes:
    """The text escaped for JSON, without the quotation marks."""
    return json.dumps(text)[1:-1].encode()


def _distinct(*columns: ArrayLike) -> tuple[Integers, Integers]:
    """Finds the distinct rows of the columns. Returns the first index of each, and each row's group."""
    # Each row's values are packed into one integer key. Before the keys would overflow, they are replaced by
    # their ranks.
    keys = np.zeros(np.shape(columns[0]), np.int64)
    for column in map(np.asarray, columns):
        if len(keys) and (least := int(column.min())) < (most := int(column.max())):
            if (int(keys.max()) + 1) * (most - least + 1) >= 2**63:
                keys = np.unique(keys, return_inverse=True)[1]
            keys = keys * (most - least + 1) + (column - least)
    if keys.max(initial=0) > 4 * len(keys):  # too sparse for a table with an entry for each possible key
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    firsts = np.full(keys.max(initial=0) + 1, -1)  # Speed: a table of all the keys avoids sorting
    firsts[keys[::-1]] = np.arange(len(keys))[::-1]
    return firsts[firsts >= 0], (np.cumsum(firsts >= 0) - 1)[keys]


def _text_field(words: Callable[..., bytes], *columns: NDArray[Any]) -> tuple[list[bytes], Integers]:
    """A field of texts. `words` makes a text from a row's values, once for each distinct combination."""
    firsts, codes = _distinct(*columns)
    return list(map(words, *(column[firsts].tolist() for column in columns))), codes


def _item_names(trace: Trace, items: NDArray[np.int32], otherwise: Field) -> list[Field]:
    """The fields that name the rows' items, or `otherwise`. Either all rows have an item, or none has."""
    outcome = trace.outcome
    if items[0] < 0:
        return [otherwise]
    ids = items if outcome.item_ids is None else np.asarray(outcome.item_ids)[items]
    if ids.dtype.kind == "i" and not outcome.item_aliases:
        return [_text(f"{outcome.item_noun} "), ids.astype(np.int64)]
    return [_text_field(lambda item: _text(outcome.item_name(item)), items)]


def _by_having_item(items: NDArray[np.int32]) -> Iterable[slice | Integers]:
    """Splits rows into those with an item and those without, since they are named differently."""
    has_item = items >= 0
    if has_item.any() and not has_item.all():
        return np.flatnonzero(has_item), np.flatnonzero(~has_item)
    return [slice(None)] * (len(items) > 0)


def _attempts(trace: Trace, tracks: _Tracks) -> Iterator[tuple[list[Field], int]]:
    spans, outcome = trace.spans(), trace.outcome
    tracks.is_cut |= len(spans.began) > MOST_EVENTS
    began, ends_ns, fates, causes, _ = spans.where(slice(MOST_EVENTS))
    sites, items, resources = (np.ascontiguousarray(began[name]) for name in ("site", "item", "resource"))
    firsts, place = _distinct(sites, began["detail"] == WATCHED, resources)
    places = [
        (
            trace.sites[row.site].name + ", as polled" * (row.detail == WATCHED),
            outcome.resource_name(row.resource) if row.resource >= 0 else trace.sites[row.site].name,
        )
        for row in map(Row._make, began[firsts].tolist())
    ]
    # All that follows the item's name. The name ends in the fate, unless that is FATES[0], a success.
    rest: list[Field] = [
        (
            [f'{f": {fate}" * (at > 0)}","cat":"{fate}",'.encode() for at, fate in enumerate(FATES)],
            fates.astype(np.int64),
        ),
        *tracks.slices(places, place, began["time_ns"], ends_ns),
        b',"args":{"attempt":',
        began["attempt"].astype(np.int64),
        _text_field(lambda cause: b',"error":"%s"}' % _text(trace.text(cause)) if cause else b"}", causes),
    ]
    site_names = [_text(site.name) for site in trace.sites]
    for rows in _by_having_item(items):
        name = _item_names(trace, items[rows], (site_names, sites[rows].astype(np.int64)))
        yield [b'{"name":"', *name, *only_rows(rest, rows)], len(items[rows])


def _outages(trace: Trace, tracks: _Tracks) -> Iterator[tuple[list[Field], int]]:
    if outages := sorted(trace.outages(), key=lambda outage: outage[1]):
        resources, starts_ns, ends_ns = (np.array([outage[part] for outage in outages]) for part in range(3))
        firsts, place = _distinct(resources)
        places = [("down", trace.outcome.resource_name(one)) for one in resources[firsts].tolist()]
        reasons = [_text(outage[3]) for outage in outages], np.arange(len(outages))
        yield (
            [b'{"name":"', reasons, b'","cat":"down",', *tracks.slices(places, place, starts_ns, ends_ns)],
            len(outages),
        )


def _instants(trace: Trace, tracks: _Tracks) -> Iterator[tuple[list[Field], int]]:
    places = np.flatnonzero(np.isin(trace.rows["what"], list(_THREADS), kind="table"))
    tracks.is_cut |= len(places) > MOST_EVENTS
    instants = trace.rows[places[:MOST_EVENTS]]
    for what, thread in _THREADS.items():
        if len(alike := instants[instants["what"] == what]):
            head = f'","cat":"{thread}","ph":"i","s":"t",'.encode() + tracks.add("what happened", thread)
            for rows in (alike[chosen] for chosen in _by_having_item(alike["item"])):
                yield (
                    [
                        b'{"name":"',
                        _names(trace, rows),
                        head,
                        b',"ts":',
                        rows["time_ns"] // 1000,
                        *_args(trace, rows),
                    ],
                    len(rows),
                )


def _names(trace: Trace, rows: Rows) -> Field:
    """The names of instant events of one sort, computed only from the fields that affect the wording."""
    what = rows["what"][0]
    if what == What.ACTED:
        return _text_field(lambda text: _text(trace.text(text)), rows["text"])
    shown = (
        ("detail", "resource")
        if what == What.HIT
        else ("number", "site", "item", "resource", "detail", "text")
    )
    firsts, codes = _distinct(*(rows[name] for name in shown))
    return [_text(sentence(trace, Step([Row._make(row)]))) for row in rows[firsts].tolist()], codes


def _args(trace: Trace, rows: Rows) -> list[Field]:
    """The fields for the `args` of instant events. The rows are of one sort, and all or none have an item."""
    is_action, has_item = rows["what"][0] == What.ACTED, rows["item"][0] >= 0

    # The closing brace is left off, so that the item can follow. `place` is a policy's index at its site.
    def others(site: int, resource: int, place: int) -> bytes:
        about = {"site": trace.sites[site].name} if site >= 0 else {}
        about |= {"resource": trace.outcome.resource_name(resource)} if resource >= 0 else {}
        about |= {"policy": trace.policies_at(site)[place].kind} if is_action else {}
        return json.dumps(about)[:-1].encode() + b"," * bool(about and has_item)

    item = [b'"item":"', *_item_names(trace, rows["item"], b""), b'"'] if has_item else []
    return [b',"args":', _text_field(others, rows["site"], rows["resource"], rows["detail"]), *item, b"}"]
