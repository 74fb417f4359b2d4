"""Our Slurm against the recorded answers of a real one. suite.py explains the cases."""

import pytest
from slurm import replay, suite
from workflows import needs_supervisor

CASES = suite.cases()


@needs_supervisor
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_line_gets_the_real_answer_or_is_listed_with_its_reason(case, tmp_path):
    for line, ours in zip(case.lines, replay.replay(case, tmp_path), strict=True):
        if replay.reason(case, line):
            assert not suite.agree(line.answer, ours), f"no longer differs: {line.text}"
        elif not suite.agree(line.answer, ours):
            assert ours == line.answer, line.text


def test_nineteen_lines_in_twenty_agree_and_each_listed_difference_is_one_line():
    differing = sum(bool(replay.reason(case, line)) for case in CASES for line in case.lines)
    assert differing == sum(map(len, replay.DIFFERENCES.values()))
    assert differing <= 0.05 * sum(len(case.lines) for case in CASES)


def test_every_case_has_been_recorded():
    assert [case.name for case in CASES if not any(line.answer for line in case.lines)] == []
