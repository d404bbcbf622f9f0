"""The fake provider is the yardstick of every other test, so the official SDKs check it here."""

import threading
from decimal import Decimal

import anthropic
import openai
import pytest
from support.provider import Drop, Failure, Reply

HAIKU = {"model": "claude-haiku-4-5", "max_tokens": 100}
HELLO = [{"role": "user", "content": "Hello"}]
BOTH = Reply("Let me see.", [("calculator", {"expression": "6 * 7"})], cache_read=1000)


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(max_retries=0) as client:
        yield client


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(max_retries=0) as client:
        yield client


@pytest.mark.parametrize("gzip", [False, True])
def test_messages_read_the_same_streamed_or_not(provider, claude, gzip):
    provider.gzip = gzip
    provider.script(BOTH, BOTH)
    with claude.messages.stream(**HAIKU, messages=HELLO) as stream:
        streamed = stream.get_final_message()
    for message in streamed, claude.messages.create(**HAIKU, messages=HELLO):
        assert (message.content[0].text, message.content[1].input) == ("Let me see.", {"expression": "6 * 7"})
        assert (message.stop_reason, message.usage.input_tokens, message.usage.output_tokens) == ("tool_use", 312, 47)
    assert (provider.bill, provider.billed_calls) == (2 * Decimal("0.000647"), 2)


def test_a_chat_stream_gives_usage_only_when_asked(provider, gpt):
    provider.script(BOTH, BOTH)
    for options, prompt_tokens in ({}, None), ({"stream_options": {"include_usage": True}}, 1312):
        with gpt.chat.completions.stream(model="gpt-4o-mini", messages=HELLO, **options) as stream:
            completion = stream.get_final_completion()
        assert completion.choices[0].message.tool_calls[0].function.arguments == '{"expression": "6 * 7"}'
        assert (completion.usage and completion.usage.prompt_tokens) == prompt_tokens
    assert provider.bill == 2 * Decimal("0.00015")


def test_responses_read_the_same_streamed_or_not(provider, gpt):
    provider.script(BOTH, BOTH)
    with gpt.responses.stream(model="gpt-4.1-mini", input="Hello") as stream:
        streamed = stream.get_final_response()
    for response in streamed, gpt.responses.create(model="gpt-4.1-mini", input="Hello"):
        assert (response.output_text, response.output[1].name) == ("Let me see.", "calculator")
    assert gpt.responses.compact(model="gpt-4.1-mini", input="Hello").usage.input_tokens == 312
    assert provider.bill == 2 * Decimal("0.0003") + Decimal("0.0002")


def test_embeddings_are_billed_and_counting_tokens_is_not(provider, claude, gpt):
    assert gpt.embeddings.create(model="text-embedding-3-small", input="Hello").data[0].embedding == [1.0, 0.0]
    assert claude.messages.count_tokens(model="claude-haiku-4-5", messages=HELLO).input_tokens == 312
    assert provider.bill == Decimal("0.00000016")


@pytest.mark.parametrize(
    "last",
    [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "search", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "found"}]},
        {"role": "assistant", "content": []},
    ],
)
def test_an_invalid_history_is_refused(claude, last):
    with pytest.raises(anthropic.BadRequestError):
        claude.messages.create(**HAIKU, messages=[*HELLO, last])


def test_only_a_reply_is_billed_even_if_it_is_cut(provider, gpt):
    provider.script(Failure(429), Drop(), Reply("Hello there", cut=True))
    with pytest.raises(openai.AuthenticationError):
        gpt.with_options(api_key="wrong").responses.create(model="gpt-4o-mini", input="Hello")
    for error in openai.RateLimitError, openai.APIConnectionError, openai.APIConnectionError:
        with pytest.raises(error):
            gpt.responses.create(model="gpt-4o-mini", input="Hello")
    assert (len(provider.requests), provider.billed_calls) == (4, 1)


def test_a_held_stream_waits_after_its_first_text(provider, claude):
    provider.script(Reply("one two", hold=(hold := threading.Event())))
    with claude.messages.stream(**HAIKU, messages=HELLO) as stream:
        assert (next(stream.text_stream), provider.in_flight) == ("one ", 1)
        hold.set()
        assert stream.get_final_text() == "one two"
