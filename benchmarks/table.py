"""The table of ratios: shown, read back from a saved run, and compared."""

import json
import statistics
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

SCHEMA = 1
KEY = "chaos_sim"  # of our part of pytest-benchmark's JSON
TOLERANCE = 1.25  # a figure that is worse than the saved one by this factor is a regression


class Row(NamedTuple):
    """One figure, with its targets."""

    work: str
    measure: str
    value: float | None  # None: not measured, and `detail` says why
    unit: str = "x"
    floor: float | None = None
    goal: float | None = None
    lower_is_better: bool = False
    detail: str = ""
    rate: float | None = None  # ours, in items a second, where the figure is a ratio of rates
    turns: Sequence[float] = ()  # the figure in each turn, if there were several; `value` is their median

    def reaches(self, target: float) -> bool:
        assert self.value is not None
        return self.value <= target if self.lower_is_better else self.value >= target

    def amount(self, number: float) -> str:
        digits = f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
        return digits + ("x" if self.unit == "x" else f" {self.unit}")

    def result(self) -> str:
        """Rounded against us, so that a near miss does not read as the target."""
        assert self.value is not None
        digits = Context(3, ROUND_CEILING if self.lower_is_better else ROUND_FLOOR)
        return self.amount(float(digits.create_decimal(repr(float(self.value)))))

    def spread(self) -> str:
        if not self.turns:
            return ""
        return f"{self.amount(min(self.turns))} to {self.amount(max(self.turns))} in {len(self.turns)}"

    def target(self, target: float | None, judged: bool) -> str:
        if target is None or self.value is None:
            return ""
        text = ("≤ " if self.lower_is_better else "") + self.amount(target)
        return f"{text}, {'met' if self.reaches(target) else 'MISSED'}" if judged else text


def median_row(turns: Sequence[Row]) -> Row:
    """The middle turn of one figure, with that turn's detail. Of two in the middle, it is the worse."""
    values = [row.value for row in turns if row.value is not None]
    if len(values) < 2:
        return turns[-1]
    middle = (statistics.median_high if turns[0].lower_is_better else statistics.median_low)(values)
    return next(row for row in turns if row.value == middle)._replace(turns=values)


def markdown(rows: Sequence[Row], judged: bool = True) -> list[str]:
    lines = [("Work", "Measure", "Median", "Range in turns", "Floor", "Goal", "Detail")]
    for index, row in enumerate(rows):
        work = "" if index and rows[index - 1].work == row.work else row.work
        result = "not run" if row.value is None else row.result()
        targets = row.target(row.floor, judged), row.target(row.goal, judged)
        lines.append((work, row.measure, result, row.spread(), *targets, row.detail))
    return padded(lines)


def padded(lines: Sequence[Sequence[str]]) -> list[str]:
    """A Markdown table that reads as well in a terminal. The last column may be too long to pad."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = 0
    cells = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    cells.insert(1, ["-" * max(width, 3) for width in widths])
    return [f"| {' | '.join(line)} |" for line in cells]


def tally(rows: Sequence[Row]) -> str:
    def met(name: str) -> str:
        reached = [row.reaches(target) for row in rows if (target := getattr(row, name)) is not None]
        return f"{sum(reached)} of {len(reached)} {name}s"

    return f"{met('floor')} and {met('goal')} are met."


def stored(rows: Sequence[Row], quick: bool, complete: bool) -> dict[str, Any]:
    names = {"chaos-sim", "simpy", "cimba", "numpy"}
    versions = {one.name: one.version for one in metadata.distributions() if one.name in names}
    return {
        "schema": SCHEMA,
        "quick": quick,
        "complete": complete,
        "versions": dict(sorted(versions.items())),
        "rows": [row._asdict() for row in rows],
    }


def read(path: Path) -> tuple[dict[str, Any], list[Row]]:
    """The saved run and its rows. Raises ValueError, naming the file."""
    try:
        saved = json.loads(path.read_text(encoding="utf-8"))
        if saved[KEY]["schema"] != SCHEMA:
            raise ValueError(f"its format is version {saved[KEY]['schema']}, not {SCHEMA}")
        return saved, [Row(**row) for row in saved[KEY]["rows"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a run saved by `make bench`: {error}") from None


def regressions(rows: Sequence[Row], earlier: Sequence[Row]) -> tuple[int, list[str]]:
    """How many figures both runs have, and those that got worse.

    Ratios are compared, not times, so most of a machine's load and speed cancels out.
    """
    before = {(row.work, row.measure): row.value for row in earlier}
    compared, worse = 0, []
    for row in rows:
        old = before.get((row.work, row.measure))
        if old is not None and row.value is not None:
            compared += 1
            if not row.reaches(old * TOLERANCE if row.lower_is_better else old / TOLERANCE):
                worse.append(f"{row.work}, {row.measure}: {row.result()}, was {row.amount(old)}")
    return compared, worse


def short(number: float) -> str:
    for scale, suffix in ((1e6, " M"), (1e3, " k")):
        if number >= scale:
            return f"{number / scale:.3g}{suffix}"
    return f"{number:.3g}"
