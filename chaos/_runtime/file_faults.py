"""Applies faults to real code's files.

The supervisor stops a thread at a system call on a file, and asks what to do: a `FileOperation` event. If a
fault aims at that file, the call becomes an operation at the matching site, and the thread waits for its end.
"""

import errno
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath

from chaos._engine.plan import FaultPlan, SiteSpec
from chaos._hosting.host import Host
from chaos._hosting.operation import Answer, Attempt, Operation
from chaos._runtime.supervisor import client as sv
from chaos._runtime.supervisor import events
from chaos._runtime.supervisor.wire import NEVER

_WRITE, _READ, _APPEAR = "file.write", "file.read", "file.appear"
_OPEN, _STAT, _RENAME, _SYNC = "file.open", "file.stat", "file.rename", "file.sync"
SITES = tuple(
    SiteSpec(name, doc, effects, has_item=False, has_path=True, propagates=True, policies=())
    for name, doc, effects in (
        (_WRITE, "one call that writes to a file in the run's folder", ("fail", "truncate", "delay", "hang")),
        (_READ, "one call that reads from such a file", ("fail", "delay", "hang")),
        (_OPEN, "one call that opens or creates such a file", ("fail", "delay", "hang")),
        (_STAT, "one call that asks for its size, dates or existence", ("fail", "delay", "hang")),
        (_RENAME, "one call that gives it a new name, which `paths` selects", ("fail", "delay", "hang")),
        (_SYNC, "one call that flushes it to the disk", ("fail", "delay", "hang")),
        (_APPEAR, "a new file or folder is seen on its own node at once, and elsewhere later", ("delay",)),
    )
)
_SITES_OF: dict[events.FileOp, tuple[str, ...]] = {
    "write": (_WRITE,),
    "read": (_READ,),
    "open": (_OPEN,),
    "stat": (_STAT,),
    "sync": (_SYNC,),
    "create": (_APPEAR,),
    "rename": (_RENAME, _APPEAR),
}


def asked_about(faults: Sequence[FaultPlan]) -> frozenset[events.FileOp]:
    """The file operations that faults may hit. The supervisor asks only about these, since asking is slow."""
    struck = {
        site for fault in faults if fault.values["rate"] > 0 for site in fault.sites + fault.trigger_sites
    }
    return frozenset(op for op, sites in _SITES_OF.items() if struck.intersection(sites))


def asked_during(faults: Sequence[FaultPlan]) -> tuple[int, int]:
    """The times outside which no fault can hit a file operation, so that the supervisor need not ask."""
    windows = [
        # A write that was cut short leaves an error for the next one, whenever that comes.
        (window[0], NEVER if fault.values["effect"] == "truncate" else window[1])
        if (window := fixed_window(fault)) and not fault.trigger_sites
        else (0, NEVER)
        for fault in faults
        if asked_about([fault])
    ]
    return min((one[0] for one in windows), default=0), max((one[1] for one in windows), default=NEVER)


def is_named(path: str, patterns: Sequence[str] | None) -> bool:
    """Whether a pattern matches the path or a folder above it. One without a slash matches at any depth."""
    places = [PurePosixPath(path), *PurePosixPath(path).parents[:-1]]
    return patterns is None or any(
        fnmatchcase(str(place) if "/" in pattern else place.name, pattern)
        for written in patterns
        for pattern in (written, written.replace("**/", ""))  # "**/" may match no folder at all
        for place in places
    )


def fixed_window(fault: FaultPlan) -> tuple[int, int] | None:
    """The times outside which nothing at the fault's sites matters to it, if there are such.

    There are none if it picks among the visits to its site, by count or by chance. Nor are there at
    `file.appear`, whose effect outlasts the window.
    """
    values, window = fault.values, fault.values["during"]
    is_counted = any(values[key] for key in ("nth", "above", "every")) or values["rate"] < 1
    return window if isinstance(window, tuple) and not is_counted and _APPEAR not in fault.sites else None


def _aims_at(fault: FaultPlan, path: str, now_ns: int) -> bool:
    window = fixed_window(fault)
    return (not window or window[0] <= now_ns <= window[1]) and is_named(path, fault.values["paths"])


class FileFaults:
    """Answers the supervisor's questions about files."""

    def __init__(self, supervisor: sv.Supervisor, host: Host, faults: Sequence[FaultPlan]) -> None:
        self.supervisor, self.host, self.faults = supervisor, host, faults
        # By tree and path: the errno for the next write. As on a full disk, a write that is cut short
        # succeeds, and only the next one reports the error.
        self.errors_to_come: dict[tuple[str, str], int] = {}
        self.held: set[int] = set()  # the ids of the `FileOperation` events whose operations are under way

    def concerns_a_fault(self, event: events.FileOperation) -> bool:
        """Whether `on_file` must see the call. This does not need the kernel's clock to be up to date."""
        if event.tree == sv.OWN_TREE:
            return False
        return (event.tree, event.path) in self.errors_to_come or any(
            self.host.k.sites[site].triggers
            or any(site in plan.sites and _aims_at(plan, event.path, event.now) for plan in self.faults)
            for site in _SITES_OF[event.op]
        )

    def on_file(self, event: events.FileOperation) -> None:
        site = _SITES_OF[event.op][0]
        if site == _WRITE and (error := self.errors_to_come.pop((event.tree, event.path), None)):
            self.supervisor.fail(event.id, error)
        elif site == _APPEAR or not self._offer(_Access(self, event, site), event.path, f"in {event.tree}"):
            self.let_happen(event)

    def let_happen(self, event: events.FileOperation) -> None:
        """Lets the call proceed. A fault may hide a new file from the other nodes for a time."""
        is_new = _APPEAR in _SITES_OF[event.op]
        hidden_ns = self._appears_ns(event.path, f"in {event.tree}") if is_new else None
        self.supervisor.proceed(event.id, hide_until=hidden_ns)

    def end(self) -> None:
        """Releases the calls that faults are holding up, since the run is over."""
        for operation in self.held:
            self.supervisor.proceed(operation)

    def on_made(self, path: Path, node: str) -> None:
        """The scheduler has made a job's output file, or a folder for it."""
        files = self.supervisor.files
        if "create" in files.ask and path.is_relative_to(files.folder):
            name = str(path.relative_to(files.folder))
            self.supervisor.hide(str(path), node, self._appears_ns(name, f"made by Slurm on {node}") or 0)

    def _appears_ns(self, path: str, where: str) -> int | None:
        """The time at which other nodes see a new file, or None for at once."""
        operation = _Appearance(_APPEAR)
        return self.host.ends_ns(operation.id) if self._offer(operation, path, where) else None

    def _offer(self, operation: Operation, path: str, where: str) -> bool:
        """Begins the operation if a fault aims at that file or is triggered by the site. Returns whether so.

        `where` says who used the file, for the trace.
        """
        site, kernel = operation.site, self.host.k
        is_wanted = bool(kernel.sites[site].triggers)
        for plan, fault in zip(self.faults, kernel.faults, strict=True):
            if site in plan.sites:
                fault.aimed_here = _aims_at(plan, path, kernel.now_ns)
                is_wanted |= fault.aimed_here
        if is_wanted:
            hits = sum(fault.hits for fault in kernel.faults)
            self.host.operate(operation)
            if sum(fault.hits for fault in kernel.faults) > hits:
                kernel.note(-1, -1, f"the file that was hit at {site} is {path}, {where}")
        return is_wanted


class _Appearance(Operation):
    """The delay before other nodes see a new file: it stays hidden until this ends. Nothing waits for it."""

    def duration_ns(self, attempt: Attempt) -> int:
        return 0

    def settle(self, answer: Answer) -> None:
        """Does nothing: the supervisor was told at the start when to show the file."""


class _Access(Operation):
    """One call on a file. The thread waits until this has ended."""

    def __init__(self, files: FileFaults, event: events.FileOperation, site: str) -> None:
        super().__init__(site)
        self._files, self._event = files, event

    def duration_ns(self, attempt: Attempt) -> int:
        self._files.held.add(self._event.id)
        return 0

    def settle(self, answer: Answer) -> None:
        files, event = self._files, self._event
        files.held.discard(event.id)
        values = files.faults[answer.fault].values if answer.fault >= 0 else {}
        error = getattr(errno, values.get("error") or ("ENOSPC" if self.site == _WRITE else "EIO"))
        stored = int(event.size * answer.delivery.kept)
        if answer.delivery.damage != "cut" and answer.failure is None:
            # Deferred, since it may begin another operation.
            files.host.call_at(0, partial(files.let_happen, event))
        # A write that would store nothing fails at once, unless the fault is silent.
        elif answer.delivery.damage == "cut" and (values["silent"] or stored):
            files.supervisor.shorten(event.id, stored, silent=values["silent"])
            if not values["silent"] and stored < event.size:
                files.errors_to_come[event.tree, event.path] = error
        else:
            files.supervisor.fail(event.id, error)
