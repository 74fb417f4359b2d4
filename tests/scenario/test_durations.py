from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaos._units import format_duration, parse_bytes, parse_duration

S = 10**9
UNITS = {
    "w": 604_800 * S,
    "d": 86_400 * S,
    "h": 3600 * S,
    "m": 60 * S,
    "s": S,
    "ms": 10**6,
    "us": 1000,
    "ns": 1,
}
CENTURY = 36_500 * UNITS["d"]


@pytest.mark.parametrize(
    ("value", "ns"),
    [
        ("250ms", S // 4),
        ("1.5s", 3 * S // 2),
        ("90m", 5400 * S),
        ("1h30m", 5400 * S),
        ("2d", 172_800 * S),
        (0.1, S // 10),
        ("12", 12 * S),
        ("0,250 s", S // 4),
        ("1e3 \N{MICRO SIGN}s", 10**6),
        ("36500d", CENTURY),
        ("36499d23h59m59.999999999s", CENTURY - 1),
    ],
)
def test_examples(value, ns):
    assert parse_duration(value) == ns


@pytest.mark.parametrize(
    "value", ["", "s", "-1s", "1h30", "30m1h", "1s1s", "1 2", "1y", "1..5s", "1,500s", "inf", True, [1], -0.5]
)
def test_refusals(value):
    with pytest.raises(ValueError, match=r"is not a duration|not negative|decimals or thousands"):
        parse_duration(value)


@pytest.mark.parametrize("value", [1e-10, "0.4ns"])
def test_a_time_that_the_clock_cannot_hold_is_not_taken_for_none(value):
    with pytest.raises(ValueError, match="less than 1 ns"):
        parse_duration(value)


@pytest.mark.parametrize(("value", "size"), [("100MB", 10**8), ("2 GiB", 2**31), ("1,5kb", 1500), (7, 7)])
def test_sizes(value, size):
    assert parse_bytes(value) == size


@given(
    st.dictionaries(st.sampled_from(list(UNITS)), st.integers(100, 400_000), min_size=1),
    st.sampled_from(".,"),
    st.sampled_from(["", " "]),
    st.sampled_from([str.lower, str.upper]),
)
def test_terms_add_up_exactly(hundredths, point, gap, case):
    terms = [(hundredths[unit], unit) for unit in UNITS if unit in hundredths]
    text = case(gap.join(f"{amount // 100}{point}{amount % 100:02}{gap}{unit}" for amount, unit in terms))
    assert parse_duration(text) == round(sum(Fraction(amount * UNITS[unit], 100) for amount, unit in terms))


@given(
    st.text("0123456789.,e+- _:smhdnu\N{ARABIC-INDIC DIGIT ONE}") | st.text() | st.floats() | st.integers()
)
def test_anything_is_a_time_within_the_limit_or_is_refused_with_its_value(value):
    try:
        ns = parse_duration(value)
    except ValueError as error:
        assert repr(value)[:50] in str(error)
    else:
        assert type(ns) is int and 0 <= ns <= CENTURY


@given(st.integers(0, 18).flatmap(lambda digits: st.integers(0, 3 * 10**digits)))
def test_what_is_shown_reads_back_to_within_its_last_unit(ns):
    """The coarsest is "1d00h", where the minutes are left off."""
    assert parse_duration(format_duration(ns).replace(",", "")) == pytest.approx(ns, rel=1 / 24)
