"""Times the sides of one workload, and turns the timings into rows of the table."""

import copy
import functools
import gc
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from table import Row, median_row, short


def cpu_s() -> float:
    """CPU time of this process, its threads, and the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


@contextmanager
def uncollected() -> Iterator[None]:
    """Hides all that exists by the end of the block from the garbage collector, until the test ends.

    Otherwise a Python peer would pay for walking its inputs, and all that pytest and Numba hold.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Timing(NamedTuple):
    """One side's result in one turn."""

    side: str
    seconds: float
    items: float
    answer: Any  # what the timed function returned

    @property
    def rate(self) -> float:
        return self.items / self.seconds


class Bench:
    """The `bench` fixture. Each side becomes a pytest-benchmark entry, grouped by test.

    In each turn a benchmark times every side once, and gives its figures for that turn alone.
    The table shows each figure's median over the turns.
    """

    def __init__(self, benchmark: Any, rows: list[Row], quick: bool) -> None:
        self._benchmark, self._rows, self.quick = benchmark, rows, quick
        self._turn = 0
        self._turns: dict[tuple[str, str], list[Row]] = {}  # by work and measure
        self._first_row = len(rows)  # those before it are other benchmarks'

    def begin_turn(self) -> None:
        self._turn += 1

    def size(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def time(
        self,
        side: str,
        run: Callable[..., Any],
        *,
        setup: Callable[[], Any] | None = None,
        items: float = 1,
        warm_up: bool = False,
    ) -> Timing:
        """Times `run()`, or `run(setup())` without the set-up. Call it within `in_turns`.

        With `warm_up`, the first turn begins with a call that is not timed.
        """
        entry = copy.copy(self._benchmark)  # a fixture times one function only
        entry.group = entry.name
        label = f"{side}, turn {self._turn}"
        entry.name, entry.fullname = f"{entry.name}: {label}", f"{entry.fullname}: {label}"
        entry.extra_info = {"items": items}

        def prepare() -> tuple[tuple[Any, ...], dict[str, Any]]:
            with uncollected():
                return () if setup is None else (setup(),), {}

        warm_ups = int(warm_up and self._turn == 1 and not self.quick)
        answer = entry.pedantic(run, setup=prepare, rounds=1, warmup_rounds=warm_ups)
        return Timing(side, entry.stats.stats.median, items, answer)

    def faster(
        self, work: str, ours: Timing, peer: Timing, floor: float | None = None, goal: float | None = None
    ) -> None:
        """A row: our rate as a multiple of the peer's."""
        detail = f"{short(ours.rate)} against {short(peer.rate)} a second"
        if peer.items != ours.items:
            detail += f"; the peer ran {short(peer.items)}"
        measure, ratio = f"rate against {peer.side}", ours.rate / peer.rate
        self._show(Row(work, measure, ratio, floor=floor, goal=goal, detail=detail, rate=ours.rate))

    def figure(
        self,
        work: str,
        measure: str,
        value: float,
        floor: float | None = None,
        goal: float | None = None,
        *,
        unit: str = "x",
        lower_is_better: bool = False,
        detail: str = "",
    ) -> None:
        """Any other row. `work` and `measure` identify it when runs are compared."""
        self._show(Row(work, measure, value, unit, floor, goal, lower_is_better, detail))

    def absent(self, work: str, peer: str, why: str) -> None:
        self._show(Row(work, f"rate against {peer}", None, detail=why))

    def _show(self, row: Row) -> None:
        self._turns.setdefault((row.work, row.measure), []).append(row)
        self._rows[self._first_row :] = map(median_row, self._turns.values())


def in_turns(count: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Repeats a benchmark, so that a slow minute falls on all its sides alike. An odd count is best."""

    def decorate(test: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(test)
        def repeated(bench: Bench, **fixtures: Any) -> None:
            for _ in range(bench.size(count, quick=1)):
                bench.begin_turn()
                test(bench, **fixtures)

        return repeated

    return decorate
