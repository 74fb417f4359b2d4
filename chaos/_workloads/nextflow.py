"""Reads the trace file that Nextflow's `-with-trace` writes, which has a row for each attempt of a task."""

from collections.abc import Mapping

import numpy as np

from chaos._errors import InputError
from chaos._workloads import plain
from chaos._workloads.header import Layout, fold
from chaos._workloads.roles import Choice, Role, choose
from chaos._workloads.source import Source
from chaos._workloads.table import Workload

# The run time is Nextflow's `realtime`. Its column `duration` is not used, since it includes the queue wait.
_ROLES = {
    "id": Role("task_id hash name"),
    "submit": Role("submit", timed=True),
    "duration": Role("realtime", timed=True),
    "size": Role("cpus"),
    "state": Role("status"),
    "start": Role("start", timed=True, extra=True),
    "end": Role("complete", timed=True, extra=True),
    "partition": Role("queue", extra=True),
    "memory": Role("memory", sized=True, extra=True),
}
# Column names, normalized by `fold`, by which a trace is recognised. Those in _ITS_OWN hardly occur in other
# tables. Those in _ALSO are common, and count only beside one of _ITS_OWN.
_ITS_OWN = {"hash", "nativeid", "realtime", "peakrss", "peakvmem", "rchar", "wchar"}
_ALSO = {"taskid", "process", "tag", "status", "exit", "attempt", "complete", "cpu", "mem"}


def is_trace(names: list[str]) -> bool:
    folded = set(map(fold, names))
    own = len(folded & _ITS_OWN)
    return own >= 2 or (own == 1 and len(folded & _ALSO) >= (1 if "realtime" in folded else 3))


def read(source: Source, layout: Layout, named: Mapping[str, str], zone: str | None) -> Workload:
    wanted, units = choose(layout, _ROLES, named)
    if "duration" not in wanted and not ("start" in wanted and "end" in wanted):
        raise InputError(
            f"{layout.place}: this is a Nextflow trace without realtime: add that to trace.fields. "
            'Its "duration" includes the wait in the queue; to use it even so, '
            'set columns = { duration = "duration" }'
        )
    # With `trace.raw`, times are bare milliseconds and sizes are bytes.
    units = {"memory": 1} | dict.fromkeys(("submit", "duration", "start", "end"), 1e-3) | units
    table, left_out, doubts = plain.without_totals(
        "a Nextflow trace", _ROLES, source, layout, Choice(wanted, units)
    )
    cached = np.zeros(len(table), bool)
    if "state" in table:
        cached = table["state"].shaped(lambda status: status.upper() == "CACHED")
    return plain.workload(table, left_out, doubts, zone, {"cached from an earlier run": cached})
