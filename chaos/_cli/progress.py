"""Shows on standard error that a long step is under way, and how far it has got."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from chaos._report.wording.text import harmless
from chaos._units import SECOND_NS, format_duration

# Seconds between redraws, before the first redraw, and between lines when stderr is not a terminal.
_TICK_S, _FIRST_S, _IN_A_LOG_S = 0.25, 1.0, 10.0
_BAR = 20  # characters
_CLEAR = "\r\x1b[K"  # moves the cursor to the start of the line, and erases the line


class _Line:
    """The progress line. A terminal has it redrawn in place; a log gets a new line at long intervals."""

    def __init__(self, label: str, unit: str) -> None:
        self._label, self._unit = harmless(label), unit
        self._rewrites = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._began = time.monotonic()
        self._due = self._began + (_FIRST_S if self._rewrites else _IN_A_LOG_S)
        self._done, self._total, self._is_drawn = 0.0, 0, False

    def count(self, done: float, total: int) -> None:
        self._done, self._total = done, total
        self.draw()

    def draw(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        # Half a tick, so that a tick that comes slightly early still redraws.
        self._due = now + (_TICK_S / 2 if self._rewrites else _IN_A_LOG_S)
        text = f"{self._label}, {format_duration(int(now - self._began) * SECOND_NS)}"
        if self._done and self._total:
            share = min(self._done / self._total, 1)
            bar = f"[{'#' * int(share * _BAR):-<{_BAR}}] " * self._rewrites
            text += f": {bar}{share:.0%}" + f", {int(self._done):,} of {self._total:,} {self._unit}" * (
                self._total > 1
            )
        self._is_drawn = self._rewrites
        # The cursor stays at the start, so whatever users' code prints next takes the line's place.
        _write(
            f"{_CLEAR}{text[: shutil.get_terminal_size().columns - 1]}\r" if self._rewrites else f"{text}\n"
        )

    def erase(self) -> None:
        if self._is_drawn:
            _write(_CLEAR)


def _write(text: str) -> None:
    with suppress(OSError, RuntimeError):  # the terminal has gone, or the tick interrupted another write
        sys.stderr.write(text)
        sys.stderr.flush()


@contextmanager
def shown(label: str, unit: str = "runs") -> Iterator[Callable[[float, int], None]]:
    """Shows a progress line. Yields a function to call with (done, total); until then it shows the time."""
    line = _Line(label, unit)
    try:
        with _ticking(line.draw):
            yield line.count
    finally:
        line.erase()


@contextmanager
def _ticking(tick: Callable[[], None]) -> Iterator[None]:
    """Calls `tick` from a timer signal.

    A thread would not survive a fork, nor run while compiled code does.
    """
    is_free = hasattr(signal, "setitimer") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    if not is_free or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGALRM, lambda *_: tick())
    signal.setitimer(signal.ITIMER_REAL, _FIRST_S, _TICK_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
