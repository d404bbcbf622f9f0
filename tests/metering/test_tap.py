import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import anthropic
import httpx
import httpx2
import openai
import pytest
from support.agents import CALL_A, HAIKU, ask, post
from support.provider import GREETING, Drop, Failure, Reply

from taximeter import UsageError, meter, record_call
from taximeter.wire.responses import ResponseReader

HELLO = [{"role": "user", "content": "hi"}]
CLAUDE = {"model": HAIKU, "max_tokens": 9, "messages": HELLO}
GPT = {"model": "gpt-4o-mini", "messages": HELLO}


def aiohttp_option():
    try:
        return anthropic.DefaultAioHttpClient()
    except RuntimeError:
        pytest.skip("this version of the SDK needs another package for its aiohttp option")


@pytest.mark.parametrize("gzip", [False, True])
def test_every_api_of_the_blocking_sdks_adds_up_to_the_servers_bill(provider, gzip):
    provider.gzip = gzip
    provider.respond = lambda seen: Reply("two words", cache_read=1000)
    with meter() as trace, anthropic.Anthropic() as claude, openai.OpenAI() as gpt:
        claude.messages.create(**CLAUDE)
        with claude.messages.stream(**CLAUDE) as stream:
            assert stream.get_final_text() == "two words"
        gpt.chat.completions.create(**GPT)
        list(gpt.chat.completions.create(**GPT, stream=True))
        gpt.responses.create(model="gpt-4o-mini", input="hi")
        list(gpt.responses.create(model="gpt-4o-mini", input="hi", stream=True))
    assert [call.api for call in trace] == ["messages"] * 2 + ["chat"] * 2 + ["responses"] * 2
    assert {(call.text, call.input_tokens, call.cache_read_tokens) for call in trace} == {("two words", 1312, 1000)}
    assert (trace.cost.dollars, trace.cost.complete) == (provider.bill, True)


def test_async_sdks_and_the_aiohttp_option_are_seen(provider):
    async def main():
        async with (
            anthropic.AsyncAnthropic(http_client=aiohttp_option()) as claude,
            openai.AsyncOpenAI() as gpt,
        ):
            await claude.messages.create(**CLAUDE)
            return [chunk async for chunk in await gpt.chat.completions.create(**GPT, stream=True)]

    with meter() as trace:
        chunks = asyncio.run(main())
    assert all(chunk.choices for chunk in chunks)
    assert (len(trace), trace.cost.dollars) == (2, provider.bill)


def test_a_request_that_was_dropped_is_not_free_under_the_aiohttp_option_either(provider):
    async def main():
        async with anthropic.AsyncAnthropic(http_client=aiohttp_option()) as claude:
            await claude.messages.create(**CLAUDE)

    provider.script(Drop())
    with meter() as trace:
        asyncio.run(main())
    assert str(trace.cost) == "at least $0.000547"


def test_the_older_httpx_is_seen(provider):
    provider.keys = None
    with meter() as trace:
        httpx.post(f"{provider.url}/v1/messages", json=CLAUDE, verify=False)
    assert trace.cost.dollars == CALL_A


def test_importing_patches_nothing_and_a_library_imported_later_is_seen(provider):
    script = f"""
import sys, threading
start = threading.Thread.start
import taximeter
from taximeter import meter
assert threading.Thread.start is start and "httpx" not in sys.modules
with meter() as trace:
    import httpx
    httpx.post("{provider.url}/v1/messages", json={CLAUDE!r}, verify=False)
print(trace.cost)
"""
    provider.keys = None
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "$0.000547\n"


def test_a_call_reads_as_attributes_a_dict_and_json(provider):
    provider.script(Reply(tools=[("calculator", {"expression": "6*7"})]))
    with meter() as trace:
        ask("sum")
    assert trace[0].tools == trace[0]["tools"] == trace.to_dicts()[0]["tools"] == ["calculator"]
    assert dict(trace[0])["cost"] == CALL_A
    assert json.loads(trace.to_json())[0]["cost"] == "0.000547"


def test_a_stream_reaches_the_caller_before_it_ends(provider):
    hold = threading.Event()
    provider.script(Reply("first second", hold=hold))
    with meter() as trace, openai.OpenAI() as gpt:
        stream = gpt.chat.completions.create(**GPT, stream=True)
        assert next(text for chunk in stream if (text := chunk.choices[0].delta.content)) == "first "
        hold.set()
        list(stream)
    assert trace[0].text == "first second"


def test_a_stream_that_the_reader_drops_is_traced_as_incomplete(provider):
    provider.script(Reply("first second", hold=threading.Event()))
    with meter() as trace, anthropic.Anthropic() as claude, claude.messages.create(**CLAUDE, stream=True) as stream:
        next(stream), next(stream)
    assert not trace[0].complete
    assert str(trace.cost).startswith("at least $0.0003")


def test_asking_for_usage_is_the_only_change_and_can_be_turned_off(provider):
    with openai.OpenAI() as gpt:
        with meter():
            list(gpt.chat.completions.create(**GPT, stream=True))
        with meter(stream_usage=False) as trace:
            list(gpt.chat.completions.create(**GPT, stream=True))
    assert provider.requests[1].body == {**GPT, "stream": True}
    assert provider.requests[0].body == {**GPT, "stream": True, "stream_options": {"include_usage": True}}
    assert (trace[0].cost, trace.cost.complete) == (None, False)


def test_a_caller_that_asks_for_usage_still_gets_it(provider):
    with meter(), openai.OpenAI() as gpt:
        chunks = list(gpt.chat.completions.create(**GPT, stream=True, stream_options={"include_usage": True}))
    assert chunks[-1].usage.prompt_tokens == 312


def test_a_rejected_attempt_is_free_and_a_dropped_one_is_unknown(provider):
    provider.script(Failure(429), Drop())
    with meter() as trace:
        assert post({"messages": HELLO}).status_code == 429
        assert trace.cost.complete
        with pytest.raises(httpx2.TransportError):
            ask("hi")
        ask("hi")
    assert [(call.rejected, call.cost) for call in trace] == [(True, 0), (False, None), (False, CALL_A)]
    assert str(trace.cost) == "at least $0.000547"


def test_an_unknown_model_is_not_free(provider):
    with meter() as trace:
        ask("hi")
        ask("hi", model="made-up-9")
    assert (str(trace.cost), trace.cost.unknown) == ("at least $0.000547", 1)
    assert json.loads(trace.to_json())[1]["cost"] is None


def test_own_rates_and_price_as(provider):
    with meter(prices={"made-up-9": {"input": 2, "output": 10}}) as own:
        ask("hi", model="made-up-9")
    with meter(price_as=HAIKU) as borrowed:
        ask("hi", model="made-up-9")
    assert (own[0].cost, borrowed[0].cost, borrowed[0].priced_as) == (2 * CALL_A, CALL_A, HAIKU)


def test_embeddings_are_priced_and_free_traffic_is_left_out(provider):
    embed = {"model": "text-embedding-3-small", "input": "hi"}
    with meter() as trace, openai.OpenAI() as gpt:
        post({"messages": HELLO}, "/v1/messages/count_tokens")
        httpx2.get(f"{provider.url}/bill", verify=False)
        gpt.embeddings.create(**embed)
        with meter(prices={"text-embedding-3-small": {"input": 0.04, "output": 0}}):
            gpt.embeddings.create(**embed)
    assert [(call.api, call.cost) for call in trace] == [
        ("embeddings", Decimal("16e-8")),
        ("embeddings", Decimal("32e-8")),
    ]


def test_the_compaction_endpoint_is_billed_as_the_compactor(provider):
    with meter() as trace, openai.OpenAI() as gpt:
        ask("one"), ask("two")
        gpt.responses.compact(model=HAIKU, input="hi")
    assert [call.agent for call in trace] == ["main", "main", "compactor"]
    assert trace.cost.dollars == Decimal("0.001641")


def test_nested_meters_count_each_call_once_in_each_total(provider):
    with meter() as outer:
        ask("one")
        with meter("planner") as inner:
            ask("two")
    ask("after")
    assert [call.agent for call in outer] == ["main", "planner"]
    assert (outer.cost.dollars, inner.cost.dollars) == (2 * CALL_A, CALL_A)
    assert {agent: cost.dollars for agent, cost in outer.cost_by_agent().items()} == {"main": CALL_A, "planner": CALL_A}


def test_how_sure_a_threads_call_is(provider):
    go = threading.Event()
    older = threading.Thread(target=lambda: go.wait() and ask("older thread"))
    older.start()
    with meter() as trace, ThreadPoolExecutor(1) as pool:
        pool.submit(ask, "pool").result()
        newer = threading.Thread(target=ask, args=["new thread"])
        newer.start()
        newer.join()
        go.set()
        older.join()
    assert [call.attribution for call in trace] == ["exact", "inferred", "none"]


def test_a_fault_in_a_reader_does_not_reach_the_agent(provider, monkeypatch):
    monkeypatch.setattr(ResponseReader, "feed", lambda self, chunk: 1 / 0)
    with meter() as trace:
        assert ask("hi") == GREETING
    assert (trace[0].complete, trace[0].cost) == (False, None)
    assert "ZeroDivisionError" in trace[0].error


def test_a_mock_transport_is_metered_too():
    body = {"type": "message", "model": HAIKU, "content": [], "stop_reason": "end_turn"}
    body["usage"] = {"input_tokens": 312, "output_tokens": 47}
    client = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=body)))
    with meter() as trace:
        assert client.post("http://127.0.0.1/v1/messages", json=CLAUDE).json() == body
    assert trace.cost.dollars == CALL_A


def test_record_call_prices_by_name_or_takes_a_cost():
    with meter() as trace:
        record_call(HAIKU, input_tokens=312, output_tokens=47, tools=["search"])
        record_call("in-house", cost="0.25", agent="ranker")
        record_call("in-house")
    assert [call.cost for call in trace] == [CALL_A, Decimal("0.25"), None]
    assert (trace[0].tools, trace[1].agent) == (["search"], "ranker")


@pytest.mark.parametrize(
    "wrong", [{"input_tokens": 1}, {"cost": "lots"}, {"input_tokens": 1, "output_tokens": 1, "cache_read_tokens": 2}]
)
def test_record_call_refuses_numbers_that_cannot_be(wrong):
    with pytest.raises(UsageError):
        record_call(HAIKU, **wrong)
