import pytest
from workloads.samples import SACCT, fields, read, refusal, seconds

HEADER, *ROWS = [line.split("|") for line in SACCT.splitlines()]
WIDTHS = [12, 10, 10, 19, 19, 19, 10, 10, 10, 10]


def parsable(rows, delimiter="|", end=""):
    return "".join(delimiter.join(row) + end + "\n" for row in rows)


def fixed(rows, header=True):
    """As sacct prints by default: cut with a plus, and padded on the left but for the id."""
    lines = []
    for row in [HEADER, ["-" * width for width in WIDTHS], *rows] if header else rows:
        cells = [c if len(c) <= w else c[: w - 1] + "+" for c, w in zip(row, WIDTHS, strict=True)]
        lines.append([cells[0].ljust(WIDTHS[0]), *map(str.rjust, cells[1:], WIDTHS[1:])])
    return parsable(lines, " ", " ")


def test_reading_rules(tmp_path):
    workload = read(tmp_path, SACCT)
    assert workload.ids == ["101", "102_9", "102_10"]
    assert seconds(workload.submit_ns) == [0, 1800, 1800]
    assert seconds(workload.duration_ns) == [3600, 90, 86400]
    assert seconds(workload.estimate_ns) == [7200, 90, 86400]
    assert workload.size.tolist() == [8, 1, 1]
    assert workload.left_out == {
        "a step of a job, not a job": 1,
        "a range of array tasks, not one job": 1,
        "still running": 1,
    }


FORMS = {
    "parsable": lambda rows: parsable(rows, end="|"),
    "parsable2": parsable,
    "snowman": lambda rows: parsable(rows, "\N{SNOWMAN}", "\N{SNOWMAN}"),
    "long delimiter": lambda rows: parsable(rows, "^|^"),
    "tabs": lambda rows: parsable(rows, "\t"),
    "commas": lambda rows: parsable(rows, ","),
    "quoted": lambda rows: parsable([[f'"{cell}"' for cell in row] for row in rows], ";"),
    "bar in a name": lambda rows: parsable(rows).replace("café", "a|1|b"),
    "quote in a name": lambda rows: parsable(rows).replace("café", '"a'),
    "fixed width": lambda rows: fixed(ROWS, header=len(rows) > len(ROWS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    clean = fields(read(tmp_path, SACCT))
    assert fields(read(tmp_path, FORMS[form]([HEADER, *ROWS]))) == clean
    assert fields(read(tmp_path, FORMS[form](ROWS), columns=HEADER)) == clean


def test_two_outputs_joined(tmp_path):
    clean = fields(read(tmp_path, SACCT))
    assert fields(read(tmp_path, parsable([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]))) == clean
    assert fields(read(tmp_path, fixed(ROWS[:2]) + fixed(ROWS[2:]))) == clean


def test_ids_cut_by_fixed_width(tmp_path):
    job, step = ["12345678_10", *ROWS[0][1:]], ["12345678_10.batch", *ROWS[1][1:]]
    assert read(tmp_path, fixed([job, step])).ids == ["12345678_10"]
    cause = refusal(tmp_path, fixed([job, ["12345678_1000", *job[1:]]]))
    assert "line 4: JobID is '12345678_10+', cut short" in cause


@pytest.mark.parametrize(
    ("names", "cells", "duration_s", "size"),
    [
        ("ElapsedRaw|TimelimitRaw|ReqCPUS", "500|2|3", 120, 3),
        ("Elapsed|NCPUS", "01:02.500|1.50K", 62.5, 1536),
        ("Elapsed|ReqCPUS|AllocCPUS", "00:00:09|2|16", 9, 16),
        ("Elapsed|AllocTRES", "00:00:09|billing=9,cpu=4,mem=1G", 9, 4),
        ("Start|End|NNodes", "2024-02-28T23:00:00|2024-03-01T00:00:00|2", 25 * 3600, 2),
        ("Elapsed|Timelimit|NCPUS", "400-00:00:00|365-00:00+|2", 365 * 86_400, 2),
        ("Start|End|NCPUS", "1700000000|1700000030|2", 30, 2),
    ],
)
def test_other_columns(tmp_path, names, cells, duration_s, size):
    workload = read(tmp_path, f"JobID|{names}\n5|{cells}\n")
    assert (workload.ids, seconds(workload.duration_ns), workload.size.tolist()) == (
        [5],
        [duration_s],
        [size],
    )


def test_several_texts_hold_the_delimiter(tmp_path):
    text = "Comment|ElapsedRaw|JobID|JobName|NCPUS|Partition|State|SubmitLine|TimelimitRaw\n"
    workload = read(tmp_path, text + "x|y|50|7|a|2|b|4|main|COMPLETED|sbatch -J a|2|b|9\n")
    assert (workload.ids, workload.size.tolist(), seconds(workload.estimate_ns)) == ([7], [4], [540])


def test_the_last_row_of_a_job_counts(tmp_path):
    workload = read(tmp_path, "JobID|Cluster|ElapsedRaw\n1|a|5\n1|a|6\n2|a|7\n2|b|8\n")
    assert dict(zip(workload.ids, seconds(workload.duration_ns), strict=True)) == {"1": 6, "a:2": 7, "b:2": 8}


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (SACCT[:-20], {}, "line 7: the file is cut off"),
        (SACCT[:-4], {}, "line 7: the file is cut off"),
        (parsable([HEADER, *ROWS], end="|")[:-4], {}, "line 7: the file is cut off"),
        (parsable(ROWS, end="|")[:-4], {"columns": HEADER}, "line 6: the file is cut off"),
        (fixed(ROWS)[:-14], {}, "line 8: the file is cut off"),
        ("JobID|Elapsed\n1|01:00:00\n2|01:30", {}, "line 3: the file is cut off"),
        (fixed(ROWS).replace("103 ", "103   "), {}, "line 8 does not line up"),
        (parsable(ROWS), {}, "columns = ["),
        (parsable(ROWS), {"columns": HEADER[:4]}, "has 10 fields, but `columns` names 4"),
        (SACCT, {"columns": HEADER[::-1]}, "differs from `columns`"),
        ("JobID|JobName|State\n1|a|COMPLETED\n", {}, "no Elapsed column"),
        (SACCT.replace("01:00:00", "an hour"), {}, "line 2: Elapsed is 'an hour'"),
        (SACCT.replace("01:00:00", "0.04167"), {}, "a spreadsheet may have made it days"),
        (SACCT.replace("103|", "last|"), {}, "line 7: JobID is 'last'"),
        (SACCT.replace("|02:00:00|", "|02:00:00|||"), {}, "a value holds the delimiter"),
        (
            "JobID|Elapsed|State\n1|00:00:05|RUNNING\n",
            {},
            "no items to run (rows left out: 1: still running)",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(tmp_path, text, options, cause):
    assert cause in refusal(tmp_path, text, **options)


@pytest.mark.parametrize("earlier", ["2024-01-01T09:00:00|5|NODE_FAIL", "2024-01-02T09:00:00|5|RUNNING"])
def test_the_latest_row_of_a_job_counts_wherever_it_stands(tmp_path, earlier):
    rows = ["1|2024-01-02T09:00:00|60|COMPLETED", "2|2024-01-03T09:00:00|7|FAILED", f"1|{earlier}"]
    for ordered in (rows, rows[::-1]):
        workload = read(tmp_path, "\n".join(["JobID|Submit|ElapsedRaw|State", *ordered, ""]))
        assert seconds(workload.duration_ns) == [60, 7]
