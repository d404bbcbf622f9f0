import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.demo.arithmetic import calculator


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("6 * 7", "42"),
        ("  (17 + 8)\n * 12 ", "300"),
        ("960 / 12", "80"),
        ("7 / 2", "3.5"),
        ("7 // 2 + 7 % 2", "4"),
        ("0.1 + 0.2", "0.3"),
        ("-2 ** 2", "-4"),
        ("2 ** -2", "0.25"),
        ("1 + 2^3 * 2", "17"),
        ("6 \N{MULTIPLICATION SIGN} 7 \N{DIVISION SIGN} 2 \N{MINUS SIGN} 1", "20"),
        ("2 ** 64", "18446744073709551616"),
        ("1 ** 10 ** 99", "1"),
        ("0 * -1.5", "0"),
    ],
)
def test_works_out_arithmetic(expression, result):
    assert calculator(expression) == result


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("9**9**9", "100 digits"),
        ("(-9)**9**9", "100 digits"),
        ("0.1 ** -9**9", "100 digits"),
        ("10**99 * 10**99", "100 digits"),
        ("1e999", "100 digits"),
        ("1 / 1e-320", "100 digits"),
        ("9" * 101, "100 digits"),
        ("-" * 400 + "1", "nested"),
        ("(" * 240 + "1" + ")" * 240, "brackets"),
        ("(" * 100_000, "500 characters"),
        ("1 / 0", "division by zero"),
        ("0 ** -1", "division by zero"),
        ("(-8) ** 0.5", "not a real number"),
    ],
    ids=lambda value: value[:20],
)
def test_refuses_what_it_cannot_work_out(expression, complaint):
    with pytest.raises(ValueError, match=complaint):
        calculator(expression)


@pytest.mark.parametrize(
    "expression",
    ["", "x", "abs(-1)", "(1).real", "'a' * 9", "[1] * 9", "True + 1", "1 << 9", "1j", "1,000", "\0", "\ud800"],
)
def test_refuses_all_but_arithmetic(expression):
    with pytest.raises(ValueError, match="use only numbers"):
        calculator(expression)


@given(
    st.recursive(
        st.integers().map(str) | st.floats(allow_nan=False, allow_infinity=False).map(str),
        lambda inner: st.builds("({}) {} ({})".format, inner, st.sampled_from(["+", "*", "/", "//", "%", "**"]), inner),
        max_leaves=6,
    )
)
def test_any_sum_gives_a_bounded_number_or_a_refusal(expression):
    try:
        result = calculator(expression)
    except ValueError as refusal:
        assert any(cause in str(refusal) for cause in ("limited to", "by zero", "real number"))
    else:
        assert abs(float(result)) <= 1e100
