import pytest
from workloads.samples import SWF, check, fields, parents_by_id, read, refusal, seconds

from chaos._errors import InputError
from chaos._workloads import files


def test_reading_rules(tmp_path):
    workload = read(tmp_path, SWF)
    assert (workload.ids, workload.processors) == ([1, 3, 7], 8)
    assert seconds(workload.submit_ns) == [0, 10, 10]
    assert seconds(workload.duration_ns) == [100.5, 20, 250]
    assert seconds(workload.estimate_ns) == [200, 20, 250]
    assert workload.size.tolist() == [4, 16, 2]
    assert workload.left_out == {"no positive runtime": 1, "no positive size": 1}


@pytest.mark.parametrize(("stated", "processors"), [("-1", 4), ("416 (48 368)", 416), ("", 4)])
def test_machine(tmp_path, stated, processors):
    assert read(tmp_path, SWF.replace("MaxProcs: 8", f"MaxProcs: {stated}")).processors == processors


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("100.5", "100,5"),
        (" ", "\t"),
        ("-1", "\N{MINUS SIGN}1"),
        ("-1\n", "-1 3\n"),
        ("\n 7", "\n; note\n 7"),
    ],
)
def test_other_spellings(tmp_path, old, new):
    assert fields(read(tmp_path, SWF.replace(old, new))) == fields(read(tmp_path, SWF))


def test_parts_of_a_checkpointed_job_are_not_repeats(tmp_path):
    workload = read(tmp_path, SWF + "1 0 5 50 2 -1 -1 4 200 -1 2 1 1 -1 -1 -1 -1 -1\n")
    assert (workload.ids, workload.left_out["part of a job that has a row for the whole"]) == ([1, 3, 7], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SWF[:-10], "line 9: the file is cut off"),
        (SWF[:-2], "line 9: the file is cut off"),
        (SWF.replace("\n 3 ", " 3 "), "line 6: the row has 36 fields"),
        (SWF.replace("100.5  2", "100.5"), "line 5: the row has 17 fields"),
        (SWF.replace(" 1   0", " 1   x"), "line 5: the submit time is 'x'"),
        (SWF.replace("\n 3 ", "\n 1 "), "line 7: repeated id 1, first used at line 5"),
        (SWF.replace("300", "1,300").replace("100.5", "100"), "line 6: the runtime is '1,300', whose ','"),
        (SWF.replace("300", "soon"), "line 6: the runtime is 'soon'"),
        (SWF.replace("300", "nan"), "line 6: the runtime is not a finite number"),
        (SWF.replace("300", "1e19"), "line 6: the runtime of 1e+19 s is past the limit"),
        (SWF.replace("-1 16", "-1 2.5"), "line 7: size must be a whole number"),
        (SWF.replace("MaxProcs: 8", "MaxProcs: 1,024"), "line 4: MaxProcs must be plain digits"),
        ("; Version: 2.2\n", "has no SWF jobs"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(tmp_path, text, cause):
    assert cause in refusal(tmp_path, text)


def test_fitting_leaves_out_and_counts(tmp_path):
    workload = files.fitting(read(tmp_path, SWF), 8)
    check(workload)
    assert (workload.ids, seconds(workload.duration_ns)) == ([1, 7], [100.5, 250])
    assert workload.left_out["larger than the machine's 8 processors"] == 1
    with pytest.raises(InputError, match="the smallest needs 2"):
        files.fitting(workload, 1)


def test_fitting_keeps_the_graph(tmp_path):
    text = "id,duration,size,parents\n1,1,1,\n2,1,9,1\n3,1,1,1\n4,1,1,3\n"
    workload = files.fitting(read(tmp_path, text), 2)
    check(workload)
    assert parents_by_id(workload) == {1: [], 3: [1], 4: [3]}
    with pytest.raises(InputError, match="item 5 depends on 2, which needs 9"):
        files.fitting(read(tmp_path, text + "5,1,1,2\n"), 2)


def test_a_decimal_point_elsewhere_shows_that_a_comma_groups_thousands(tmp_path):
    assert seconds(read(tmp_path, SWF.replace("300", "1,300").replace("250", "-1")).duration_ns)[2] == 1300
