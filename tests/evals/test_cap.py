"""The cap against the provider's own bill: it is passed by less than one call, whatever the agent does."""

import asyncio
import json
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx2
import pytest
from support.agents import CALL_A, HAIKU, _client, ask, greetings, one_call, post
from support.provider import Drop, Reply

from taximeter import Case, evaluate, expect_judge, expect_no_tool_calls
from taximeter.metering import admission
from taximeter.metering.budget import Budget
from taximeter.metering.estimates import PlannedCall
from taximeter.records import Call, Stop

CENT = Reply("Hello.", input_tokens=10, output_tokens=1998)
"""On Haiku it costs $0.01."""
VERDICT = '{"reason": "It greets.", "verdict": "pass"}'


def request(prompt, *, path="/v1/messages", **body):
    messages = [{"role": "user", "content": prompt}]
    return {
        "url": os.environ["ANTHROPIC_BASE_URL"] + path,
        "json": {"model": HAIKU, "max_tokens": 2000, "messages": messages, **body},
        "headers": {"x-api-key": os.environ["ANTHROPIC_API_KEY"]},
    }


def stream(prompt, **options):
    return _client().stream("POST", **request(prompt, stream=True, **options))


def whole(prompt):
    return ask(prompt, max_tokens=2000)


def read_stream(prompt):
    with stream(prompt) as response:
        return response.read().decode()


def left_stream(prompt):
    with stream(prompt) as response:
        return next(response.iter_lines())


def nested(prompt):
    with stream(prompt) as response:
        return whole("inside") + response.read().decode()


def in_threads(prompt):
    with ThreadPoolExecutor(4) as pool:
        return "".join(pool.map(read_stream, [prompt] * 4))


def embedding(prompt):
    return post({"model": "text-embedding-3-small", "input": prompt}, "/v1/embeddings").text


async def blocking_the_loop(prompt):
    async with httpx2.AsyncClient(verify=False) as client:
        other = asyncio.create_task(client.post(**request(prompt)))
        await asyncio.sleep(0.005)
        try:
            return whole(prompt)
        finally:
            await other


def on_its_own_loop(prompt):
    return asyncio.run(blocking_the_loop(prompt))


STEPS = [whole, read_stream, left_stream, nested, in_threads, embedding, on_its_own_loop]


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_calls_passes_the_cap_by_less_than_one_call(provider, seed):
    chance, costs = random.Random(seed), []

    def respond(seen):
        # The first answers are short, so that nothing can be learnt from them.
        longest = min(seen.body["max_tokens"], 2000) if len(costs) > seed else 5
        output = chance.choice([1, longest])
        costs.append(Decimal(10 + 5 * output) / 10**6)
        delay, cut = chance.choice([0, 0.01, 0.03]), chance.random() < 0.1
        return Reply(VERDICT, input_tokens=10, output_tokens=output, delay=delay, cut=cut)

    plans = {f"plan {n}": chance.choices(STEPS, k=3) for n in range(40)}
    checks = [[expect_no_tool_calls()], [expect_judge("It is polite.")]]
    cases = [Case(name, name, chance.choice(checks)) for name in plans]
    provider.respond, cap = respond, Decimal(chance.choice(["0.03", "0.08", "0.15"]))
    run = evaluate(
        lambda prompt: [step(prompt) for step in plans[prompt]][-1],
        cases,
        budget=cap,
        concurrency=chance.choice([3, 20]),
        store="off",
    )
    assert provider.bill < cap + max(costs)
    assert (run.stop.cause, run.verdict == "pass") == ("budget", False)


def test_silent_streams_do_not_lift_the_cap(provider, monkeypatch):
    monkeypatch.setattr(admission, "_BLOCKED_SECONDS", 0.05)

    def respond(seen):
        threading.Timer(0.15, (released := threading.Event()).set).start()
        return Reply("Hello.", input_tokens=10, output_tokens=1998, hold=released)

    def agent(prompt):
        with ThreadPoolExecutor(12) as pool:
            return "".join(pool.map(read_stream, [prompt] * 12))

    provider.respond = respond
    run = evaluate(agent, greetings(1), budget="0.03", store="off")
    assert (provider.billed_calls, run.exit_code, run.stop.message) == (3, 3, "the budget of $0.030000 is used up")


def test_a_chat_stream_that_is_left_at_its_finish_reason_is_still_priced(provider):
    def agent(prompt):
        with stream(prompt, path="/v1/chat/completions") as response:
            for line in filter(None, response.iter_lines()):
                if json.loads(line.removeprefix("data: "))["choices"][0].get("finish_reason"):
                    break
        return "done"

    provider.respond = lambda seen: CENT
    run = evaluate(agent, greetings(20), budget="0.03", store="off")
    assert (provider.billed_calls, run.exit_code, str(run.cost)) == (3, 3, "$0.030000")


def test_a_stream_that_the_agent_leaves_means_no_verdict_under_a_cap(provider):
    provider.script(Reply("Hello.", hold=threading.Event()))
    run = evaluate(left_stream, [Case("left", "hi", [lambda trace, reply: None])], budget=100, store="off")
    assert run.exit_code == 3 and any("is not known" in note for note in run.notes)


def test_a_dropped_call_is_counted_and_said_but_spoils_no_verdict(provider):
    provider.script(Drop())
    run = evaluate(one_call, greetings(1), budget=1, store="off")
    assert run.verdict == "pass" and any("1 call ended with no cost" in note for note in run.notes)


def test_cut_calls_still_count_after_a_resume(provider):
    provider.respond = lambda seen: Reply("Hello.", input_tokens=10, output_tokens=1998, cut=True)
    assert evaluate(whole, greetings(9), budget="0.03").stop.cause == "budget"
    assert evaluate(whole, greetings(9), budget="0.03", resume=True).stop.cause == "budget"
    assert provider.billed_calls == 3


def test_the_run_says_by_how_much_its_last_call_passed_the_cap(provider):
    run = evaluate(one_call, greetings(2), budget=CALL_A + Decimal("0.0001"), store="off")
    assert run.verdict == "pass" and "the last calls passed the budget of $0.000647 by $0.000447" in run.notes


def test_far_from_the_cap_even_the_first_calls_run_together(provider):
    together = asyncio.Barrier(16)

    async def respond(seen):
        await asyncio.wait_for(together.wait(), 20)
        return "Hello."

    provider.respond = respond
    assert evaluate(whole, greetings(16), budget=2, concurrency=16, store="off").verdict == "pass"


def test_agents_that_call_while_their_streams_are_open_all_get_through(provider):
    assert evaluate(nested, greetings(16), budget="0.2", concurrency=16, store="off").verdict == "pass"


@pytest.mark.parametrize("agent", [nested, blocking_the_loop])
def test_a_caller_that_cannot_wait_and_does_not_fit_is_refused(provider, agent):
    provider.latency, provider.respond = 0.2, lambda seen: CENT
    run = evaluate(agent, greetings(1), budget="0.005", store="off")
    assert (provider.billed_calls, run.exit_code) == (1, 3)


def planned(number, most, kind="agent"):
    return PlannedCall(str(number), "model", kind, 100, most)


def test_a_request_with_no_output_limit_is_reserved_for_in_full_only_until_one_like_it_is_seen():
    budget, most = Budget(Decimal(5)), Decimal(4)
    assert [budget.reserve(planned(number, most)) for number in range(2)] == ["go", "wait"]
    budget.settle(Call(id="0", cost=Decimal("0.002"), rates={"output": Decimal(15)}))
    assert {budget.reserve(planned(number, most)) for number in range(1, 33)} == {"go"}
    assert budget.reserve(planned(99, most, "judge")) == "wait"


def test_callers_that_hold_each_others_calls_up_do_not_wait_for_ever():
    budget = Budget(Decimal(1))
    assert budget.reserve(planned(1, Decimal("0.6"))) == budget.reserve(planned(2, Decimal("0.6")), ["1"]) == "go"
    assert budget.reserve(planned(3, Decimal("0.1")), ["1"]) == "wait"
    assert isinstance(budget.reserve(planned(4, Decimal("0.1")), ["2"]), Stop)
