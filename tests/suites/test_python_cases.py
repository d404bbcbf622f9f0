import pytest

from taximeter import Case, Turn, UsageError, expect_no_tool_calls, expect_reply_contains, expect_tool_call
from taximeter.evals.suites.validate import as_cases, select

CHECK = expect_no_tool_calls()
GOOD = {"name": "a", "prompt": "hi", "checks": [CHECK]}


def test_cases_and_dicts_come_out_alike():
    expected = Case("a", turns=(Turn("hi"), Turn("bye", (expect_reply_contains("42"),))), checks=(CHECK,))
    turns = ["hi", {"prompt": "bye", "checks": [{"reply_contains": 42}]}]
    assert as_cases([{"name": "a", "turns": turns, "checks": ["no_tool_calls"]}]) == [expected]
    assert as_cases(case for case in [expected]) == [expected]


def test_one_check_or_tag_needs_no_list():
    (case,) = as_cases([Case("a", "hi", expect_tool_call("t"), tags="smoke")])
    assert (case.checks, case.tags) == ((expect_tool_call("t"),), ("smoke",))


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([], "no cases"),
        (None, "must be a list"),
        (GOOD, "must be a list"),
        ([GOOD, GOOD], "two cases are named 'a'"),
        ([GOOD, "b"], "case 2: a case must be a mapping"),
        ([Case("a", "hi")], "'a' has no checks"),
        ([Case("a", checks=[CHECK])], "needs a prompt or turns"),
        ([Case("a", [CHECK], [CHECK])], "the prompt must be text"),
        ([GOOD | {"prompt": " "}], "the prompt is blank"),
        ([GOOD | {"turns": ["hi"]}], "both a prompt and turns"),
        ([GOOD | {"check": []}], "case 'a': unknown key 'check' in a case; did you mean 'checks'"),
        ([GOOD | {"checks": [expect_no_tool_calls]}], r"write expect_no_tool_calls\(...\)"),
        ([GOOD | {"checks": [lambda reply: None]}], r"must take \(trace, reply\)"),
        ([GOOD | {"checks": [None]}], "a check is blank"),
        ([GOOD | {"checks": [3]}], "a check is a function"),
        ([GOOD | {"setup": lambda trial: None}], "take no argument"),
        ([GOOD | {"timeout": -1}], "timeout cannot be negative"),
    ],
)
def test_what_could_not_run_or_could_not_fail_is_refused(cases, message):
    with pytest.raises(UsageError, match=message):
        as_cases(cases)


CASES = [Case("Adds up", tags=["math"]), Case("adds a row", tags=["DB"]), Case("greets")]


@pytest.mark.parametrize(
    ("keyword", "tags", "chosen"),
    [(None, (), [0, 1, 2]), ("ADDS", (), [0, 1]), (None, ["db", "math"], [0, 1]), ("adds", ["db"], [1])],
)
def test_selection(keyword, tags, chosen):
    assert select(CASES, keyword, tags) == [CASES[index] for index in chosen]


@pytest.mark.parametrize(
    ("keyword", "tags", "message"),
    [
        ("greats", (), "no case has 'greats' in its name; did you mean 'greets'"),
        (None, ["db", "maths"], "did you mean 'math'"),
        ("greets", ["db"], "and the tag 'db'"),
    ],
)
def test_a_selection_of_nothing_is_refused(keyword, tags, message):
    with pytest.raises(UsageError, match=message):
        select(CASES, keyword, tags)
