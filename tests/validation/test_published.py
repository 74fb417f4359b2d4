"""The figures of docs/validation.md. Its table of the real libraries is asserted in tests/real."""

import pytest
from validation import page, published


@pytest.mark.parametrize("subject", published.SUBJECTS)
def test_each_figure_is_within_its_tolerance(subject):
    if published.lacks_data(subject):
        pytest.skip("needs the data in ../shared")
    figures = list(published.SUBJECTS[subject]())
    assert figures and [figure for figure in figures if not figure.holds] == []


@pytest.mark.parametrize(("mtbf_min", "best_min"), [(1440, 117), (360, 57), (15, 9.1)])
def test_dalys_formula_as_written_here_has_his_optima(mtbf_min, best_min):
    tenths = min(range(10, 2000), key=lambda tenths: published.dalys_hours(mtbf_min, tenths / 10))
    assert tenths / 10 == pytest.approx(best_min, rel=0.02)


def test_the_page_has_a_place_for_each_table():
    text = page.PATH.read_text("utf-8")
    for name in (*published.SUBJECTS, "libraries"):
        assert "\nnew\n" in page.with_table(text, name, "new")
