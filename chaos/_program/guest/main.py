"""Installs the guard and the seams, then runs the program as `python` would."""

from __future__ import annotations

import runpy
import sys
import traceback
import types
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from . import chance, clock, driver, guard, processes, stacks, threads
from .link import link

if TYPE_CHECKING:
    from collections.abc import Callable


def main(read_fd: int, write_fd: int) -> None:
    plan = link.open(read_fd, write_fd)
    guard.install(plan["network"])
    processes.install(plan["commands"])
    clock.install(plan["epoch_ns"])
    threads.install(plan)
    chance.install(plan["seed"])
    # asyncio takes longer to import than everything else here together, and most programs do without.
    _after_import("asyncio", lambda: import_module(".loop", __package__).install())
    _after_import("uuid", chance.pin_uuid)
    _provide_driver_module(plan)
    link.send("started", sys.version.split()[0], sys.path)
    try:
        _run(plan["run"], plan["is_module"], plan["folder"], plan["args"])
    except SystemExit:
        raise
    except BaseException as error:
        traceback.print_exc()
        link.send("crashed", stacks.headline(error), stacks.of_error(error))
        sys.exit(1)


def _run(target: str, is_module: bool, folder: str, args: list[str]) -> None:
    sys.argv[:] = [target, *args]
    sys.path.insert(0, folder)
    if not is_module:
        runpy.run_path(target, run_name="__main__")
        return
    if find_spec(target.partition(".")[0]) is None or find_spec(target) is None:
        link.refuse(f"system.run: {sys.executable} finds no module {target!r}")
    runpy.run_module(target, run_name="__main__", alter_sys=True)


def _provide_driver_module(plan: dict[str, Any]) -> None:
    """Make `chaos.program` importable here, whether or not chaos-sim is installed."""
    driver.begin(plan)
    if not plan["is_driver"] and PathFinder.find_spec("chaos", [plan["folder"]]):
        return  # the program has a module of that name itself
    package = types.ModuleType("chaos")
    vars(package).update(__path__=[], program=driver)
    sys.modules.update({"chaos": package, "chaos.program": driver})


def _after_import(name: str, install: Callable[[], None]) -> None:
    def find_spec(wanted: str, path: Any = None, target: Any = None) -> Any:
        if wanted != name:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_install(module: types.ModuleType) -> None:
            execute(module)
            install()

        spec.loader.exec_module = execute_and_install
        return spec

    if name in sys.modules:
        install()
    else:
        sys.meta_path.insert(0, types.SimpleNamespace(find_spec=find_spec))
