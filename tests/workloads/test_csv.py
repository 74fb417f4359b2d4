import pytest
from workloads.samples import CSV, fields, parents_by_id, read, refusal, seconds

HEADER, BODY = CSV.split("\n", 1)


def test_reading_rules(tmp_path):
    workload = read(tmp_path, CSV)
    assert workload.ids == ["café", "fetch", "plot", "report"]
    assert list(parents_by_id(workload).values()) == [["fetch"], [], ["fetch"], ["café", "plot"]]
    assert seconds(workload.submit_ns) == [0, 0, 30, 45]
    assert seconds(workload.duration_ns) == [60, 12.5, 1500, 0.25]
    assert workload.size.tolist() == [4, 1, 2, 1]


def test_only_the_duration_is_needed(tmp_path):
    workload = read(tmp_path, "duration\n5\n0\n")
    assert (workload.ids, seconds(workload.duration_ns)) == ([0, 1], [5, 0])
    assert workload.submit_ns is workload.size is workload.parents is None


def test_estimates_and_missing_durations(tmp_path):
    workload = read(tmp_path, "id,duration,estimate\n1,10,20\n2,10,5\n3,10,\n4,,7\n")
    assert (seconds(workload.duration_ns), seconds(workload.estimate_ns)) == ([10, 5, 10], [20, 5, 10])
    assert workload.left_out == {"no duration": 1}


@pytest.mark.parametrize(
    ("ids", "ordered"), [("10 9", [9, 10]), ("t10 t9", ["t9", "t10"]), ("8 007", ["007", "8"])]
)
def test_ids(tmp_path, ids, ordered):
    assert read(tmp_path, "id,duration\n" + "".join(f"{name},1\n" for name in ids.split())).ids == ordered


FORMS = {
    "semicolons": CSV.replace(",", ";"),
    "decimal commas": CSV.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "thousands": CSV.replace("1500", '"1,500"'),
    "tabs": CSV.replace(",", "\t"),
    "spaces after commas": CSV.replace(",", ", "),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "trailing commas": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "no last comma": CSV.replace(",\n", "\n"),
    "spreadsheet": "Jobs,,,,\n,,,,\n" + CSV + ",,,,\n",
    "comments": "# id, duration and so on\n" + CSV.replace("\nplot", "\n# a, b, c, d, e\nplot"),
    "header in a comment": "# " + CSV,
    "header in a comment too": f"# {HEADER},estimate\n{CSV}",
    "other names": "Task ID,Arrival Time,Runtime (s),CPUs,Depends on\n" + BODY,
    "other columns": "".join(f"{n or ''},{line},note\n" for n, line in enumerate(CSV.splitlines())),
    "units": CSV.replace("1500", "25m").replace(",60,", ",0:01:00,").replace("0.25", "250 ms"),
    "list of parents": CSV.replace("café plot", "\"['café', 'plot', 'plot']\""),
    "parents by semicolon": CSV.replace("café plot", "café;plot"),
    "no parents": CSV.replace(",\n", ",N/A\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(tmp_path, form):
    assert fields(read(tmp_path, FORMS[form])) == fields(read(tmp_path, CSV))


@pytest.mark.parametrize("text", [BODY, CSV, "My tasks\n" + BODY])
def test_columns(tmp_path, text):
    assert fields(read(tmp_path, text, columns=HEADER.split(","))) == fields(read(tmp_path, CSV))


def test_a_total_row_is_not_a_task(tmp_path):
    workload = read(tmp_path, "id,duration\n1,2\n2,3\nTotal,5\n")
    assert (workload.ids, workload.left_out) == ([1, 2], {"a total or an average of other rows": 1})
    assert read(tmp_path, "id,duration\n1,2\n2,3\ntotal,1\n").ids == ["1", "2", "total"]


def test_integers_that_passed_through_floats(tmp_path):
    for ids in ("1,1,\n2,1,1.0\n", "1.0,1,\n2.0,1,1\n"):
        assert parents_by_id(read(tmp_path, "id,duration,parents\n" + ids)) == {1: [], 2: [1]}


def test_a_spreadsheets_dates(tmp_path):
    text = "submit,duration\n45322.25,1\n45323.5,1\n"
    assert "submit_s or submit_days" in refusal(tmp_path, text)
    assert seconds(read(tmp_path, text.replace("submit", "submit_days")).submit_ns) == [0, 30 * 3600]


def test_a_row_of_known_words_is_not_the_header(tmp_path):
    assert seconds(read(tmp_path, "duration,kind,label\n5,job,task\n6,job,size\n").duration_ns) == [5, 6]


def test_a_unit_in_the_header(tmp_path):
    workload = read(tmp_path, "submit_ms,Duration (min)\n250,1.5\n")
    assert (seconds(workload.submit_ns), seconds(workload.duration_ns)) == ([0.25], [90])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2024-01-31T23:00:00", "2024-02-01 12:30"),
        ("2024-01-31T23:00:00Z", "2024-02-01T14:30:00+02:00"),
        ("2024/1/31 23:00 UTC", "2024/2/1 07:30 -0500"),
        ("31/01/2024 23:00", "01/02/2024 12:30"),
        ("1/31/24 11:00 PM", "2/1/24 12:30 PM"),
        ("01.02.2024 23:00:00", "02.02.2024 12:30:00"),
        ("31-Jan-2024 23:00", "February 1st, 2024 at 12:30"),
        ("Wed Jan 31 23:00:00 2024", "Thu Feb  1 12:30:00 2024"),
        ("31 Jan 2024 23:00 GMT", "1 Feb 2024 14:30 GMT+2"),
        ("20240131230000", "20240201123000"),
        ("1706742000", "1706790600"),
    ],
)
def test_dates(tmp_path, first, second):
    workload = read(tmp_path, f"submit;duration\n{second};1\n{first};1\n")
    assert (workload.ids, seconds(workload.submit_ns)) == ([1, 0], [0, 13.5 * 3600])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            CSV.replace("1,\n", "1,report\n"),
            "dependency cycle: 'café' needs 'fetch' needs 'report' needs 'café'",
        ),
        ("id,duration,parents\n1,1,1\n", "line 2: dependency cycle: 1 needs 1"),
        (
            CSV.replace("4,fetch", "4,Fetch"),
            "line 3: unknown parent 'Fetch' of 'café': did you mean 'fetch'?",
        ),
        (CSV.replace("report", "plot"), "line 5: repeated id 'plot', first used at line 4"),
        (CSV.replace("report", ""), "line 5: id is '', but every row needs an id"),
        (CSV[:-14], "line 5: the file is cut off"),
        (CSV.replace("café plot", '"café'), "line 5: a quotation mark is never closed"),
        (CSV.replace("12.5", ""), "line 2: duration is '', but 'café' depends on this row"),
        (CSV.replace("12.5", "12,5"), "line 2: 'fetch,0,12,5,1,' has 6 fields"),
        (CSV.replace("12.5", "-3"), "line 2: duration must be 0 or more"),
        (CSV.replace("12.5", "1e12"), "past the limit of 100 years"),
        (CSV.replace("12.5", "1:30"), "line 2: duration is '1:30', which could be hours or minutes"),
        (CSV.replace("60,4", "60,2.5"), "line 3: size must be a whole number"),
        (CSV.replace("60,4", "60,0"), "line 3: size is '0', but 'report' depends on this row"),
        (CSV.replace("parents", "parnets"), "unknown column 'parnets'; did you mean 'parents'?"),
        (CSV.replace("duration", "duration (ticks)"), "unknown column 'duration (ticks)'"),
        (CSV.replace("parents", "parent_tasks"), "did you mean 'parents'?"),
        (CSV.replace("size", "requested_cpus"), "did you mean 'size'?"),
        (CSV.replace("size", "Duration"), "two columns give the duration"),
        (BODY + CSV, "line 1 looks like a row"),
        (HEADER + "\n", "no items"),
        ("id;duration\n1;1.500\n", "line 2: duration is '1.500', whose '.' could mark thousands or decimals"),
        ("id;duration\n1;1,500\n", "write 1500 or 1,5000"),
        (
            "submit,duration\n01/02/2024,1\n",
            "line 2: submit is '01/02/2024', and the file's dates do not show",
        ),
        ("submit,duration\n13/02/2024,1\n02/13/2024,1\n", "whether day or month comes first"),
        ("submit,duration\n2024-02-30,1\n", "on no calendar"),
        ("submit,duration\n2024-02-01T00:00Z,1\n2024-02-02,1\n", "time zone with all or none"),
        ("submit,duration\n2024-02-01,1\n,1\n", "line 3: submit is ''"),
    ],
    ids=lambda value: value[:25],
)
def test_refusals(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)


def test_long_chains_and_wide_joins(tmp_path):
    """Neither the depth of recursion nor the csv module's limit on a cell is in the way."""
    count = 30_000
    chain = "id,duration,parents\n" + "".join(f"{n},1,{n + 1}\n" for n in range(count))
    assert len(read(tmp_path, chain + f"{count},1,\n").parents) == count
    assert f"({count + 1 - 8:,} more) needs 0" in refusal(tmp_path, chain + f"{count},1,0\n")
    join = chain + f'{count},1,\nlast,1,"{",".join(map(str, range(count)))}"\n'
    assert len(read(tmp_path, join).parents) == 2 * count


def test_it_says_how_the_file_was_read(tmp_path):
    workload = read(tmp_path, "job_id,submit_time,elapsed,cpus,user,partition\n1,0,600,64,me,a\n")
    assert workload.read_as == (
        "CSV: id from job_id, submit from submit_time, duration from elapsed, size from cpus; "
        "used only if a setting asks: partition; passed over: user"
    )


@pytest.mark.parametrize("name", ["upstream", "requires", "after"])
def test_other_names_for_parents(tmp_path, name):
    assert fields(read(tmp_path, CSV.replace("parents", name))) == fields(read(tmp_path, CSV))


@pytest.mark.parametrize(
    ("header", "columns", "duration_s", "size"),
    [
        ("a,wall,b", {"duration": "wall", "size": "B"}, 1500, [4]),
        ("a,latencyMs,b", {"duration": "latencyMs"}, 1.5, None),
        ("a,wall,b", {"duration_min": "wall"}, 90_000, None),
        ("duration,wall,cpus", {"duration": "wall", "size": ""}, 1500, None),
        ("a,duration,requested_cpus", {"size": ""}, 1500, None),
        ("cpus,duration,gpus", None, 1500, [7]),
        ("cpu_num,duration,gpu_num", None, 1500, [4]),
        ("start_time,end_time,cores", None, 1493, [4]),
    ],
)
def test_roles(tmp_path, header, columns, duration_s, size):
    workload = read(tmp_path, f"{header}\n7,1500,4\n", columns=columns)
    assert (seconds(workload.duration_ns), fields(workload)["size"]) == ([duration_s], size)


def test_roles_that_are_not_there(tmp_path):
    assert "did you mean 'duration'" in refusal(tmp_path, CSV, columns={"duraton": "size"})
    assert "unknown column 'wall'" in refusal(tmp_path, CSV, columns={"duration": "wall"})


def test_several_summary_rows(tmp_path):
    text = "id,duration\n1,2\n2,3\n3,5\n\nTotal,10\nAverage,3.3\nMax,5\n"
    assert read(tmp_path, text).ids == [1, 2, 3]
    assert len(read(tmp_path, "id,duration\nload,20\nmean,7\n")) == 2


def test_digits_are_dates_only_if_all_are_and_no_unit_is_named(tmp_path):
    text = "submit,duration\n20240131,1\n20240201,1\n"
    assert seconds(read(tmp_path, text).submit_ns) == [0, 86_400]
    assert seconds(read(tmp_path, text.replace("submit", "submit_s")).submit_ns) == [20240131, 20240201]
    assert seconds(read(tmp_path, text.replace("0201", "0199")).submit_ns) == [20240131, 20240199]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("Jan 31 09:00", "not a date with a year"),
        ("Jan 31 2024 09:00 CST", "write its offset"),
        ("2024-01-31 09:61", "on no"),
    ],
)
def test_dates_are_not_guessed(tmp_path, cell, cause):
    assert cause in refusal(tmp_path, f"submit,duration\n{cell},1\n")


@pytest.mark.parametrize(
    "rows",
    [
        "Total,65 a,10 b,20 c,30 d,5",
        "Total,65 Average,16.25 a,10 b,20 c,30 d,5",
        "a,10 b,20 Subtotal,30 c,30 d,5 Subtotal,35",
        "a,10 x_Total,10 b,20 c,30 d,5 y_Total,55 Grand_Total,65",
        "x_Total,30 a,10 b,20 y_Total,35 c,30 d,5",
    ],
)
def test_totals_at_the_top_and_of_groups(tmp_path, rows):
    workload = read(tmp_path, "id,duration\n" + rows.replace(" ", "\n").replace("_", " ") + "\n")
    assert (workload.ids, workload.doubts) == (list("abcd"), [])


def test_a_label_in_a_column_that_is_passed_over(tmp_path):
    assert len(read(tmp_path, "user,host,note,duration\nTotal,,,30\nu,h,x,10\nu,h,y,20\n,,Mean,15\n")) == 2


@pytest.mark.parametrize("rows", ["total,5,\nb,5,total\n", "a,5,\ntotal,5,a\n", "max,5,\nb,5,\n"])
def test_tasks_that_only_look_like_totals(tmp_path, rows):
    workload = read(tmp_path, "id,duration,parents\n" + rows)
    assert (len(workload), workload.doubts) == (2, [])


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_unix_times_in_any_unit_with_0_for_none(tmp_path, per_second):
    a, b, c = ((1_700_000_000 + after_s) * per_second for after_s in (0, 64, 192))
    workload = read(tmp_path, f"submit,start,end\n{a},{a},{b}\n{b},{b},{c}\n{b},0,{c}\n")
    assert (seconds(workload.submit_ns), seconds(workload.duration_ns)) == ([0, 64], [64, 128])
    assert workload.left_out == {"no duration": 1}


@pytest.mark.parametrize(
    ("text", "doubt", "columns", "field", "values"),
    [
        ("start,end\n0,5\n7,9\n", "arrive at once", {"submit": "start"}, "submit_ns", [0, 7 * 10**9]),
        ("cpu_time,CORES_USED,duration\n9,4,5\n", "one processor", {"size": "CORES_USED"}, "size", [4]),
        (
            "duration,time_limit\n600,30\n",
            "95% of the run time is cut off",
            {"estimate_minutes": "time_limit"},
            "duration_ns",
            [600 * 10**9],
        ),
    ],
)
def test_a_doubtful_reading_is_pointed_out_with_its_fix(tmp_path, text, doubt, columns, field, values):
    (said,) = read(tmp_path, text).doubts
    assert doubt in said and f"columns = {{ {next(iter(columns))} = " in said
    mended = read(tmp_path, text, columns=columns)
    assert (fields(mended)[field], mended.doubts) == (values, [])


def test_a_total_that_does_not_add_up_is_pointed_out(tmp_path):
    (said,) = read(tmp_path, "id,duration\na,10\nb,20\nTotal,95\n").doubts
    assert said.startswith("line 4 is read as an item")


def test_without_durations_a_total_is_a_row_without_times(tmp_path):
    workload = read(tmp_path, "id,start,end\na,0,10\nsum total,5,25\nmean,1,2\nTotal,,\n")
    assert (workload.ids, sum(workload.left_out.values())) == (["a", "mean", "sum total"], 1)
