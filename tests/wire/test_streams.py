"""What holds for every API's responses, however they arrive."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.wire_samples import STREAMS, completion, each_spoiling, message, price, read, response, sse

from taximeter.records import Message, ToolCall
from taximeter.wire.requests import read_request
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Usage

each_api = pytest.mark.parametrize("api", STREAMS)
TURN = Message("assistant", "Café ☕", (ToolCall("add", {"a": 1}, "c1"),))
WHOLE = {
    "messages": message(
        {"input_tokens": 3, "output_tokens": 1, "iterations": [{"type": "compaction", "input_tokens": 1}]},
        content=[{"type": "tool_use", "id": "c", "name": "f", "input": {}}, {"type": "text", "text": "a"}],
    ),
    "chat": completion(
        {"prompt_tokens": 3, "completion_tokens": 1, "cost": 0.1, "prompt_tokens_details": {"cached_tokens": 1}},
        content="a",
        tool_calls=[{"id": "c", "function": {"name": "f", "arguments": "{}"}}],
    ),
    "responses": response([{"type": "web_search_call", "action": {"type": "search"}}], error=None),
}


@each_api
def test_a_stream_gives_the_turn_and_its_tokens(api):
    parsed = read(api, sse(*STREAMS[api]))
    assert (parsed.message, parsed.reasoning, parsed.stop_reason) == (TURN, "Hmm.", "tool_use")
    assert (parsed.usage, parsed.context_tokens) == (Usage(input_tokens=312, output_tokens=47), 312)
    assert parsed.complete and parsed.fault is None


@each_api
@given(cuts=st.lists(st.integers(0, 1800), max_size=30), newline=st.sampled_from(["\n", "\r\n", "\r"]))
def test_any_chunking_and_line_ending_reads_the_same(api, cuts, newline):
    body = sse(*STREAMS[api], newline=newline)
    reader = ResponseReader(api, 200, "text/event-stream; charset=utf-8")
    shown = "".join(reader.feed(body[start:end]) for start, end in pairwise([0, *sorted(cuts), 10**6]))
    assert (shown, reader.ended) == (TURN.text, True)
    assert reader.finish() == read(api, sse(*STREAMS[api]))


@each_api
def test_a_stream_cut_before_its_final_event_is_incomplete(api):
    body = sse(*STREAMS[api])
    for length in range(0, len(body) - 2, 7):
        parsed = read(api, body[:length], cut=True)
        assert not parsed.complete
        assert TURN.text.startswith(parsed.message.text)


@each_api
def test_a_cut_stream_keeps_the_turn_so_far(api):
    assert read(api, sse(*STREAMS[api][:-1]), cut=True).message == TURN


@each_api
def test_a_stream_closed_after_its_final_event_is_complete(api):
    assert read(api, sse(*STREAMS[api]), cut=True).complete
    assert read(api, sse(*STREAMS[api]).rstrip()).complete


@each_api
def test_an_unreadable_event_makes_the_stream_incomplete_but_the_rest_is_read(api):
    parsed = read(api, sse(STREAMS[api][0], "{oops", *STREAMS[api][1:]))
    assert (parsed.complete, parsed.message) == (False, TURN)


@each_api
def test_comments_pings_and_a_byte_order_mark_are_ignored(api):
    first, rest = sse(STREAMS[api][0]), sse(*STREAMS[api][1:])
    noisy = b"\xef\xbb\xbf" + first + b": waiting\n\nevent: ping\ndata: ping\n\ndata:\n\n" + rest
    assert read(api, noisy) == read(api, first + rest)


@each_api
def test_a_mislabelled_body_is_read_for_what_it_is(api):
    reader = ResponseReader(api, 200, "text/plain")
    reader.feed(sse(*STREAMS[api]))
    assert reader.finish() == read(api, sse(*STREAMS[api]))
    assert read(api, json.dumps(WHOLE[api]).encode()) == read(api, WHOLE[api])


@each_api
@pytest.mark.parametrize(
    "body", [b"", b"{}", b"[]", b"<html>", b'{"usage": {"input_to', b"\xff\x00", b"[" * 9999], ids=len
)
def test_a_body_that_is_no_response_is_incomplete_and_unpriced(api, body):
    reader = ResponseReader(api, 200, "application/json")
    reader.feed(body)
    parsed = reader.finish()
    assert not parsed.complete
    assert price(parsed, requested="gpt-4o").cost is None


@each_api
def test_a_value_of_the_wrong_type_anywhere_never_raises(api):
    bodies = [*each_spoiling(WHOLE[api])]
    events = STREAMS[api]
    for index, event in enumerate(events):
        bodies += [sse(*events[:index], wrong, *events[index:][:2]) for wrong in each_spoiling(event)]
    for body in bodies:
        parsed = read(api, body)
        assert isinstance(parsed.message.text, str) and isinstance(parsed.model, str)
        assert (price(parsed).cost or 0) >= 0


@pytest.mark.parametrize("api", ["messages", "chat"])
def test_the_turn_sent_back_reads_as_it_was_received(api):
    native = read(api, sse(*STREAMS[api])).native
    assert read_request(api, {"messages": [native]}).messages == (TURN,)


@each_api
def test_a_request_with_a_value_of_the_wrong_type_anywhere_never_raises(api):
    parts = [
        {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "t"}]},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}},
    ]
    history = [
        {"role": "user", "content": parts},
        {"role": "assistant", "content": WHOLE["messages"]["content"], **WHOLE["chat"]["choices"][0]["message"]},
        {"role": "tool", "tool_call_id": "c", "content": "r"},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "r"},
    ]
    key = "input" if api == "responses" else "messages"
    for body in each_spoiling({"model": "m", "system": "s", key: history, "tools": [{"function": {"name": "f"}}]}):
        prompt = read_request(api, body)
        assert all(isinstance(text, str) for text in (prompt.system, *(each.text for each in prompt.messages)))
