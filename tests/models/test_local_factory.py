"""The local model behind a factory, as in the starter project, where a run cannot see it beforehand."""

import time

import pytest
from support.provider import OPENAI_KEY

from taximeter import Agent, Case, evaluate, expect_reply_contains
from taximeter.metering.scope import owner
from taximeter.models.embedded import server

HELLO = [expect_reply_contains("hello")]


@pytest.fixture
def address(provider, monkeypatch):
    monkeypatch.setattr(server, "check_available", lambda gguf: None)
    monkeypatch.setattr(server, "start", lambda gguf: found)
    return (found := server.LocalAddress(f"{provider.url}/v1", OPENAI_KEY))


def test_trials_take_turns(provider, address):
    provider.latency = 0.05
    run = evaluate(lambda model: Agent(model), [Case(name, "hi", HELLO) for name in "abc"], model="local")
    assert (run.verdict, provider.peak_in_flight) == ("pass", 1)


def test_the_first_download_is_not_the_trials_time(address, monkeypatch):
    monkeypatch.setattr(server, "start", lambda gguf: time.sleep(0.2) or address)
    excused = []

    async def agent(prompt):
        reply = await Agent("local").send_async(prompt)
        excused.append(-owner().meter.clock.now() + time.monotonic())
        return reply

    assert evaluate(agent, [Case("greets", "hi", HELLO)]).verdict == "pass"
    assert excused[0] >= 0.2
