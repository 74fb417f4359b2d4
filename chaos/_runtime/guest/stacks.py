"""Formats stack traces and exceptions for reports, leaving out chaos-sim's own frames."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from typing import Any

_OURS = os.path.dirname(__file__)
_DEEPEST = 100  # only this many of the innermost frames are shown


def here() -> str:
    """The stacks of this thread and of the first two other threads."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    others = [_format(traceback.extract_stack(frame)) for frame in frames.values()]
    return "\nanother thread:\n".join([_of_this_thread(), *sorted(set(filter(None, others)))[:2]])


def _of_this_thread() -> str:
    """This thread's stack; or, under asyncio, the stacks of its tasks."""
    asyncio: Any = sys.modules.get("asyncio")
    loop = asyncio and asyncio._get_running_loop()
    if not loop or asyncio.current_task(loop):
        return _format(traceback.extract_stack())
    places = [_format(_awaits(task.get_coro())) for task in asyncio.all_tasks(loop)]
    # Show the rarest stacks: many tasks with the same stack are usually waiting for one with another.
    rarest = sorted(set(places), key=lambda place: (places.count(place), -place.count("\n"), place))
    return "\n".join(f"{places.count(place)} of its tasks:\n{place}" for place in rarest[:3])


def of_error(error: BaseException) -> str:
    return _format(traceback.extract_tb(error.__traceback__))


def headline(error: BaseException) -> str:
    """The error's type and message, and those of its root cause if it wraps another."""
    chain = [error]
    while chain[-1].__cause__ is not None and len(chain) < 20:
        chain.append(chain[-1].__cause__)
    first, root = (
        " ".join("".join(traceback.format_exception_only(type(one), one)).split())
        for one in (error, chain[-1])
    )
    return first if len(chain) == 1 else f"{first}, from {root}"


def _awaits(coroutine: Any) -> list[traceback.FrameSummary]:
    """The frames of a suspended coroutine and of those that it awaits, outermost first."""
    frames: list[traceback.FrameSummary] = []
    while getattr(coroutine, "cr_frame", None) is not None:
        frames += traceback.extract_stack(coroutine.cr_frame, limit=1)
        coroutine = coroutine.cr_await
    return frames


def _format(frames: list[traceback.FrameSummary]) -> str:
    theirs = [
        frame
        for frame in frames
        if not frame.filename.startswith((_OURS, "<frozen")) and not frame.filename.endswith("runpy.py")
    ]
    return "\n".join(f"  {frame.filename}:{frame.lineno} in {frame.name}" for frame in theirs[-_DEEPEST:])
