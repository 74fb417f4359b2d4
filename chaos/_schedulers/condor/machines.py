"""condor_status and condor_drain, which list and drain the pool's machines.

Normally the machines are the cluster's nodes. With `system.pilot_load`, every job is a pilot (a glidein), and
each running pilot appears as a machine instead.
"""

from collections import Counter
from collections.abc import Iterator

from chaos._schedulers.call import Call, Cell, Failed, Part, Reply, lines
from chaos._schedulers.condor import listing
from chaos._schedulers.condor.classad import Ad
from chaos._schedulers.condor.execution import environment
from chaos._schedulers.condor.schedd import queued
from chaos._schedulers.options import condor_options
from chaos._schedulers.queue import Queue

_STATUS_OPTIONS = listing.OPTIONS + "COLlector Master SCHedd NEgotiator STARtd AVail Totals COMpact"
_DRAIN_OPTIONS = "Graceful Quick Fast CAncel Pool= Debug REAson= REQuest-id= RESUme-on-completion"
# The headings of the totals. Each count is as wide as its heading, hence the space in " Drain".
_STATES = ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", " Drain", "Backfill", "BkIdle")
_UP_FOR_S = 30 * 86_400  # a machine's uptime when the run begins
_MEMORY_PER_CORE_MB = 4096


def _drains(queue: Queue) -> dict[str, int]:
    """For each machine that is draining or drained, the time in ns at which its last job leaves."""
    drains: dict[str, int] = queue.memory.setdefault("condor drains", {})
    return drains


def _slots(queue: Queue) -> list[Ad]:
    load = queue.config.pilot_load
    if load is None:
        return [
            _slot(queue, node.name, node.cores, node.cores - queue.occupancy.free[number], 0)
            for number, node in enumerate(queue.config.nodes)
            if not queue.cluster.is_down(number)
        ]
    return [
        {
            **environment(job),
            **_slot(queue, f"pilot{job.id}", cpus := job.request.all_cpus, round(load * cpus), job.start_ns),
        }
        for job in queued(queue)
        if job.state == "RUNNING" and job.start_ns is not None
    ]


def _slot(queue: Queue, machine: str, cpus: int, busy: int, since_ns: int) -> Ad:
    """A partitionable slot, which stays Unclaimed however much of it is in use."""
    empty_at_ns = _drains(queue).get(machine)
    retiring = empty_at_ns is not None and queue.now_ns < empty_at_ns
    free = cpus if empty_at_ns is not None and not retiring else cpus - busy
    return {
        "MyType": "Machine",
        "Name": f"slot1@{machine}",
        "Machine": machine,
        "OpSys": "LINUX",
        "Arch": "X86_64",
        "State": "Unclaimed" if empty_at_ns is None else "Drained",
        "Activity": "Retiring" if retiring else "Idle",
        "PartitionableSlot": True,
        "SlotType": "Partitionable",
        "TotalCpus": float(cpus),
        "TotalSlotCpus": cpus,
        "Cpus": free,
        "TotalMemory": cpus * _MEMORY_PER_CORE_MB,
        "TotalSlotMemory": cpus * _MEMORY_PER_CORE_MB,
        "Memory": free * _MEMORY_PER_CORE_MB,
        "LoadAvg": float(cpus - free),
        "DaemonStartTime": listing.seconds(queue, since_ns),
    }


def _daemon(queue: Queue, kind: str, machine: str) -> Ad:
    since_s = queue.config.epoch_s - _UP_FOR_S
    return {"MyType": kind, "Name": machine, "Machine": machine, "DaemonStartTime": since_s}


def _ads(queue: Queue, given: dict[str, list[str]]) -> list[Ad]:
    for option, kind in (("collector", "Collector"), ("negotiator", "Negotiator"), ("schedd", "Scheduler")):
        if option in given:
            return [_daemon(queue, kind, "submit" if option == "schedd" else "manager")]
    slots = _slots(queue)
    if "master" in given:
        return [
            _daemon(queue, "DaemonMaster", str(name))
            for name in ("manager", "submit", *(ad["Machine"] for ad in slots))
        ]
    return [ad for ad in slots if "avail" not in given or (ad["State"] == "Unclaimed" and ad["Cpus"])]


def condor_status(call: Call) -> Reply:
    options, names = condor_options(call.name, call.args, _STATUS_OPTIONS, call.ignored)
    given = dict(options)
    ads = [ad for ad in _ads(call.queue, given) if not names or ad["Name"] in names or ad["Machine"] in names]
    ads = listing.select(call, options, ads)
    if reply := listing.custom(call, options, ads):
        return reply
    if not ads or ads[0]["MyType"] != "Machine":
        return Reply(lines([["Name"], [], *([Cell("Name", str(ad["Name"]))] for ad in ads)]) if ads else [])
    count = Counter(" Drain" if ad["State"] == "Drained" else ad["State"] for ad in ads)
    numbers = f"{len(ads):5} " + " ".join(str(count[state]).rjust(len(state)) for state in _STATES)
    totals = f"\n{'Total':>20} {' '.join(_STATES)}\n\n  X86_64/LINUX {numbers}\n\n{'Total':>14} {numbers}\n"
    return Reply([*([] if "totals" in given else _slots_table(call, ads)), totals])


def _slots_table(call: Call, ads: list[Ad]) -> list[Part]:
    widths = {"Name": -18, "OpSys": -10, "Arch": -6, "State": -9, "Activity": -8}
    heading = [*(name.ljust(-width) for name, width in widths.items()), "LoadAv    Mem  ActvtyTime"]
    rows: Iterator[list[Part]] = (
        [
            *(Cell(name, str(ad[name]), width) for name, width in widths.items()),
            Cell("LoadAvg", f"{ad['LoadAvg']:.3f}", 6),
            Cell("Memory", str(ad["Memory"]), 6),
            listing.span(
                listing.seconds(call.queue, call.queue.now_ns) - int(str(ad["DaemonStartTime"]))
            ).rjust(11),
        ]
        for ad in ads
    )
    return lines([heading, [], *rows], " ")


def _set_drained(queue: Queue, machine: str, is_drained: bool) -> None:
    """Drains or resumes the cluster node of that name. Does nothing for a pilot, which is not a node."""
    for number, node in enumerate(queue.config.nodes):
        if node.name == machine:
            queue.drain(number, "DRAIN" if is_drained else None, "condor_drain")


def condor_drain(call: Call) -> Reply:
    options, names = condor_options(call.name, call.args, _DRAIN_OPTIONS, call.ignored)
    given, drains = dict(options), _drains(call.queue)
    if len(names) != 1:
        raise Failed("ERROR: must specify one target machine", code=2)
    slot = next((ad for ad in _slots(call.queue) if names[0] in (ad["Name"], ad["Machine"])), None)
    if slot is None:
        raise Failed(f"ERROR: unknown host {names[0]}")
    machine, busy = str(slot["Machine"]), slot["Cpus"] != slot["TotalSlotCpus"]
    if "cancel" in given:
        drains.pop(machine, None)
        _set_drained(call.queue, machine, False)
        return Reply([f"Sent request to cancel draining on {names[0]}\n"])
    if machine in drains:
        raise Failed(f"Attempt to send DRAIN_JOBS to startd {names[0]} failed\nDraining already in progress.")
    lingers = busy and "quick" not in given and "fast" not in given
    drains[machine] = call.queue.now_ns + call.queue.config.retirement_ns * lingers
    _set_drained(call.queue, machine, True)
    call.queue.counts["drained_busy"] += busy
    return Reply([f"Sent request to drain the startd {names[0]}\n"])
