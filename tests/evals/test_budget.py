import contextlib
from decimal import Decimal

import anthropic
import pytest
from support.agents import ASSISTANT_CASES, CALL_A, HAIKU, ask, assistant, greetings, one_call

from taximeter import Case, UsageError, evaluate, expect_judge, record_call


@pytest.mark.parametrize("cap", ["0.0001", "0.01", "0.05"])
def test_at_32_at_once_the_bill_passes_the_cap_by_at_most_one_call(provider, cap):
    provider.latency = 0.005
    run = evaluate(assistant(), ASSISTANT_CASES, trials=20, concurrency=32, budget=cap, store="off")
    assert Decimal(cap) <= provider.bill < Decimal(cap) + CALL_A
    assert (run.exit_code, run.stop.cause, run.cost.spent) == (3, "budget", provider.bill)


def test_far_from_the_cap_calls_run_together(provider):
    provider.latency = 0.2
    assert evaluate(one_call, greetings(9), budget=1).verdict == "pass"
    assert provider.peak_in_flight > 2


def test_a_resumed_run_counts_every_attempt_against_the_cap(provider):
    assert evaluate(one_call, greetings(4), budget=3 * CALL_A, concurrency=1).exit_code == 3
    assert evaluate(one_call, greetings(4), budget=3 * CALL_A, resume=True).exit_code == 3
    run = evaluate(one_call, greetings(4), budget=4 * CALL_A, resume=True)
    assert (run.exit_code, run.cost.dollars, len(provider.requests)) == (0, Decimal("0.002188"), 4)


def test_a_judge_is_under_the_cap_too(provider):
    run = evaluate(one_call, [Case("judged", "hi", [expect_judge("It is polite.")])], budget=CALL_A)
    assert (run.exit_code, provider.billed_calls) == (3, 1)


def test_an_agent_cannot_swallow_the_refusal(provider):
    def agent(prompt):
        with contextlib.suppress(Exception):
            ask(prompt), ask(prompt)
        return "fine"

    assert evaluate(agent, greetings(1), budget=CALL_A).trials[0].verdict == "error"


def test_an_unpriced_model_is_refused_before_it_is_called(provider):
    run = evaluate(lambda prompt: ask(prompt, model="made-up-9"), greetings(3), budget=1)
    assert (run.exit_code, provider.requests) == (2, [])
    assert "made-up-9" in run.stop.message


def test_a_blocking_client_inside_an_async_agent_does_not_deadlock(provider):
    provider.latency = 0.05

    async def agent(prompt):
        if prompt.endswith("2"):
            return ask(prompt)
        async with anthropic.AsyncAnthropic() as client:
            await client.messages.create(model=HAIKU, max_tokens=9, messages=[{"role": "user", "content": prompt}])
        return ask(prompt)

    assert evaluate(agent, greetings(3), budget=1).verdict == "pass"


def test_calls_added_by_hand_count():
    run = evaluate(lambda prompt: record_call("mine", cost=1).text, greetings(9), budget=2, concurrency=1)
    assert (run.exit_code, run.cost.dollars) == (3, 2)


@pytest.mark.parametrize("cap", ["lots", -1, "nan"])
def test_a_cap_that_is_no_amount_is_refused(cap):
    with pytest.raises(UsageError, match="--budget"):
        evaluate(one_call, greetings(1), budget=cap)


def test_a_run_inside_a_trial_spends_from_that_trials_budget(provider):
    def agent(prompt):
        evaluate(one_call, greetings(9), store="off")
        return ask(prompt)

    assert (evaluate(agent, greetings(1), budget=3 * CALL_A, store="off").exit_code, provider.billed_calls) == (3, 3)


def test_a_run_inside_a_replayed_trial_sends_nothing(provider, tmp_path):
    def agent(prompt):
        with contextlib.suppress(UsageError):
            evaluate(one_call, greetings(1), store="off")
        return ask(prompt)

    assert evaluate(agent, greetings(1), record=tmp_path, store="off").exit_code == 0
    assert (evaluate(agent, greetings(1), replay=tmp_path, store="off").exit_code, provider.billed_calls) == (3, 2)
