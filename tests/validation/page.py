"""Writes the tables of docs/validation.md again. Exits 1 if a figure is out of its tolerance."""

import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)

from slurm import replay, suite
from support import ROOT
from validation import libraries, published

PATH = ROOT / "docs" / "validation.md"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


def with_table(text: str, name: str, new: str) -> str:
    return re.sub(
        rf"(?s)(?<=<!-- {name}: begin -->\n).*?(?=<!-- {name}: end -->)", lambda _: new + "\n", text
    )


def figure_row(figure: published.Figure) -> list[str]:
    difference = f"{figure.ours / figure.theirs - 1:+.2%}" if figure.theirs else f"{figure.ours:g}"
    tolerance = f"{100 * figure.tolerance:g}%" if figure.tolerance else "exact"
    values = map(figure.form.format, (figure.theirs, figure.ours))
    return [figure.name, figure.source, *values, difference, tolerance + ("" if figure.holds else ", MISSED")]


def pair_row(scenario: str, variant: str, pair: libraries.Pair) -> list[str]:
    release = pair.real.origin.removeprefix("real code: ").partition(" on Python")[0]
    violated = [
        ", ".join(f"({check})" if check in other.not_judged else check for check in run.violated) or "none"
        for run, other in (pair, pair[::-1])
    ]
    kind = libraries.MODELS[scenario][variant]["kind"]
    return [
        f"`{scenario}`, `{variant}`",
        release,
        violated[0],
        f"`{kind}`",
        violated[1],
        "yes" if pair.agrees else "NO",
    ]


def slurm_summary() -> str:
    """`make test` asserts that exactly the listed lines differ."""
    cases = suite.cases()
    total = sum(len(case.lines) for case in cases)
    agreeing = total - sum(map(len, replay.DIFFERENCES.values()))
    return (
        f"Of {total:,} lines in {len(cases)} cases, {agreeing:,} agree: {agreeing / total:.1%}. "
        "`tests/slurm/differences.toml` names the others, each with its reason."
    )


def main() -> int:
    text, all_hold = PATH.read_text("utf-8"), True
    for name, subject in published.SUBJECTS.items():
        if published.lacks_data(name):
            print(f"{name}: left as it was; it needs {published.KTH}")
            continue
        figures = list(subject())
        all_hold &= all(figure.holds for figure in figures)
        heads = ("Figure", "Source", "Theirs", "Ours", "Difference", "Tolerance")
        text = with_table(text, name, table(heads, map(figure_row, figures)))
    text = with_table(text, "slurm", slurm_summary())
    if libraries.are_installed():
        pairs = {
            (scenario, variant): libraries.pair(scenario, variant, libraries.real_run(scenario, variant))
            for scenario, variants in libraries.MODELS.items()
            for variant in variants
        }
        all_hold &= all(pair.agrees for pair in pairs.values())
        heads = ("Scenario, variant", "Real code", "violates", "Model", "violates", "Agree")
        text = with_table(
            text, "libraries", table(heads, (pair_row(*key, pair) for key, pair in pairs.items()))
        )
    else:
        print("libraries: left as it was; it needs `make real-environments`")
    PATH.write_text(text, "utf-8")
    print(f"{PATH.relative_to(ROOT)}: {'every figure holds' if all_hold else 'some figures do NOT hold'}")
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
