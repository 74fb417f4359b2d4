"""Only the main thread lives on virtual time. This notices when a run's outcome hangs on another one.

That happens in two ways. The main thread waits for threads that sleep, which would take real hours. Or its
own clock races ahead, and the run ends before a thread has done what it would have done by then.
"""

from __future__ import annotations

import _thread
import atexit
import sys
import threading
import time
from typing import Any

from . import stacks
from .link import link

_REMEDY = 'threads are not virtual in a program; use kind = "workflow"'
_LOOK_EVERY_S = 0.1
_SLACK_NS = 10**9  # how late a thread may be, as it could on a busy machine
_real_sleep = time.sleep
_waits: dict[threading.Thread, float | None] = {}  # the timeout of each wait that is under way
_cut_short: dict[threading.Thread, float] = {}  # the timeout of a last wait that something ended early
_outrun_ns: dict[threading.Thread, int] = {}  # virtual time that the main thread let pass during its life
_watcher: list[int] = []
_plan: dict[str, Any] = {}


def install(plan: dict[str, Any]) -> None:
    _plan.update(plan)
    link.on_jump, link.on_stop = _note_jump, _check_stop
    atexit.register(lambda: None if link.is_forked else _check_end(was_stopped=False))


def begin_wait(timeout_s: float | None) -> None:
    """A thread other than the main one is about to wait in real time."""
    _waits[threading.current_thread()] = timeout_s
    if timeout_s and not _watcher and not link.is_forked:
        _watcher.append(_thread.start_new_thread(_watch, ()))  # which `threading` does not list


def end_wait(was_cut_short: bool) -> None:
    thread = threading.current_thread()
    timeout_s = _waits.pop(thread, None)
    _cut_short.pop(thread, None)
    if timeout_s and was_cut_short:
        _cut_short[thread] = timeout_s


def others() -> dict[threading.Thread, Any]:
    """The other threads and their frames, but for an executor's idle workers."""
    frames, main = sys._current_frames(), threading.main_thread()
    found = {thread: frames.get(thread.ident or 0) for thread in threading.enumerate() if thread is not main}
    return {
        thread: frame
        for thread, frame in found.items()
        if frame and frame.f_globals.get("__name__") != "concurrent.futures.thread"
    }


def _watch() -> None:
    """Adds up the real time in which the main thread stands still and the others only wait."""
    slept_s, before = 0.0, None
    while slept_s < _plan["watchdog_s"]:
        _real_sleep(_LOOK_EVERY_S)
        frame: Any = sys._current_frames().get(threading.main_thread().ident or 0)
        now, threads = frame and (frame, frame.f_lasti), others()
        sleepers = [thread for thread in threads if _waits.get(thread)]
        is_blocked = now == before and not link.is_waiting and _is_idle()
        if is_blocked and sleepers and all(thread in _waits for thread in threads):
            slept_s += _LOOK_EVERY_S
        before = now
    _refuse(
        f"the program has waited {_plan['watchdog_s']:g}s for a thread that sleeps in real time", sleepers[0]
    )


def _is_idle() -> bool:
    """A main thread that stays at one instruction may yet be computing, in C."""
    before = time.process_time()
    _real_sleep(0.002)
    return time.process_time() - before < 0.001


def _note_jump(by_ns: int) -> None:
    for thread in threading.enumerate()[1:] if threading.active_count() > 1 else ():
        _outrun_ns[thread] = _outrun_ns.get(thread, 0) + by_ns


def _left_behind() -> list[threading.Thread]:
    """The threads that would have gone on by now, had they shared the main thread's clock."""
    timeouts = {**_cut_short, **{thread: _waits.get(thread, 0) for thread in others()}}
    return [
        thread
        for thread, timeout_s in timeouts.items()
        if timeout_s is not None and _outrun_ns.get(thread, 0) > timeout_s * 1e9 + _SLACK_NS
    ]


def _check_stop(is_hang: bool) -> None:
    """The simulator has ended the run. Any thread that can still wake might have ended a hang."""
    if not is_hang:
        _check_end(was_stopped=True)
    elif awake := [thread for thread in others() if _waits.get(thread, 0) is not None]:
        _refuse("the program seems to hang, but a thread sleeps in real time or is at work", awake[0])


def _check_end(was_stopped: bool) -> None:
    """A heartbeat or a library's monitor may fall behind, while the main thread does the work."""
    main_is_idle = threading.main_thread() not in link.users
    for thread in _left_behind():
        signs = [was_stopped, main_is_idle, _is_the_programs(thread)]
        if thread in link.users or sum(signs) >= 2:
            _refuse("the run ended before a thread had done what was due by then", thread)


def _is_the_programs(thread: threading.Thread) -> bool:
    """Whether it runs the program's own code. One that has ended cannot be asked, and is taken to have."""
    frame = others().get(thread)
    files = [one.filename for one in stacks.frames_of(frame)] if frame else [_plan["folder"]]
    return isinstance(thread, threading.Timer) or any(
        file.startswith(_plan["folder"]) and "-packages" not in file for file in files
    )


def _refuse(what: str, thread: threading.Thread) -> None:
    frame = others().get(thread)
    link.refuse(f"{what}: {_REMEDY}", stacks.of_frame(frame) if frame else "")
