import inspect

import pytest

import taximeter
from taximeter import expect_any_of, expect_no_tool_calls, expect_not, expect_tool_call, expect_tool_order
from taximeter.records import Call, ToolCall, ToolSpec


def offering(*names, **fields):
    return Call(offered_tools=tuple(ToolSpec(name, "", {}) for name in names), **fields)


@pytest.mark.parametrize(
    "forbid",
    [
        expect_no_tool_calls,
        lambda name: expect_tool_call(name, times=0),
        lambda name: expect_not(expect_tool_call(name)),
        lambda name: expect_not(expect_any_of(expect_tool_order([name]))),
    ],
)
def test_forbidding_a_misspelt_tool_gives_no_verdict(outcome, forbid):
    calls = [offering("refund")]
    assert outcome(forbid("refnud"), calls).errors == ("no tool named 'refnud' was offered; did you mean 'refund'?",)
    assert [outcome(forbid(name), calls).verdict for name in ("refund", "cancel")] == ["pass", "pass"]


@pytest.mark.parametrize("name", ["order_stats", "orderStatus", "order_statuss", "order_stetus", "rder_status"])
def test_a_slip_is_known_by_the_tools_that_were_called_too(outcome, name):
    assert outcome(expect_no_tool_calls(name), [Call(tool_calls=(ToolCall("order_status"),))]).verdict == "error"


@pytest.mark.parametrize(
    "pair",
    ["set_user get_user", "userSet userGet", "unlock lock", "search_v1 search_v2", "cp cd", "add_user add_order"],
)
def test_distinct_names_are_not_taken_for_slips(outcome, pair):
    forbidden, offered = pair.split()
    assert outcome(expect_no_tool_calls(forbidden), [offering(offered)]).verdict == "pass"


def test_a_name_is_real_if_another_agent_has_it_or_the_check_lists_both(outcome):
    calls = [offering("get_user"), offering("get_users", agent="admin")]
    assert outcome(expect_no_tool_calls("get_users", agent="main"), calls).verdict == "pass"
    assert outcome(expect_no_tool_calls(["get_users", "get_user"]), calls[:1]).verdict == "pass"


def test_a_misspelt_name_does_not_hide_a_failure(outcome):
    calls = [offering("refund", "cancel", tool_calls=(ToolCall("cancel"),))]
    assert outcome(expect_no_tool_calls(["refnud", "cancel"]), calls).verdict == "fail"
    assert outcome(expect_tool_call("refnud"), calls).verdict == "fail"


def test_agent_is_given_by_keyword_in_every_check():
    checks = [getattr(taximeter, name) for name in taximeter.__all__ if name.startswith("expect_")]
    agents = [inspect.signature(check).parameters.get("agent") for check in checks]
    assert {agent.kind for agent in agents if agent} == {inspect.Parameter.KEYWORD_ONLY}
