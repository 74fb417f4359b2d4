"""The compiled tokenizer and the arithmetic on its shapes, against Python's csv, float and datetime."""

import csv
import io
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from chaos._workloads import dates, files
from chaos._workloads.column import Column
from chaos._workloads.numbers import Numbers, written_seconds
from chaos._workloads.roles import Role

CELLS = st.text('0123456789ab ,"\n:.é', max_size=25)


def column(cells):
    return Column.of("x", cells, np.arange(len(cells)))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tokenizer") / "table.csv"


@seed(1)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_cells_come_back_as_they_were_written(path, rows, quoting):
    rows = [[f"x{cell}x" for cell in row] for row in rows if not any('" ' in cell for cell in row)]
    text = io.StringIO()
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows([["one", "two"], ["1", "2"], *rows])
    path.write_text(text.getvalue(), "utf-8")
    table = files.read_table(path, {"one": Role("one"), "two": Role("two")})
    assert list(map(list, zip(table["one"].cells(), table["two"].cells(), strict=True)))[1:] == rows


@seed(2)
@given(st.lists(st.decimals(-(10**20), 10**20, places=6) | st.integers(0, 10**25), min_size=1, max_size=5))
def test_numbers_are_those_of_float(numbers):
    cells = column([str(number) for number in numbers])
    assert Numbers([cells], ",").read(cells, written_seconds).tolist() == list(map(float, numbers))


@seed(3)
@given(
    st.lists(st.datetimes(datetime(1980, 1, 1), datetime(2060, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%Y-%m-%dT%H:%M:%S.%f", "%d.%m.%Y %H:%M:%S,%f", "%b %d %Y %I:%M:%S.%f %p"]),
)
def test_times_are_those_of_datetime(moments, spelling):
    (found,) = dates.microseconds([column([moment.strftime(spelling) for moment in moments])])
    assert found.tolist() == [(one - datetime(1970, 1, 1)) / timedelta(microseconds=1) for one in moments]
