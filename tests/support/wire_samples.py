"""Small responses in each API's form, written for the tests."""

import json
from datetime import UTC, datetime

from taximeter.wire.prices import Pricer
from taximeter.wire.responses import ResponseReader

AT = datetime(2026, 12, 25, 12, tzinfo=UTC).timestamp()
HAIKU = "claude-haiku-4-5"
GATEWAY = "http://127.0.0.1:4000/v1/chat/completions"
URLS = {
    "messages": "https://api.anthropic.com/v1/messages",
    "chat": "https://api.openai.com/v1/chat/completions",
    "responses": "https://api.openai.com/v1/responses",
}


def sse(*events, newline="\n"):
    lines = [event if isinstance(event, str) else json.dumps(event, ensure_ascii=False) for event in events]
    return "".join(f"data: {line}{newline}{newline}" for line in lines).encode()


def read(api, body, status=200, cut=False):
    """A dict is a whole response; bytes are a stream."""
    streamed = isinstance(body, bytes)
    reader = ResponseReader(api, status, "text/event-stream" if streamed else "application/json")
    reader.feed(body if streamed else json.dumps(body).encode())
    return reader.finish(cut)


def price(parsed, url=GATEWAY, requested="", pricer=None, at=AT, provider=None):
    api = "chat" if url else None
    return (pricer or Pricer()).price(parsed, url=url, api=api, requested_model=requested, at=at, provider=provider)


def message(usage, model=HAIKU, content=(), stop_reason="end_turn"):
    return {"id": "msg_1", "model": model, "content": list(content), "stop_reason": stop_reason, "usage": usage}


def completion(usage=None, model=HAIKU, finish_reason="stop", **fields):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", **fields}}
    return {"id": "chat_1", "model": model, "choices": [choice], "usage": usage}


def response(output=(), status="completed", model="gpt-4o", **fields):
    usage = {"input_tokens": 312, "output_tokens": 47}
    return {"id": "resp_1", "model": model, "status": status, "output": list(output), "usage": usage, **fields}


def chunk(finish_reason=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "chat_1", "model": HAIKU, "choices": [choice], "usage": None}


def block(index, start, *deltas, **stop):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index, **stop},
    ]


def message_events(*blocks, start=None, end=None, stop_reason="end_turn", model=HAIKU):
    opening = message(start or {"input_tokens": 312, "output_tokens": 1}, model, stop_reason=None)
    return [
        {"type": "message_start", "message": opening},
        *(event for events in blocks for event in events),
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": end or {"output_tokens": 47}},
        {"type": "message_stop"},
    ]


USAGE_CHUNK = {"id": "chat_1", "choices": [], "usage": {"prompt_tokens": 312, "completion_tokens": 47}}
OUTPUT_ITEMS = [
    {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hmm."}]},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Café ☕"}]},
    {"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a": 1}'},
]

# One turn in each API: it thinks "Hmm.", says "Café ☕" and calls add(a=1), in 312 + 47 tokens.
STREAMS = {
    "messages": message_events(
        block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "Hmm."},
            {"type": "signature_delta", "signature": "sig"},
        ),
        block(1, {"type": "text", "text": ""}, *({"type": "text_delta", "text": text} for text in ("Café", " ☕"))),
        block(
            2,
            {"type": "tool_use", "id": "c1", "name": "add", "input": {}},
            *({"type": "input_json_delta", "partial_json": text} for text in ('{"a"', ": 1}")),
        ),
        stop_reason="tool_use",
    ),
    "chat": [
        chunk(role="assistant", reasoning_content="Hmm."),
        chunk(content="Café"),
        chunk(content=" ☕"),
        chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "add", "arguments": '{"a"'}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": ": 1}"}}]),
        chunk("tool_calls"),
        USAGE_CHUNK,
        "[DONE]",
    ],
    "responses": [
        {"type": "response.created", "response": response(status="in_progress", usage=None)},
        {"type": "response.output_item.done", "output_index": 0, "item": OUTPUT_ITEMS[0]},
        {"type": "response.output_item.added", "output_index": 1, "item": {**OUTPUT_ITEMS[1], "content": []}},
        {"type": "response.output_text.delta", "output_index": 1, "delta": "Café"},
        {"type": "response.output_text.delta", "output_index": 1, "delta": " ☕"},
        {"type": "response.output_item.added", "output_index": 2, "item": {**OUTPUT_ITEMS[2], "arguments": ""}},
        {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": '{"a": 1}'},
        {"type": "response.completed", "response": response(OUTPUT_ITEMS)},
    ],
}

WRONG_VALUES = (None, True, -1, 1e300, "x", [], [[]], [{}], {}, {"type": {}})


def each_spoiling(value):
    """The value with one of its nodes replaced, for every node and every wrong value."""
    yield from WRONG_VALUES
    if isinstance(value, dict):
        yield from ({**value, key: wrong} for key in value for wrong in each_spoiling(value[key]))
    elif isinstance(value, list):
        yield from (
            [*value[:i], wrong, *value[i + 1 :]] for i in range(len(value)) for wrong in each_spoiling(value[i])
        )
