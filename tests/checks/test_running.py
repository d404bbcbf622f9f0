import asyncio
import pickle
import re
import sys
import threading

import pytest

from taximeter.errors import UsageError
from taximeter.evals.checks import context, limits, reply, tools
from taximeter.evals.checks.judge import expect_judge
from taximeter.evals.checks.logic import expect_any_of, expect_not
from taximeter.evals.checks.reply_json import expect_reply_json
from taximeter.evals.checks.trial_trace import TimedTrace
from taximeter.records import Call, Message, ToolCall, Trace

HOLDS, COMPLAINS = reply.expect_reply_contains("ok"), reply.expect_reply_contains("zebra")


def crashes(trace, reply):
    return trace[0]["no such key"]


async def complains_later(trace, reply):
    return "too late"


def test_every_check_runs_and_a_complaint_outranks_an_error(outcome):
    result = outcome([crashes, COMPLAINS, HOLDS, complains_later], [Call()])
    assert result.verdict == "fail" and len(result.complaints) == 2
    assert result.errors == ("the check crashes raised KeyError: 'no such key'",)
    assert "in crashes" in result.traceback and "concurrency.py" not in result.traceback


def test_a_failed_assertion_is_a_complaint(outcome):
    scope = {}
    exec("def bare(trace, reply):\n assert not reply\ndef worded(trace, reply):\n assert not reply, 'too long'", scope)
    assert outcome([scope["bare"], scope["worded"]]).complaints == ("bare failed: an assertion", "too long")


@pytest.mark.parametrize("answer", [True, False, "", " ", 0, ["wrong"]])
def test_an_answer_outside_the_contract_is_an_error_that_explains_it(outcome, answer):
    for check in (lambda trace, reply: answer, expect_not(lambda trace, reply: answer)):
        assert "returns None when its property holds" in outcome(check).errors[0]


@pytest.mark.parametrize("leave", [sys.exit, pytest.skip, lambda: next(iter(()))])
def test_a_check_cannot_end_the_run(outcome, leave):
    assert outcome(lambda trace, reply: leave()).verdict == "error"


def test_a_users_check_runs_off_the_loop_and_sees_only_the_agents_calls(outcome):
    seen = []
    trace = TimedTrace([Call(rejected=True), Call(id="kept"), Call(agent="judge", role="judge")], 1.5)
    outcome(lambda trace, reply: seen.extend([[c.id for c in trace], trace.seconds, threading.get_ident()]), trace)
    assert seen[:2] == [["kept"], 1.5] and seen[2] != threading.get_ident()


@pytest.mark.parametrize(
    "check",
    [
        tools.expect_tool_call("t", agent="helpr"),
        tools.expect_tool_call("t", times=0, agent="helpr"),
        tools.expect_tool_calls(["t"], agent="helpr"),
        tools.expect_tool_order(["t"], agent="helpr"),
        tools.expect_no_tool_calls(agent="helpr"),
        tools.expect_no_tool_errors(agent="helpr"),
        tools.expect_no_repeated_calls(agent="helpr"),
        limits.expect_max_cost(1, agent="helpr"),
        limits.expect_max_calls(9, agent="helpr"),
        limits.expect_max_tokens(9999, agent="helpr"),
        limits.expect_min_cache_share(0.1, agent="helpr"),
        context.expect_not_in_context("memo", agent="helpr"),
    ],
)
def test_an_agent_that_is_not_there_never_makes_a_check_pass(call, outcome, check):
    calls = [call(), call(ToolCall("t"), agent="helper", messages=(Message("user", "hi"),))]
    alone = outcome(check, calls)
    assert "'main', 'helper'; did you mean 'helper'?" in (alone.complaints + alone.errors)[0]
    for combined in (expect_not(check), expect_any_of(check, HOLDS), expect_not(expect_any_of(COMPLAINS, check))):
        assert outcome(combined, calls).verdict == "error"


def test_combinations_word_their_complaints(outcome):
    assert outcome(expect_not(HOLDS)).complaints == ("expected not (the reply to contain 'ok'), saw 'ok'",)
    assert outcome(expect_any_of(COMPLAINS, tools.expect_tool_call("t"))).complaints == (
        "expected the reply to contain 'zebra' or a call to 't', saw 'ok' and no tool calls",
    )


def test_any_of_stops_at_the_first_that_holds_but_hides_no_crash(outcome):
    assert outcome(expect_any_of(complains_later, HOLDS, crashes)).verdict == "pass"
    assert outcome(expect_any_of(crashes, HOLDS)).verdict == "error"


def test_a_combination_is_awaited_only_if_a_part_is():
    assert expect_not(expect_any_of(COMPLAINS, lambda trace, reply: "no"))(Trace(), "ok") is None
    assert expect_not(HOLDS)(Trace(), "ok").startswith("expected not")
    assert asyncio.run(expect_not(complains_later)(Trace(), "ok")) is None


def test_checks_and_timed_traces_survive_pickling():
    parts = tools.expect_tool_call("t", {"a": re.compile("x")}), expect_reply_json({"type": "object"})
    check = expect_any_of(*parts, expect_not(expect_judge("polite")))
    assert pickle.loads(pickle.dumps(check)) == check
    assert pickle.loads(pickle.dumps(TimedTrace([Call()], 2.0))).seconds == 2.0


@pytest.mark.parametrize(
    ("factory", "arguments"),
    [
        (reply.expect_reply_contains, [" "]),
        (reply.expect_reply_contains, [[]]),
        (reply.expect_reply_lacks, [None]),
        (reply.expect_reply_matches, [""]),
        (reply.expect_reply_matches, ["("]),
        (reply.expect_reply_matches, ["\bno\b"]),
        (reply.expect_reply_number, [float("nan")]),
        (reply.expect_reply_number, [1, -1]),
        (tools.expect_tool_call, [""]),
        (tools.expect_tool_call, ["t", "q"]),
        (tools.expect_tool_call, ["t", {"q": object()}]),
        (tools.expect_tool_order, ["ab"]),
        (tools.expect_tool_calls, [[]]),
        (tools.expect_tool_calls, [[{"name": "t", "arguments": {}}]]),
        (tools.expect_no_tool_calls, ["a, b"]),
        (limits.expect_max_cost, [True]),
        (limits.expect_max_cost, [float("inf")]),
        (lambda agent: limits.expect_max_cost(1, agent=agent), [""]),
        (limits.expect_max_calls, [1.5]),
        (limits.expect_min_cache_share, [50]),
        (context.expect_not_in_context, [""]),
        (expect_judge, [""]),
        (expect_any_of, []),
        (expect_not, [tools.expect_no_tool_calls]),
        (expect_not, [lambda reply: None]),
    ],
)
def test_a_blank_or_senseless_expectation_is_refused(factory, arguments):
    with pytest.raises(UsageError):
        factory(*arguments)
