"""The progress check for SimPy models, which tells a long wait from a livelock while no item finishes.

The kernel's livelock detector cannot see a model's own events, so this module inspects the model. It counts
two things as progress: a process that waits on a long timer, which stays pending from one check to the next;
and a loop that is getting closer to its exit condition. Neither proves that the work will get done, so
`system.patience` still limits the run, which then ends without a verdict.
"""

import ast
import contextlib
import functools
import gc
import itertools
import linecache
import math
from collections.abc import Hashable, Iterator, Sized
from types import CodeType, FrameType
from typing import Any

from chaos._simpy.frames import generators_of

# Inspecting must not change the model, so no expression is evaluated that calls anything but `len`.
_HARMLESS = (ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.operator, ast.Load)


class ProgressCheck:
    """Snapshots of a model since it last finished an item. Each method compares the newest two."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._newest_serial = -1  # the number of the newest event that was pending at the last snapshot
        self._distances: dict[Hashable, float] = {}  # by loop: how far it had yet to go

    def long_timer(self) -> Any:
        """The due time of the latest awaited event that was already pending at the last call, or None."""
        pending, newest = self._env._pending(), self._newest_serial
        self._newest_serial = max((serial for _, _, serial, _ in pending), default=newest)
        for time, _, serial, event in reversed(pending):
            if serial <= newest and time != math.inf and event.callbacks:
                return time
        return None

    def has_loop_advanced(self) -> bool:
        """Whether some loop in the model has come closer to its exit since the last call.

        A loop's "distance" is its items left, or the gap between the two sides of its exit test. If that has
        grown, it is no measure of progress, and is stored as NaN, which never compares as smaller. It is
        trusted again when another loop of the same process advances, since it may be an inner loop that
        restarted.
        """
        before, self._distances, found = self._distances, {}, False
        for process in self._env._processes:
            now = dict(pair for generator in generators_of(process) for pair in _distances_in(generator))
            if any(distance < before.get(key, distance) for key, distance in now.items()):
                found = True
            else:
                now = {key: at if at == before.get(key, at) else math.nan for key, at in now.items()}
            self._distances |= now
        return found


def _distances_in(generator: Any) -> Iterator[tuple[Hashable, float]]:
    """How far each loop that the generator is in has yet to go, in any unit."""
    for held in gc.get_referents(generator):  # a `for` loop keeps its iterator on the generator's stack
        yield from _items_left(held)
    frame: FrameType = generator.gi_frame
    for code in _exit_tests(frame.f_code, frame.f_code.co_filename, frame.f_lineno):
        with contextlib.suppress(Exception):  # as when a name is not bound yet, or the value is not a number
            value = eval(code, frame.f_globals, frame.f_locals)
            yield (generator, code), len(value) if isinstance(value, Sized) else abs(float(value))


def _items_left(thing: Any) -> Iterator[tuple[Hashable, float]]:
    """Yields the items left in a built-in iterator of known length, also inside `enumerate` or `zip`."""
    if type(thing) in (enumerate, zip):
        for inner in thing.__reduce__()[1]:
            yield from _items_left(inner)
    elif type(thing).__module__ in ("builtins", "_collections", "collections", "itertools"):
        with contextlib.suppress(AttributeError, TypeError):  # not an iterator, or an endless one
            yield thing, thing.__length_hint__()


@functools.lru_cache(maxsize=1024)
def _exit_tests(code: CodeType, filename: str, line: int) -> list[CodeType]:
    """Expressions that approach 0, or become empty, as a loop around that line nears its end.

    `code` is only part of the cache's key, for a file that is edited and loaded again.
    """
    linecache.checkcache(filename)
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except SyntaxError:
        return []
    tests = []
    for loop in ast.walk(tree):
        if isinstance(loop, ast.While | ast.For) and loop.lineno <= line <= (loop.end_lineno or line):
            tests += [loop.test] if isinstance(loop, ast.While) else []
            tests += [node.test for node in ast.walk(loop) if isinstance(node, ast.If) and _leaves(node)]
    measures = [measure for test in tests for measure in _measures(test) if _is_harmless(measure)]
    return [compile(ast.unparse(measure), filename, "eval") for measure in measures]


def _leaves(branch: ast.If) -> bool:
    return any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(branch))


def _measures(test: ast.expr) -> list[ast.expr]:
    """Expressions that measure a loop's test: `now - end` for `now < end`, and `work` for `work`."""
    if isinstance(test, ast.BoolOp):
        return [measure for part in test.values for measure in _measures(part)]
    if isinstance(test, ast.UnaryOp):
        return _measures(test.operand)
    if isinstance(test, ast.Compare):
        sides = [test.left, *test.comparators]
        return [ast.BinOp(left, ast.Sub(), right) for left, right in itertools.pairwise(sides)]
    return [test]


def _is_harmless(expression: ast.expr) -> bool:
    return all(
        isinstance(node, _HARMLESS) or (isinstance(node, ast.Call) and ast.unparse(node.func) == "len")
        for node in ast.walk(expression)
    )
