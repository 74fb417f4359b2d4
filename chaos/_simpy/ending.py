"""Classifies the end of a SimPy model's run, as clean, deadlocked or spinning, and counts leaked slots."""

from collections import Counter
from pathlib import Path
from typing import Any

import simpy
from simpy.events import Condition
from simpy.resources.base import Get, Put
from simpy.resources.resource import Request
from simpy.resources.store import StoreGet

from chaos._core.kernel.clock import Ending
from chaos._simpy.adapter import SimpyHost
from chaos._simpy.frames import generators_of
from chaos._units import format_duration

_MOST_NAMED = 3


def close_run(host: SimpyHost, starved: bool) -> dict[str, Any]:
    """Ends the run, and returns fields for the outcome.

    `starved` means that the model waits for an event that nothing is left to trigger.
    """
    k, now = host.k, format_duration(host.k.now_ns)
    stopped_by_model = k.ending == Ending.UNDER_WAY
    drained = stopped_by_model and host.agenda.is_empty()
    _count_held_slots(host, busy=stopped_by_model and not drained)
    if drained and k.unfinished(0)[0]:  # no event is left, but operations are under way
        k.run()  # the kernel finds the deadlock for itself
        return {}
    k.finish()
    if drained and (stuck := _stuck(host, starved)):
        owed = k.ledger.open
        left = f", with {owed:,} item{'s' if owed > 1 else ''} left" if owed else ""
        detail = f"deadlock at {now}: nothing more can happen{left}; stuck: {stuck}"
        return {"ending": Ending.DEADLOCKED, "ending_detail": detail}
    if k.ending == Ending.SPINNING and not k.ledger.open and not k.unfinished(0)[0]:
        detail = (
            f"spinning at {now}: nothing is owed, but a process goes on; end it, or call env.run(until=...)"
        )
        return {"ending_detail": detail}
    return {}


def _stuck(host: SimpyHost, starved: bool) -> str:
    """Describes the processes that are blocked now that no event is left, or "" if this is no deadlock.

    If no item is outstanding, only a process queued for a SimPy resource counts as blocked. A resource's own
    process that waits on a Store never counts, since it is just an idle worker.
    """
    # The "lenders" are the SimPy resources that have given out a slot.
    queued = [request for lender in host.env._lenders for request in lender.put_queue if _is_alive(request)]
    waits = {request.proc: request for request in queued}
    if host.k.ledger.open or starved:
        # List those at an empty store last, since they may only be waiting for more work.
        for process in sorted(host.env._processes, key=lambda process: isinstance(process.target, StoreGet)):
            if not (process in host.resource_rows and isinstance(process.target, StoreGet)):
                waits.setdefault(process, process.target)
    groups = Counter(["env.run(), waiting for its `until` event"] if starved else [])
    groups.update(f"{_place(process)}, waiting for {_awaited(event)}" for process, event in waits.items())
    named = [text if count == 1 else f"{count:,} of {text}" for text, count in groups.items()]
    unnamed = sum(list(groups.values())[_MOST_NAMED:])
    return "; ".join(named[:_MOST_NAMED]) + (f"; and {unnamed:,} more" if unnamed else "")


def _place(process: simpy.Process | None) -> str:
    """The process's name, and the line of the model at which it waits."""
    if process is None:
        return "the model"
    frames: list[Any] = [generator.gi_frame for generator in generators_of(process)]
    where = f" ({Path(frames[-1].f_code.co_filename).name}, line {frames[-1].f_lineno})" if frames else ""
    return process.name + where


def _awaited(event: Any) -> str:
    if isinstance(event, simpy.Process):
        return f"the end of {event.name}"
    if isinstance(event, Condition):
        parts = dict.fromkeys(_awaited(part) for part in event._events if not part.processed)
        joint = " or " if event._evaluate is Condition.any_events else " and "
        return joint.join(list(parts)[:_MOST_NAMED]) or "a condition"
    for claim, wish in ((Request, "a slot of"), (Put, "room in"), (Get, "something from")):
        if isinstance(event, claim):
            return f"{wish} a {type(event.resource).__name__}"
    return "an event that nothing triggers"


def _count_held_slots(host: SimpyHost, busy: bool) -> None:
    """Records the SimPy resource slots that are still held, for the check `no-leaks`.

    `busy` means that the model stopped the run with events still pending. Slots that live processes hold are
    then in normal use, and do not count.
    """
    held = Counter(
        f"{type(resource).__name__} slots held by {_holder(request)}"
        for resource in host.env._lenders
        for request in resource.users
        if not (busy and _is_alive(request))
    )
    # If slots were used and none is held, an empty gauge still gives `no-leaks` something to judge.
    for name, count in (held or ({"slots": 0} if host.env._lenders else {})).items():
        host.k.ledger.gauge(name, -1).adjust(count)  # -1: it has no cap


def _is_alive(request: Any) -> bool:
    return request.proc is None or bool(request.proc.is_alive)


def _holder(request: Any) -> str:
    process: simpy.Process | None = request.proc
    return "the model" if process is None else process.name
