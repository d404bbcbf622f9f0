import contextlib
import random
import socket
import time

import pytest
from support.agents import ASSISTANT_CASES, CALL_A, ask, assistant, greetings, one_call, two_calls
from support.provider import GREETING, Drop, Failure, Reply
from support.provider import assistant as by_rule

from taximeter import Case, evaluate, expect_max_calls, expect_max_cost, expect_no_tool_calls
from taximeter.metering import backoff

SOON = {"retry-after-ms": "1"}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(backoff, "_LONGEST_PAUSE", 0.002)


def test_a_retry_by_the_sdk_passes_and_is_charged_once(provider):
    provider.script(Failure(429, headers=SOON))
    run = evaluate(assistant(), [Case("hi", "hi", [expect_max_calls(1)])])
    assert (run.verdict, run.cost.dollars, run.cost.complete) == ("pass", CALL_A, True)


def test_an_outage_that_the_agent_swallows_is_an_error(provider):
    def agent(prompt):
        with contextlib.suppress(Exception):
            ask(prompt)
        return "all is well"

    provider.respond = lambda seen: Failure(429, headers=SOON)
    run = evaluate(agent, greetings(1))
    assert (run.trials[0].verdict, run.exit_code, len(provider.requests)) == ("error", 3, 8)


def test_a_lost_trial_runs_again_without_buying_its_finished_calls_again(provider):
    provider.script(GREETING, Failure(529), Reply(cut=True))
    run = evaluate(two_calls, greetings(1))
    assert (run.verdict, len(provider.requests), run.trials[0].cost.dollars) == ("pass", 4, 2 * CALL_A)
    assert str(run.cost) == "at least $0.001094"


def test_a_dropped_request_does_not_leave_a_cost_check_without_a_verdict(provider):
    def retrying(prompt):
        with contextlib.suppress(Exception):
            return ask(prompt)
        return ask(prompt)

    provider.script(Drop())
    run = evaluate(retrying, [Case("cheap", "hi", [expect_max_cost(0.01)])])
    assert (run.verdict, run.cost.dollars, run.cost.complete) == ("pass", provider.bill, False)


def test_with_a_fifth_of_requests_failing_every_case_gets_its_verdict_and_the_bill_is_right(provider):
    dice = random.Random(5)
    troubles = [Failure(429, headers=SOON), Failure(500, headers=SOON), Failure(529, headers=SOON), Drop()]
    provider.respond = lambda seen: dice.choice(troubles) if dice.random() < 0.2 else by_rule(seen)
    cases = [Case(f"{case.name} {n}", case.prompt, case.checks) for n in range(50) for case in ASSISTANT_CASES]
    run = evaluate(assistant(), cases, concurrency=32)
    assert [case.verdict for case in run.cases] == ["pass"] * 150
    assert run.cost.dollars == provider.bill
    # A parent whose subagent was lost to the provider carries on with an error result, for one more call.
    assert 350 <= provider.billed_calls <= 355


def test_retry_after_holds_the_whole_run_and_is_not_the_agents_time(provider):
    arrivals = []

    def respond(seen):
        arrivals.append(time.monotonic())
        return Failure(429, headers={"retry-after": "2"}) if len(arrivals) == 1 else GREETING

    provider.respond = respond
    run = evaluate(one_call, greetings(2, timeout=1.5), concurrency=1)
    assert run.verdict == "pass"
    assert min(arrivals[1:]) - arrivals[0] >= 2


@pytest.mark.parametrize(
    ("failure", "code", "cause"),
    [
        (Failure(401, "invalid x-api-key"), 2, "refused the API key"),
        (Failure(429, "You exceeded your current quota", "insufficient_quota"), 3, "quota"),
        (Failure(429, headers={"retry-after": "86400"}), 3, "asks to wait"),
    ],
)
def test_trouble_that_will_not_pass_stops_the_run_and_it_can_be_resumed(provider, failure, code, cause):
    provider.script(GREETING, failure)
    run = evaluate(one_call, greetings(50), concurrency=1)
    assert (run.exit_code, len(provider.requests)) == (code, 2)
    assert cause in run.stop.message
    assert evaluate(one_call, greetings(50), resume=True).cost.dollars == provider.bill == 50 * CALL_A


def test_a_dead_provider_stops_the_run_for_nothing(provider, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        run = evaluate(one_call, greetings(100), concurrency=2)
    assert (run.exit_code, run.stop.cause, run.cost.complete) == (3, "provider", True)
    assert len(run.trials) < 5


def test_one_request_that_the_provider_chokes_on_does_not_stop_the_rest(provider):
    provider.respond = lambda seen: Failure(500) if seen.prompt == "hello 1" else GREETING
    run = evaluate(one_call, greetings(3), concurrency=1)
    assert ([case.verdict for case in run.cases], run.stop) == (["error", "pass", "pass"], None)


def test_the_agents_own_bad_request_is_its_failure(provider):
    provider.script(Failure(400, "prompt is too long"))
    assert evaluate(one_call, [Case("long", "hi", [expect_no_tool_calls()])]).exit_code == 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_retry_after_in_each_of_its_forms(headers, seconds):
    assert backoff.retry_after(headers) == seconds
