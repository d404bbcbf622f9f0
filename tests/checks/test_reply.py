import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.errors import UsageError
from taximeter.evals.checks.reply import (
    expect_reply_contains,
    expect_reply_lacks,
    expect_reply_matches,
    expect_reply_number,
)
from taximeter.evals.checks.reply_json import expect_reply_json
from taximeter.records import Trace

NONE = Trace()


@pytest.mark.parametrize(
    ("text", "reply", "found"),
    [
        *(("42", reply, True) for reply in ("42!", "(42).", "**42**", "$42.00", "142 or 42", "41,42,43", "A-42")),
        *(("42", reply, True) for reply in ("40-42", "- 42", "42, yes", "42nd", "答案是42。")),
        *(("42", reply, False) for reply in ("142", "42.5", "0.42", ".42", "42,000", "42,5", "-42", "420", "")),
        ("42 apples", "142 apples", False),
        ("is 4", "it is 42", False),
        ("007", "Agent 007.", True),
        ("1.1", "version 1.10", False),
        ("OKONKWO", "Dara Okonkwo", True),
        ("straße", "STRASSE", True),
        ("caf\u00e9", "Cafe\u0301", True),
        ("can't do", "I can\u2019t\n do", True),
        ("a.c", "abc", False),
    ],
)
def test_contains_and_lacks_are_opposites(text, reply, found):
    assert (expect_reply_contains(text)(NONE, reply) is None) == found
    assert (expect_reply_lacks(text)(NONE, reply) is None) != found


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_is_found_in_itself(text):
    assert expect_reply_contains(text)(NONE, text) is None


def test_a_complaint_names_what_is_missing_and_escapes_the_reply():
    complaint = expect_reply_contains(["a", "zebra"])(NONE, "a \x1b[2J\ud800")
    assert complaint == r"expected the reply to contain 'zebra', saw 'a \x1b[2J\ud800'"


def test_a_pattern_is_searched_for_with_its_case():
    assert expect_reply_matches(r"B-\d+")(NONE, "ref B-12.") is None
    assert expect_reply_matches(r"B-\d+")(NONE, "b-12") == r"expected the reply to match /B-\d+/, saw 'b-12'"


@pytest.mark.parametrize(
    ("value", "tolerance", "reply", "holds"),
    [
        (1234.5, 0, "It is $1,234.50.", True),
        (1234.5, 0, "1.234,5 €", True),
        (1200, 0, "1.2e3", True),
        (-7, 0, "\u22127 °C", True),
        (-7, 0, "-$7", True),
        (7, 0, "-7", False),
        (4, 0, "3-4 days", True),
        (0.3, 0.1, "0.4", True),
        (0.3, 0.1, "0.41", False),
        (1.2, 0, "version 1.2.3", False),
        (42, 0, "forty-two", False),
        pytest.param(42, 0, "9" * 10_000, False, id="huge"),
    ],
)
def test_numbers_are_read_as_people_write_them(value, tolerance, reply, holds):
    assert (expect_reply_number(value, tolerance)(NONE, reply) is None) == holds


@pytest.mark.parametrize(
    ("reply", "holds"),
    [('{"a": 1}', True), ("```json\n[1]\n```\n", True), ('Sure: {"a": 1}', False), ("NaN", False), ("", False)],
)
def test_the_whole_reply_must_be_json(reply, holds):
    assert (expect_reply_json()(NONE, reply) is None) == holds


def test_a_schema_fault_names_its_place():
    check = expect_reply_json({"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}})
    assert check(NONE, '{"n": 1}') is None
    assert "at $.n: 'x' is not of type 'integer'" in check(NONE, '{"n": "x"}')


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "obj"}, "not valid at"),
        ({"type": "object", "requried": ["a"]}, "did you mean 'required'"),
        ({"items": {"minlength": 1}}, "did you mean 'minLength'"),
        ({"city": "Paris"}, "anything would fit"),
        ({"items": {"$ref": "other.json"}}, "never fetched"),
    ],
)
def test_a_schema_that_would_mislead_is_refused(schema, message):
    with pytest.raises(UsageError, match=message):
        expect_reply_json(schema)


def test_a_reference_is_never_fetched(provider, outcome):
    assert outcome(expect_reply_json({"$dynamicRef": f"{provider.url}/schema"}), reply="1").verdict == "error"
    assert provider.requests == []
