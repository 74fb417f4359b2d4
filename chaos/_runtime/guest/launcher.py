"""Runs a program as `python` would, and reports what it imports, why it crashed and where it hangs."""

from __future__ import annotations

import faulthandler
import os
import runpy
import signal
import sys
import traceback
from functools import partial
from importlib.util import find_spec
from typing import Any

from . import channel, stacks

STACK_SIGNAL = 63  # a real-time signal, with which the simulator asks where the program is
_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
# Standard modules that run tools only to inspect the machine; see `_is_probing`.
_PROBING_MODULES = ("ctypes.util", "platform")
_tell = partial(channel.send, mailbox=channel.LAUNCHER)


def main(folder: str, target: str, *args: str) -> None:
    """Runs `target`, which is a script's absolute path or a module's name."""
    pid, is_module = os.getpid(), not os.path.isabs(target)
    sys.argv[:] = [target, *args]
    sys.path.insert(0, folder)
    if is_module and (find_spec(target.partition(".")[0]) is None or find_spec(target) is None):
        _tell("not_found", sys.executable)
        return
    # The stack is reported in two ways. The Python handler sees asyncio's tasks, but cannot run during a
    # loop in C code. faulthandler can.
    signal.signal(STACK_SIGNAL, lambda *_: _tell("stack", stacks.here()))
    faulthandler.register(STACK_SIGNAL, channel.FIRST_FD + channel.STACK_DUMP, all_threads=False, chain=True)
    version = sys.version.split()[0]
    runnable = channel.ask("started", sys.executable, version, sys.path, mailbox=channel.LAUNCHER)
    sys.addaudithook(partial(_audit, runnable))
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")
    except SystemExit:
        raise
    except BaseException as error:
        traceback.print_exc()
        if os.getpid() == pid:
            _tell("crashed", stacks.headline(error), stacks.of_error(error))
        sys.exit(1)


def _audit(runnable: list[str], event: str, args: tuple[Any, ...]) -> None:
    """An audit hook that reports imports, and makes programs look uninstalled to the library's probes.

    `runnable` names the programs that the scenario lets the code run, which stay visible.
    """
    if event == "exec" and getattr(args[0], "co_filename", "").endswith(".py"):
        _note_import(args[0].co_filename)
    elif event == "import" and args[1]:  # a compiled module
        _note_import(args[1])
    elif event == "subprocess.Popen" and os.path.basename(args[0]) not in runnable and _is_probing():
        raise FileNotFoundError(args[0])


def _note_import(file: str) -> None:
    if not file.startswith(_STANDARD_LIBRARY) or "-packages" in file:
        _tell("imported", os.path.abspath(file))


def _is_probing() -> bool:
    """Whether the standard library is only looking for a tool, such as a compiler, and can do without it."""
    return any(frame.f_globals.get("__name__") in _PROBING_MODULES for frame, _ in traceback.walk_stack(None))
