"""The first seam: `time`, `datetime`, sleeping, timed waits and alarm signals."""

from __future__ import annotations

import datetime
import functools
import gc
import math
import select
import selectors
import signal
import sys
import threading
import time
from typing import TYPE_CHECKING, Any, TypeVar

from . import threads
from .link import link

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")
UPTIME_NS = 1000 * 10**9
# A clock that stood still would invent crashes, such as a division by an elapsed time of zero.
_READING_NS = 1000
_real_ns = time.monotonic_ns
_elsewhere = threading.local()


def now_ns() -> int:
    """Virtual time. Another thread sees it too, or later if that thread has really waited for longer."""
    return link.now_ns if link.is_main else max(link.now_ns, getattr(_elsewhere, "now_ns", 0))


def deadline_ns(timeout_s: float | None) -> int | None:
    if timeout_s is None or timeout_s == math.inf:
        return None
    return link.now_ns + max(math.ceil(timeout_s * 1e9), 0)


def really(wait: Callable[..., T], *args: Any) -> T:
    """Wait in real time in a thread that is not virtual, so that its own deadlines still arrive.

    The last argument is the timeout.
    """
    began_ns, real_ns, result = now_ns(), _real_ns(), None
    threads.begin_wait(args[-1])
    try:
        result = wait(*args)
        return result
    finally:
        threads.end_wait(was_cut_short=bool(result))
        _elsewhere.now_ns = began_ns + _real_ns() - real_ns


def install(epoch_ns: int) -> None:
    _install_readings(epoch_ns)
    _install_calendar()
    _install_datetime()
    _install_sleep()
    _install_timed_waits()
    _install_timed_polls()
    _install_alarm()


def _read_ns() -> int:
    if link.is_main:
        link.now_ns += _READING_NS
    else:
        _elsewhere.now_ns = now_ns() + _READING_NS
    return now_ns()


class _Builtin:
    """Stands in for a C function: it does not bind to a class that holds it, and pickles by name."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._name: str = original.__name__
        self._replacement = replacement

    def __call__(self, *args: Any) -> Any:
        return self._replacement(*args)

    def __reduce__(self) -> str:
        return self._name


def _replace(name: str, replacement: Callable[..., Any]) -> None:
    setattr(time, name, _Builtin(getattr(time, name), replacement))


def _install_readings(epoch_ns: int) -> None:
    for name, origin_ns in (("time", epoch_ns), ("monotonic", UPTIME_NS), ("perf_counter", UPTIME_NS)):
        _replace(name + "_ns", lambda origin_ns=origin_ns: origin_ns + _read_ns())
        _replace(name, lambda origin_ns=origin_ns: (origin_ns + _read_ns()) / 1e9)
    steady = ("CLOCK_MONOTONIC", "CLOCK_MONOTONIC_RAW", "CLOCK_BOOTTIME")
    origins = dict.fromkeys((getattr(time, name, None) for name in steady), UPTIME_NS)
    origins[time.CLOCK_REALTIME] = epoch_ns
    real = time.clock_gettime_ns
    _replace(
        "clock_gettime_ns", lambda which: origins[which] + _read_ns() if which in origins else real(which)
    )
    _replace("clock_gettime", lambda which: time.clock_gettime_ns(which) / 1e9)
    # These modules keep the clock they found on import.
    vars(threading)["_time"] = time.monotonic
    if "queue" in sys.modules:
        vars(sys.modules["queue"])["time"] = time.monotonic


def _install_calendar() -> None:
    def at_now(real: Callable[[float], Any]) -> Callable[..., Any]:
        return lambda seconds=None: real(time.time() if seconds is None else seconds)

    for name in ("localtime", "gmtime", "ctime"):
        _replace(name, at_now(getattr(time, name)))
    strftime, asctime = time.strftime, time.asctime
    _replace("strftime", lambda pattern, moment=None: strftime(pattern, moment or time.localtime()))
    _replace("asctime", lambda moment=None: asctime(moment or time.localtime()))


def _install_datetime() -> None:
    """Edit the real classes. A subclass would break whatever looks types up, as sqlite's adapters do."""

    def now(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(time.time(), tz)

    def utcnow(cls: Any) -> Any:
        return cls.fromtimestamp(time.time(), datetime.timezone(datetime.timedelta())).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(time.time())

    gc.get_referents(vars(datetime.datetime))[0].update(now=classmethod(now), utcnow=classmethod(utcnow))
    gc.get_referents(vars(datetime.date))[0].update(today=classmethod(today))
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def _install_sleep() -> None:
    real = time.sleep

    def sleep(seconds: float) -> None:
        if not link.is_main:
            really(real, seconds)
        elif 0 <= seconds < math.inf:
            link.wait(deadline_ns(seconds), lambda: False)
        else:
            real(seconds)  # raises what it always did

    def wait_for_files(*args: Any) -> Any:
        """With no files to wait for, it is an old way to sleep."""
        if len(args) == 4 and args[3] and all(files in ([], ()) for files in args[:3]):
            sleep(args[3])
            return [], [], []
        return real_select(*args)

    real_select = select.select
    _replace("sleep", sleep)
    vars(select)["select"] = _Builtin(real_select, wait_for_files)


def _install_timed_waits() -> None:
    """`Event.wait(60)` and `Queue.get(timeout=60)` are ways to sleep, when no other thread could end them."""
    real = threading.Condition.wait

    def wait(condition: threading.Condition, timeout: float | None = None) -> bool:
        if not link.is_main:
            return really(real, condition, timeout)
        if threading.active_count() > 1 and real(condition, timeout):
            return True
        link.wait(deadline_ns(timeout), lambda: False)
        return False

    setattr(threading.Condition, "wait", wait)  # noqa: B010


def _install_timed_polls() -> None:
    """multiprocessing polls its pipes until the clock passes a deadline, so a poll in vain must move it."""
    real = selectors.PollSelector.select

    def poll(selector: selectors.PollSelector, timeout: float | None = None) -> Any:
        if not link.is_main:
            return really(real, selector, timeout)
        events = real(selector, timeout)
        if not events and timeout:
            link.wait(deadline_ns(timeout), lambda: False)
        return events

    setattr(selectors.PollSelector, "select", poll)  # noqa: B010


def _install_alarm() -> None:
    def alarm(seconds: int) -> int:
        left_s = 0 if link.alarm_ns is None else max(math.ceil((link.alarm_ns - link.now_ns) / 1e9), 1)
        link.alarm_ns, link.alarm_every_ns = deadline_ns(seconds or None), 0
        return left_s

    def getitimer(which: int) -> tuple[float, float]:
        if which != signal.ITIMER_REAL:
            return real_get(which)
        left_ns = 0 if link.alarm_ns is None else max(link.alarm_ns - link.now_ns, _READING_NS)
        return left_ns / 1e9, link.alarm_every_ns / 1e9

    def setitimer(which: int, seconds: float, interval: float = 0) -> tuple[float, float]:
        if which != signal.ITIMER_REAL or min(seconds, interval) < 0 or link.is_forked:
            return real_set(which, seconds, interval)
        before = getitimer(which)
        link.alarm_ns, link.alarm_every_ns = deadline_ns(seconds or None), math.ceil(interval * 1e9)
        return before

    real_get, real_set = signal.getitimer, signal.setitimer
    vars(signal).update(alarm=alarm, getitimer=getitimer, setitimer=setitimer)
