import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taximeter.evals.checks.tools import (
    expect_no_repeated_calls,
    expect_no_tool_calls,
    expect_no_tool_errors,
    expect_tool_call,
    expect_tool_calls,
    expect_tool_order,
)
from taximeter.records import Call, ToolCall, Trace


def trace_of(*tool_calls):
    return Trace(Call(id=f"call {n}", tool_calls=(tool_call,)) for n, tool_call in enumerate(tool_calls))


def test_a_missing_call_is_shown_beside_what_was_called():
    check = expect_tool_call("calculator")
    assert check(Trace([Call()]), "") == "expected a call to 'calculator', saw no tool calls"
    assert check(trace_of(ToolCall("search", {"q": "x"})), "").endswith('saw search({"q": "x"})')


def test_arguments_are_a_subset_and_a_mismatch_shows_both():
    trace = trace_of(ToolCall("other"), ToolCall("search", {"q": "paris hotels", "n": 5}))
    assert expect_tool_call("search")(trace, "") is None
    assert expect_tool_call("search", {"n": 5})(trace, "") is None
    complaint = expect_tool_call("search", {"n": 6})(trace, "")
    assert complaint == """expected a call to 'search' with {"n": 6}, saw search({"q": "paris hotels", "n": 5})"""
    assert complaint.call_id == "call 1"


@pytest.mark.parametrize(
    ("expected", "seen", "fits"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1, "c": 2}}, True),
        ({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}]}, True),
        ({"a": [1]}, {"a": [1, 2]}, False),
        ({"a": 5}, {"a": 5.0}, True),
        ({"a": 5}, {"a": "5"}, False),
        ({"a": True}, {"a": 1}, False),
        ({"a": 0}, {"a": False}, False),
        ({"a": None}, {}, False),
        ({"a": re.compile("^par")}, {"a": "paris"}, True),
        ({"a": re.compile(r"^\d+$")}, {"a": 12}, True),
        ({"a": re.compile("^par")}, {"a": "spar"}, False),
        ({"a": 1}, '{"a": 1', False),
    ],
)
def test_argument_matching(expected, seen, fits):
    assert (expect_tool_call("t", expected)(trace_of(ToolCall("t", seen)), "") is None) == fits


def test_times_counts_only_matching_calls():
    trace = trace_of(ToolCall("t", {"a": 1}), ToolCall("t", {"a": 2}))
    assert expect_tool_call("t", {"a": 1}, times=1)(trace, "") is None
    assert expect_tool_call("t", {"a": 3}, times=0)(trace, "") is None
    assert expect_tool_call("t", times=1)(trace, "").startswith("expected exactly 1 call to 't', saw 2 calls")
    assert expect_tool_call("t", times=0)(trace, "")


def test_a_loose_expectation_does_not_take_the_call_that_a_strict_one_needs():
    check = expect_tool_calls(["search", {"name": "search", "args": {"q": "a"}}])
    assert check(trace_of(ToolCall("search", {"q": "a"}), ToolCall("search", {"q": "b"})), "") is None
    assert "saw none for 'search'" in check(trace_of(ToolCall("search", {"q": "a"})), "")


@given(
    st.lists(st.sets(st.sampled_from("abc"), max_size=2), min_size=1, max_size=4),
    st.lists(st.sets(st.sampled_from("abc")), max_size=5),
)
def test_matching_agrees_with_trying_every_assignment(wants, seen):
    check = expect_tool_calls([{"name": "t", "args": dict.fromkeys(want, 1)} for want in wants])
    trace = trace_of(*(ToolCall("t", dict.fromkeys(keys, 1)) for keys in seen))
    possible = any(all(map(set.issubset, wants, order)) for order in itertools.permutations(seen, len(wants)))
    assert (check(trace, "") is None) == possible


def test_order_is_a_subsequence():
    trace = trace_of(ToolCall("a"), ToolCall("b"), ToolCall("c"))
    assert expect_tool_order(["a", "c"])(trace, "") is None
    assert "saw no 'a' after 'c' in a({}), b({}), c({})" in expect_tool_order(["c", "a"])(trace, "")
    assert expect_tool_order(["a", "a"])(trace, "")
    assert expect_tool_order(["z"])(trace, "")


def test_no_tool_calls_forbids_all_or_those_named():
    trace = trace_of(ToolCall("a"), ToolCall("b"))
    assert expect_no_tool_calls()(Trace([Call()]), "") is None
    assert expect_no_tool_calls()(trace, "") == "expected no tool calls, saw a({}), b({})"
    assert expect_no_tool_calls("c")(trace, "") is None
    assert expect_no_tool_calls(["b", "c"])(trace, "").call_id == "call 1"


@pytest.mark.parametrize(
    ("result", "flagged", "is_error"),
    [
        ("no such row", True, True),
        ("Error: no such row", False, True),
        ("ZeroDivisionError: division by zero", False, True),
        ("An error occurred while running the tool.", False, True),
        ('{"error": "denied"}', False, True),
        ('{"error": null, "rows": 3}', False, False),
        ('{"error": "none"}', False, False),
        ("Error rates fell in May", False, False),
        ("Terror: a novel", False, False),
        (None, False, False),
    ],
)
def test_tool_errors_are_known_by_flag_or_first_words(result, flagged, is_error):
    assert bool(expect_no_tool_errors()(trace_of(ToolCall("t", result=result, is_error=flagged)), "")) == is_error


def test_a_repeat_is_the_same_call_by_the_same_agent():
    first, again = ToolCall("t", {"a": 1, "b": 2}), ToolCall("t", {"b": 2, "a": 1})
    complaint = expect_no_repeated_calls()(trace_of(first, ToolCall("t", {"a": 2}), again), "")
    assert "2 times" in complaint and complaint.call_id == "call 2"
    by_two = Trace([Call(tool_calls=(first,)), Call(agent="helper", tool_calls=(again,))])
    assert expect_no_repeated_calls()(by_two, "") is None


def test_a_complaint_stays_short_and_holds_no_part_of_a_key():
    key = "sk-ant-" + "A1b2" * 20
    complaint = expect_no_tool_calls()(trace_of(*[ToolCall("t", {"a": f"{'x' * 10_000} {key} {'y' * 100}"})] * 50), "")
    assert len(complaint) < 3000 and "and 42 more" in complaint and "A1b2" not in complaint


def test_expected_actions_agree_with_tau_bench_rewards(shared):
    agreed = 0
    for line in (shared / "tau" / "trajectories.jsonl").read_text().splitlines():
        row = json.loads(line)
        asked = [call["function"] for message in row["messages"] for call in message.get("tool_calls") or ()]
        trace = trace_of(*(ToolCall(call["name"], json.loads(call["arguments"])) for call in asked))
        wants = [{"name": action["name"], "args": action["kwargs"]} for action in row["expected_actions"]]
        agreed += (not wants or expect_tool_calls(wants)(trace, "") is None) == bool(row["reward"])
    assert agreed == 28


def test_a_tool_that_was_offered_under_a_valid_name_is_known_by_its_own(call, outcome):
    calls = [call(ToolCall("orders_find", {"id": 1}))]
    assert outcome(expect_tool_call("orders.find", {"id": 1}), calls).verdict == "pass"
    assert outcome(expect_no_tool_calls("orders.find"), calls).verdict == "fail"
    both = [call(ToolCall("orders_find"), ToolCall("orders.find"))]
    assert outcome(expect_tool_call("orders.find", times=1), both).verdict == "pass"
