"""Turns a scheduler's log into the workload that replays it."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chaos._workloads.assemble import assemble, keep, nanoseconds, sizes
from chaos._workloads.column import Column, Mask
from chaos._workloads.job_log import REASONS, JobLog
from chaos._workloads.table import Workload


def workload(log: JobLog, zone: str | None = None) -> Workload:
    """Builds a workload from the last attempt of every job that ran and ended."""
    left_out = dict(log.left_out)
    runtime: NDArray[Any] = log.elapsed_s()
    size: NDArray[Any] = log.processors() if log.size_roles() else np.ones(len(log))
    submit: NDArray[Any] = log.microseconds("submit")[0] if log.has("submit") else np.zeros(len(log))
    submit_shift_s, duration_shift_s, zone, notes = log.clock_shifts(zone, submit)
    runtime, submit = runtime + duration_shift_s, submit + submit_shift_s * 1e6
    del submit_shift_s, duration_shift_s
    kept = keep(
        {
            "a job that has a later row": ~log.last(),
            "a range of array tasks, not one job": log.ids.shaped(lambda shape: "[" in shape),
            **_unfinished(log),
            "no positive runtime": ~(runtime > 0),
            "no positive size": ~(size > 0),
            "no submit time": np.isnan(submit),
        },
        left_out,
    )
    ids = _distinct_ids(log).only(kept) if len(kept) < len(log) else _distinct_ids(log)
    # Memory use peaks here for a large log, so rebind each name to free the old array before the next is
    # made.
    runtime = nanoseconds(runtime[kept], "the elapsed time", ids.place)
    size = sizes(size[kept], ids.place)
    submit = submit[kept]
    submit = nanoseconds((submit - submit.min()) / 1e6, "the time since the first submit", ids.place)
    return assemble(
        ids,
        runtime,
        submit_ns=submit,
        size=size,
        estimate_ns=nanoseconds(np.nan_to_num(log.limit_s()[kept]), "the time limit", ids.place),
        left_out=left_out,
        read_as=log.table.described(_sources(log)),
        doubts=notes,
        log=log,
        time_zone=zone,
        rows=kept,
    )


def _sources(log: JobLog) -> dict[str, str]:
    """For each field of the workload, the log's column that it came from, for `Workload.read_as`."""

    def name(role: str) -> str:
        return log.table[role].name if log.has(role) else ""

    sources = {
        "id": name("id"),
        "submit": name("submit"),
        "duration": name("duration") or f"{name('end')} minus {name('start')}",
        "size": ", else ".join(map(name, log.size_roles())),
        **{role: name(role) for role in ("estimate", "state", "cluster")},
    }
    return {thing: source for thing, source in sources.items() if source}


def _distinct_ids(log: JobLog) -> Column:
    """Job ids, with their cluster's name in front where two clusters share one."""
    if not log.has("cluster") or len((clusters := log.table["cluster"].labels()).names) < 2:
        return log.ids
    pairs = list(zip(clusters.codes.tolist(), log.ids.cells(), strict=True))
    users = Counter(name for _, name in set(pairs))
    cells = (f"{clusters.names[code]}:{name}" if users[name] > 1 else name for code, name in pairs)
    return replace(Column.of(log.ids.name, cells, log.ids.lines), places=log.ids.places)


def _unfinished(log: JobLog) -> dict[str, Mask]:
    """Masks of the rows whose jobs never started or had not ended, by reason for leaving them out."""
    if not log.has("state"):
        absent = {"never started": "start", "still running": "end"}
        return {
            reason: np.isnan(log.microseconds(role)[0]) for reason, role in absent.items() if log.has(role)
        }
    reasons = log.state().renamed(lambda state: REASONS.get(state, "in an unknown state"))
    return {reason: reasons.codes == code for code, reason in enumerate(reasons.names) if reason}
