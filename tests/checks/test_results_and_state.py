import asyncio
import functools
import pickle

import pytest

import taximeter as t
from taximeter.evals.checks.running import NO_STATE, TimedTrace, check_name, needs_state, needs_trace, run_checks
from taximeter.records import CheckResult, Trace, TurnLog


def refunded(trace, reply, state, order="A-1"):
    return None if order in state else f"{order} is not refunded"


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def run(*checks, **keywords):
    return asyncio.run(run_checks(checks, Trace(), "ok", **keywords))


def test_every_check_leaves_a_result_with_a_reason_and_a_name_of_its_own():
    checks = t.expect_reply_contains("ok"), t.expect_tool_call("a"), t.expect_tool_call("a", {"b": 1}), lambda *_: 1 / 0
    assert run(*checks, turn=2).results == (
        CheckResult("reply_contains: ok", 2, "pass", "expected the reply to contain 'ok', saw 'ok'"),
        CheckResult("tool_call: a", 2, "fail", "expected a call to 'a', saw no tool calls"),
        CheckResult("tool_call: a (2)", 2, "fail", "expected a call to 'a' with {\"b\": 1}, saw no tool calls"),
        CheckResult("python: <lambda>", 2, "error", "the check <lambda> raised ZeroDivisionError: division by zero"),
    )


@pytest.mark.parametrize(
    ("check", "name"),
    [
        (t.expect_max_cost("0.010"), "max_cost: 0.01"),
        (t.expect_no_tool_calls(), "no_tool_calls"),
        (t.expect_not(t.expect_tool_order(["a", "b"])), "not: tool_order: a, b"),
        (t.expect_judge("It is\n" + "very " * 30), "judge: It is " + "very " * 10 + "v..."),
        (t.expect_reply_lacks("sk-ant-abcdefgh1234"), "reply_lacks: [redacted]"),
        (functools.partial(passing_on(refunded), order="A-2"), "python: refunded"),
    ],
)
def test_a_name_is_as_a_suite_spells_it(check, name):
    assert check_name(check) == name


@pytest.mark.parametrize(
    "check",
    [
        refunded,
        passing_on(refunded),
        functools.partial(passing_on(refunded), order="A-1"),
        t.expect_not(t.expect_not(refunded)),
        t.expect_any_of(t.expect_reply_contains("zebra"), refunded),
    ],
)
def test_a_check_that_takes_state_gets_it_and_gives_no_verdict_without(check):
    assert [run(check, state=state).verdict for state in (["A-1"], [], NO_STATE)] == ["pass", "fail", "error"]
    assert needs_state(check) and "`fixture`" in run(check).errors[0]


def test_a_parameter_named_state_that_has_its_own_value_keeps_it():
    assert run(functools.partial(refunded, state=["A-1"]), state=[]).verdict == "pass"
    optional = lambda trace, reply, state="ok": None if state == reply else "another state"  # noqa: E731
    assert run(optional).verdict == "pass" and not needs_state(optional)


def test_only_checks_that_read_calls_need_a_trace():
    assert needs_trace(t.expect_not(t.expect_any_of(t.expect_judge("kind"), t.expect_max_calls(1))))
    without = t.expect_judge("kind"), t.expect_reply_json(), t.expect_max_seconds(1), refunded
    assert not any(map(needs_trace, without))


def test_the_turns_survive_pickling():
    trace = pickle.loads(pickle.dumps(TimedTrace([], 2.0, [TurnLog("Hi", "Hello")], traced=False)))
    assert (trace.seconds, trace.turns, trace.traced) == (2.0, (TurnLog("Hi", "Hello"),), False)
