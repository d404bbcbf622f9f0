"""A large run does not hold its calls in memory, and gives them all back."""

import gc
import weakref

import httpx
from support.agents import HAIKU, greetings, one_call
from support.provider import ANTHROPIC_KEY, GREETING

from taximeter import evaluate, record_call
from taximeter.metering.claims import current_claim
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import DeferredTrace
from taximeter.run import trace_overflow


def test_each_trace_is_read_back_from_the_file_in_any_order(provider, monkeypatch):
    monkeypatch.setattr(trace_overflow, "_CALLS_IN_MEMORY", 2)
    monkeypatch.setattr(trace_overflow, "_CALLS_ON_A_PAGE", 3)
    provider.respond = lambda seen: f"You said {seen.prompt}"
    run = evaluate(one_call, greetings(19), store="off")
    trials = [*run.trials[::2], *reversed(run.trials[1::2])]
    assert sum(isinstance(trial.trace, DeferredTrace) for trial in trials) == 17
    assert [call.text for trial in trials for call in trial.trace] == [f"You said {t.turns[0].prompt}" for t in trials]
    assert len({trial.turns[0].prompt for trial in trials}) == 19


def test_a_finished_trials_calls_are_freed_without_the_collector(monkeypatch):
    meters, close = [], TrialMeter.close
    monkeypatch.setattr(TrialMeter, "close", lambda meter: meters.append(weakref.ref(meter)) or close(meter))
    gc.disable()
    try:
        evaluate(lambda prompt: record_call(HAIKU, cost=1, text=GREETING).text, greetings(12), concurrency=1)
        alive = [meter() for meter in meters if meter() and meter().trial_id]
    finally:
        gc.enable()
    assert len(meters) >= 12 and len(alive) <= 2  # An idle thread may still hold the last one that it served.


def test_a_context_that_outlives_a_request_does_not_hold_its_body(provider):
    claims = []

    async def note_claim(event, details):
        claims.append(current_claim.get())

    async def agent(prompt):
        body = {"model": HAIKU, "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]}
        async with httpx.AsyncClient(headers={"x-api-key": ANTHROPIC_KEY}) as client:
            return (await client.post(f"{provider.url}/v1/messages", json=body, extensions={"trace": note_claim})).text

    assert evaluate(agent, greetings(1)).cost.calls == 1
    assert {claim.body for claim in claims if claim} == {b""}
