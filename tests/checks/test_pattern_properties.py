"""A schema's `patternProperties` are matched under the time limit, and mean what they always did."""

import json

import pytest

from taximeter import expect_reply_json
from taximeter.errors import NoVerdictError
from taximeter.evals.checks import patterns
from taximeter.records import Trace

SCHEMA = {
    "patternProperties": {"^n_": {"type": "number"}, "_1$": {"minimum": 1}},
    "properties": {"more": {"$ref": "#"}},
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ({"n_1": 1, "more": {"n_(": 2}}, None),
        ({"n_1": 0}, "less than the minimum"),
        ({"n_1": "one"}, "is not of type 'number'"),
        ({"more": {"other": 1}}, "'^n_'"),
    ],
)
def test_keys_are_matched_as_the_standard_says(value, complaint):
    said = expect_reply_json(SCHEMA)(Trace(), json.dumps(value))
    assert complaint in said if complaint else said is None


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(patterns, "LONGEST_SECONDS", 0.05)
    check = expect_reply_json({"patternProperties": {"^(a|aa)+$": {}}, "additionalProperties": False})
    with pytest.raises(NoVerdictError, match="hung"):
        check(Trace(), json.dumps({"a" * 80 + "!": 1}))
