"""How a model's run ended, and what it left behind."""

from collections import Counter
from typing import Any

import simpy

from chaos._core.clock import Ending
from chaos._simpy.adapter import SimpyHost
from chaos._units import format_duration


def close_run(host: SimpyHost, starved: bool) -> dict[str, Any]:
    """Fields of the outcome. `starved`: the model waits for an event that nothing is left to trigger."""
    k, now = host.k, format_duration(host.k.now_ns)
    stopped_by_model = k.ending == Ending.UNDER_WAY
    drained = stopped_by_model and host.agenda.is_empty()
    _count_held_slots(host, busy=stopped_by_model and not drained)
    if drained and k.unfinished(0)[0]:
        k.run()  # the kernel finds the deadlock for itself
        return {}
    k.finish()
    waiting = [
        request for resource in host.env._lenders for request in resource.put_queue if _is_alive(request)
    ]
    if drained and (waiting or starved):
        others = f" (and {len(waiting) - 1:,} more)" if len(waiting) > 1 else ""
        stuck = (
            f"{_holder(waiting[0])}, waiting for a slot of a {type(waiting[0].resource).__name__}{others}"
            if waiting
            else "env.run(), waiting for its `until` event"
        )
        detail = f"deadlock at {now}: nothing more can happen; stuck: {stuck}"
        return {"ending": Ending.DEADLOCKED, "ending_detail": detail}
    if k.ending == Ending.SPINNING and not k.ledger.open and not k.unfinished(0)[0]:
        detail = (
            f"spinning at {now}: nothing is owed, but a process goes on; end it, or call env.run(until=...)"
        )
        return {"ending_detail": detail}
    return {}


def _count_held_slots(host: SimpyHost, busy: bool) -> None:
    """If the model stopped its own clock while it was `busy`, a process that still runs may hold its slot."""
    held = Counter(
        f"{type(resource).__name__} slots held by {_holder(request)}"
        for resource in host.env._lenders
        for request in resource.users
        if not (busy and _is_alive(request))
    )
    for name, count in (held or ({"slots": 0} if host.env._lenders else {})).items():
        host.k.ledger.gauge(name, -1).adjust(count)


def _is_alive(request: Any) -> bool:
    return request.proc is None or bool(request.proc.is_alive)


def _holder(request: Any) -> str:
    process: simpy.Process | None = request.proc
    return "the model" if process is None else process.name
