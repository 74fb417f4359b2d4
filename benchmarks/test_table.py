"""The suite's own reporting."""

import json

import manual
import pytest
import table
from table import Row

FASTER = Row("hold", "rate against SimPy", 40.0, floor=30, goal=50)
SMALLER = Row("graph", "memory", 100.0, "B", floor=160, lower_is_better=True)
ABSENT = Row("pool", "rate against cimba", None, detail="no text")


def saved_run(folder, quick=False, complete=True, more=()):
    machine = {
        "cpu": {"brand_raw": "Z80", "count": 1},
        "machine": "",
        "system": "CP/M",
        "python_version": "3",
    }
    path = folder / "run.json"
    ours = table.stored([FASTER, SMALLER, ABSENT, *more], quick, complete)
    path.write_text(json.dumps({"machine_info": machine, table.KEY: ours}))
    return path


def test_a_near_miss_reads_as_a_miss():
    line = table.markdown([FASTER._replace(value=29.99)])[-1]
    assert "29.9x" in line and "30x, MISSED" in line
    assert table.tally([FASTER, SMALLER, ABSENT]) == "2 of 2 floors and 0 of 1 goals are met."


def test_a_figure_is_the_median_of_its_turns():
    turns = [FASTER._replace(value=value, detail=f"turn of {value}") for value in (90, 20, 29, 31)]
    line = table.markdown([table.median_row(turns)])[-1]
    assert "20x to 90x in 4" in line and "30x, MISSED" in line and "turn of 29" in line
    assert table.median_row([turn._replace(lower_is_better=True) for turn in turns]).value == 31
    assert table.median_row([ABSENT, ABSENT]) == ABSENT


@pytest.mark.parametrize(
    ("rate", "memory", "flagged"), [(33, 120, 0), (80, 50, 0), (31, 100, 1), (31, 130, 2)]
)
def test_only_a_clear_loss_is_a_regression(tmp_path, rate, memory, flagged):
    _, earlier = table.read(saved_run(tmp_path))
    rows = [FASTER._replace(value=rate), SMALLER._replace(value=memory), ABSENT, Row("new", "time", 1.0)]
    compared, worse = table.regressions(rows, earlier)
    assert (compared, len(worse)) == (2, flagged)


def test_the_manual_takes_only_a_whole_run(tmp_path):
    page = tmp_path / "page.md"
    parts = "".join(f"<!-- {part}: begin -->\nstale\n<!-- {part}: end -->\n" for part in ("summary", "table"))
    page.write_text(f"before\n{parts}after\n", encoding="utf-8")
    for flaw in ({"quick": True}, {"complete": False}):
        with pytest.raises(ValueError, match="whole one"):
            manual.publish(saved_run(tmp_path, **flaw), page)
    with pytest.raises(ValueError, match="no rate against SimPy for 'million-tasks"):
        manual.publish(saved_run(tmp_path), page)
    rows = [FASTER._replace(work=work, value=29, rate=2e6) for work in manual.SUMMARY]
    manual.publish(saved_run(tmp_path, more=rows), page)
    text = page.read_text(encoding="utf-8")
    assert text.startswith("before\n") and text.endswith("<!-- table: end -->\nafter\n")
    assert "stale" not in text and "Z80" in text and "30x, met" in text and "missed by: million-tasks" in text
    assert text.count("| 2 M ") == len(manual.SUMMARY)
