"""Maps a fault's outage file and announced maintenance windows onto the run's resources and clock."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from chaos import _limits
from chaos._checks.base import some
from chaos._engine.kind import Kind, amended
from chaos._engine.plan import FaultPlan, Plan
from chaos._errors import InputError
from chaos._settings import Reading
from chaos._units import format_duration

if TYPE_CHECKING:
    from chaos._failures.outages import OutageLog


def with_outages(plan: Plan, kind: Kind, reading: Reading) -> Plan:
    """The plan, with each fault's `replay` and `closures` filled in."""
    faults = []
    for fault in plan.faults:
        if fault.values["outages"] is not None:
            try:
                fault, note = _replayed(fault, plan, kind)
                plan = amended(plan, note)
            except InputError as error:
                reading.problems += [(("faults", fault.name, "outages"), one) for one in error.problems]
        faults.append(_announced(fault) if fault.values["announced"] else fault)
    return amended(plan, faults=tuple(faults))


@lru_cache(maxsize=4)
def _read(path: Path, changed_ns: int, size: int, zone: str | None, origin_s: float | None) -> "OutageLog":
    """Reads an outage file, with caching. `changed_ns` and `size` serve only to invalidate the cache."""
    from chaos._failures.outages import read

    return read(path, zone, origin_s)


def _replayed(fault: FaultPlan, plan: Plan, kind: Kind) -> tuple[FaultPlan, str]:
    from chaos._failures.outages import merged, numbered, watched_since_s

    path, count = fault.values["outages"], kind.machine_size(plan)
    first_job_s, zone = _workload_origin_s(plan), plan.workload.time_zone if plan.workload else None
    log = _read(path, path.stat().st_mtime_ns, path.stat().st_size, zone, first_job_s)
    facts, places = [log.clock_note] if log.clock_note and plan.workload else [], None
    if count is not None and log.outages:
        try:
            places, rule = numbered(log.outages, count, kind.resource_noun)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        facts.append(rule)
    origin_s = 0.0
    if log.is_calendar and log.outages:
        origin_s = watched_since_s(log.outages) if first_job_s is None else first_job_s
        begins = "the run begins where the outage log does"
        facts.append(begins if first_job_s is None else "dates are the job log's")

    def run_time_ns(time_s: float) -> int:
        """Converts a log's time to the run's clock.

        A missing end is capped beyond the longest possible run.
        """
        return round(min(max(time_s - origin_s, 0) * 1e9, 2 * _limits.TIME_NS))

    crashes, drains = (merged([one for one in log.outages if one.kills is kills]) for kills in (True, False))
    current = [one for one in crashes + drains if one.end_s > origin_s or one.start_s == origin_s]
    replay = tuple(
        (
            run_time_ns(one.start_s),
            run_time_ns(one.end_s),
            places[one.node] if places else one.node,
            one.kills,
        )
        for one in sorted(current, key=lambda one: one.start_s)
        if one.start_s - origin_s < _limits.TIME_NS / 1e9
    )
    left_out = log.left_out | {"over before the first job": len(crashes) + len(drains) - len(current)}
    facts += [f"left out {some(rows, 'row')}: {reason}" for reason, rows in left_out.items() if rows]
    facts.append(f"read as {log.read_as}")
    note = f"fault {fault.name} replays {some(len(replay), 'outage')} from {path.name}"
    return msgspec.structs.replace(fault, replay=replay), "; ".join([note, *facts])


def _workload_origin_s(plan: Plan) -> float | None:
    """The date of the run's time 0, if the workload is a log with dates."""
    workload = plan.workload
    if workload is None or workload.log is None or workload.rows is None:
        return None
    submits_s, starts_s, _ = workload.log.times()
    first_s = next(
        (float(one[workload.rows[0]]) for one in (submits_s, starts_s) if one[workload.rows[0]] > 0), math.nan
    )
    # A time up to 1e8, which as a Unix time is in 1973, is taken for plain seconds and not for a date.
    if not first_s > 1e8:
        return None
    return first_s - (0 if workload.submit_ns is None else int(workload.submit_ns[0]) / 1e9)


def assumption(fault: FaultPlan, plan: Plan, kind: Kind) -> str | None:
    """A note for the user on what a fault's `mtbf` means for the whole machine, or None.

    `mtbf` applies to each resource, so a larger machine fails more often.
    """
    values, count = fault.values, kind.machine_size(plan)
    if values["mtbf"] is None or not count or values["rate"] != 1 or math.isinf(values["mtbf"].mean):
        return None
    count = count if values["resources"] is None else len(values["resources"])
    clocks, noun = -(-count // values["group"]), kind.resource_noun
    what = (
        some(count, noun)
        if values["group"] == 1
        else f"{some(clocks, 'group')} of {values['group']:,} {noun}s"
    )
    if values["group"] == 1 and "node_size" in plan.settings and not plan.settings.get("partitions"):
        what += f" of {some(plan.settings['node_size'], 'processor')}"
    mean_ns, repair = values["mtbf"].mean, values["repair"] or plan.settings.get("repair")
    text = f"fault {fault.name} assumes that {'each of ' * (clocks > 1)}{what} "
    text += (
        f"{'hangs' if values['effect'] == 'hang' else 'fails'} after {format_duration(mean_ns)} on average"
    )
    if clocks > 1:
        text += f", which is one every {format_duration(mean_ns / clocks)}"
    if values["effect"] == "crash" and repair and repair.mean < _limits.TIME_NS:
        text += f", and is down for {format_duration(repair.mean)}"
    return text


def _announced(fault: FaultPlan) -> FaultPlan:
    if fault.values["outages"] is not None:
        closures = [(start, end, node) for start, end, node, _ in fault.replay if isinstance(node, int)]
        return msgspec.structs.replace(fault, closures=tuple(closures))
    # In `FaultPlan.closures`, -1 stands for all resources.
    nodes = [-1]
    if fault.values["resources"] is not None:  # a name such as node001 counts from 1
        names = filter(
            None, (re.fullmatch(r"(\D*)([0-9]{1,7})", str(one)) for one in fault.values["resources"])
        )
        nodes = [node for name in names if (node := int(name[2]) - bool(name[1])) >= 0]
    start, end = fault.values["during"]
    return msgspec.structs.replace(fault, closures=tuple((start, end, node) for node in nodes))
