import json

import pytest

from taximeter.evals.checks.context import expect_compaction, expect_not_in_context
from taximeter.evals.checks.limits import (
    TimedTrace,
    expect_max_calls,
    expect_max_cost,
    expect_max_seconds,
    expect_max_tokens,
    expect_min_cache_share,
)
from taximeter.evals.checks.logic import expect_not
from taximeter.records import Call, Message, ToolCall, ToolSpec


def test_a_cost_limit_is_exact_and_may_be_one_agents(call, outcome):
    calls = [call(), call(agent="helper", replayed=True)]
    assert outcome(expect_max_cost(0.001094), calls).verdict == "pass"
    assert outcome(expect_max_cost(0.001), calls).complaints == ("expected a cost of at most $0.001000, saw $0.001094",)
    assert outcome(expect_max_cost(0.0006, agent="helper"), calls).verdict == "pass"
    assert outcome(expect_max_cost(0.0010939), calls).complaints[0].endswith("$0.0010939, saw $0.001094")


def test_judges_and_rejected_attempts_do_not_count_against_the_agent(call, outcome):
    calls = [Call(status=429, rejected=True), call(), call(agent="judge", role="judge")]
    assert outcome([expect_max_cost(0.0006), expect_max_calls(1), expect_max_tokens(359)], calls).verdict == "pass"


@pytest.mark.parametrize("unknown", [Call(model="made-up-9"), Call(model="made-up-9", status=None, complete=False)])
@pytest.mark.parametrize(("limit", "low", "high"), [(expect_max_cost, 0.0005, 1), (expect_max_tokens, 358, 9999)])
def test_a_lower_bound_can_fail_but_cannot_pass(call, outcome, unknown, limit, low, high):
    assert "saw at least" in outcome(limit(low), [call(), unknown]).complaints[0]
    assert "1 call to 'made-up-9'" in outcome(limit(high), [call(), unknown]).errors[0]
    assert outcome(expect_not(limit(high)), [call(), unknown]).verdict == "error"


def test_lost_calls_are_not_the_agents(call, outcome):
    calls = [Call(status=None, complete=False), call(), call(id="second")]
    assert outcome(expect_max_calls(2), calls).verdict == "pass"
    assert outcome(expect_max_calls(1), calls).complaints[0].call_id == "second"


def test_seconds_come_from_the_runner_or_else_from_the_calls(call, outcome):
    calls = [call(started_at=100, seconds=1), call(started_at=103, seconds=2)]
    assert outcome(expect_max_seconds(4), calls).complaints == ("expected at most 4 s, saw 5.000 s",)
    assert outcome(expect_max_seconds(4), TimedTrace(calls, 3.5)).verdict == "pass"
    assert outcome(expect_max_seconds(4), [call()]).errors == ("expected at most 4 s, saw no timings",)


def test_cache_share_is_of_all_input(call, outcome):
    calls = [call(input_tokens=100), call(input_tokens=300, cache_read_tokens=200)]
    assert outcome(expect_min_cache_share(0.5), calls).verdict == "pass"
    assert "saw 50.0% (200 of 400 tokens)" in outcome(expect_min_cache_share(0.51), calls).complaints[0]
    assert outcome(expect_min_cache_share(0.5), [*calls, Call()]).verdict == "error"
    assert outcome(expect_min_cache_share(0.5), []).verdict == "error"


def test_compaction_is_the_compactors_or_the_providers(call, outcome):
    assert outcome(expect_compaction(), [call(agent="compactor")]).verdict == "pass"
    assert outcome(expect_compaction(), [call(compacted=True)]).verdict == "pass"
    assert "up to 312 input tokens" in outcome(expect_compaction(), [call()]).complaints[0]


@pytest.mark.parametrize(
    "request_part",
    [
        {"system": "The CAFÉ memo"},
        {"messages": (Message("tool", json.dumps({"found": "café memo"})),)},
        {"messages": (Message("assistant", tool_calls=(ToolCall("t", {"q": "café memo"}),)),)},
        {"offered_tools": (ToolSpec("t", "Reads the café\nmemo"),)},
    ],
)
def test_a_text_is_found_anywhere_in_one_agents_context(call, outcome, request_part):
    calls = [call(messages=(Message("user", "hi"),)), call(agent="helper", id="leak", **request_part)]
    assert outcome(expect_not_in_context("café memo"), calls).verdict == "pass"
    assert outcome(expect_not_in_context("café memo", agent="helper"), calls).complaints[0].call_id == "leak"


def test_a_request_that_was_not_recorded_cannot_be_cleared(call, outcome):
    assert outcome(expect_not_in_context("memo"), [call()]).verdict == "error"
