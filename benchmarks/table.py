"""The table of ratios: shown, read back from a saved run, compared, and written into the manual."""

import json
import statistics
import sys
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

SCHEMA = 1
KEY = "chaos_sim"  # of our part of pytest-benchmark's JSON
TOLERANCE = 1.25  # a figure that is worse than the saved one by this factor is a regression
BEGIN, END = "<!-- table: begin -->", "<!-- table: end -->"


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
    """Padded, so that it reads as well in a terminal."""
    lines = [("Work", "Measure", "Median", "Range in turns", "Floor", "Goal", "Detail")]
    for index, row in enumerate(rows):
        work = "" if index and rows[index - 1].work == row.work else row.work
        result = "not run" if row.value is None else row.result()
        targets = row.target(row.floor, judged), row.target(row.goal, judged)
        lines.append((work, row.measure, result, row.spread(), *targets, row.detail))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = 0  # the details are too long to pad
    padded = [[cell.ljust(width) for cell, width in zip(line, widths, strict=True)] for line in lines]
    padded.insert(1, ["-" * max(width, 3) for width in widths])
    return [f"| {' | '.join(line)} |" for line in padded]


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


def publish(saved_path: Path, page: Path) -> None:
    """Replaces what stands between the page's markers."""
    saved, rows = read(saved_path)
    if saved[KEY]["quick"] or not saved[KEY]["complete"]:
        raise ValueError(f"{saved_path} is a quick, partial or failed run; the manual needs a whole one")
    machine = saved["machine_info"]
    versions = ", ".join(f"{name} {version}" for name, version in saved[KEY]["versions"].items())
    caption = [
        f"Measured by `make bench` on {machine['cpu'].get('brand_raw', machine['machine'])} "
        f"({machine['cpu']['count']} cores), {machine['system']}, Python {machine['python_version']},",
        f"{versions}. {tally(rows)}",
    ]
    head, rest = page.read_text(encoding="utf-8").split(BEGIN)
    lines = [head + BEGIN, *caption, "", *markdown(rows), END + rest.split(END)[1]]
    page.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    try:
        publish(*map(Path, sys.argv[1:]))
    except ValueError as error:
        sys.exit(f"error: {error}")
