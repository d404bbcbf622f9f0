"""A `Reply` as Anthropic and OpenAI send it, whole or streamed, and the helpers that the other formats share."""

import json
import re
import time
from typing import NamedTuple
from uuid import uuid4

_SSE = "text/event-stream; charset=utf-8"
_CHAT_STOPS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}
_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Stream(NamedTuple):
    content_type: str
    chunks: list
    opening: int
    """How many chunks it takes to deliver the first content."""


def whole(seen, reply):
    writers = {"messages": _message, "chat": _completion, "responses": _response, "compact": _compaction}
    return writers[seen.api](seen, reply)


def stream(seen, reply):
    if seen.api == "chat":
        events = list(_completion_events(seen, reply))
        if reply.error:
            events[2:] = [error(seen, reply.error)]
        return Stream(_SSE, [f"data: {data}\n\n".encode() for data in [*map(json.dumps, events), "[DONE]"]], 2)
    events = list((message_events if seen.api == "messages" else _response_events)(seen, reply))
    opening = events_to_first_content(events)
    if reply.error:
        events[opening:] = [{"type": "error"} | error(seen, reply.error)]
    return named_events(events, opening)


def named_events(events, opening):
    return Stream(
        _SSE, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events], opening
    )


def events_to_first_content(events):
    return next((index for index, event in enumerate(events) if event["type"].endswith(("k_delta", ".delta"))), 0) + 1


def error(seen, failure):
    kind = failure.type or _ERROR_TYPES.get(failure.status, "api_error")
    details = {"type": kind, "message": failure.message or kind.replace("_", " ")}
    if seen.api in ("messages", "count_tokens"):
        return {"type": "error", "error": details}
    return {"error": {**details, "param": None, "code": failure.type or None}}


def new_id(prefix):
    return prefix + uuid4().hex[:24]


def as_object(arguments):
    return json.loads(arguments) if isinstance(arguments, str) else arguments


def as_json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def pieces(text):
    """Word by word, but a long text in at most a few dozen pieces."""
    words = re.findall(r"\S+\s*|\s+", text)
    size = len(words) // 32 + 1
    return ["".join(words[start : start + size]) for start in range(0, len(words), size)]


def all_input(reply):
    return reply.input_tokens + reply.cache_read + reply.cache_write


def _cache_details(reply):
    details = {"cached_tokens": reply.cache_read}
    if reply.cache_write:
        details["cache_write_tokens"] = reply.cache_write
    if reply.long_cache_write:
        short = reply.cache_write - reply.long_cache_write
        details["cache_write_tokens_details"] = {"ttl_30m_tokens": short, "ttl_12h_tokens": reply.long_cache_write}
    return details


def _message(seen, reply):
    content = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": seen.thinking_signature})
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": new_id("toolu_"), "name": name, "input": args} for name, args in reply.tools]
    usage = {
        "input_tokens": reply.input_tokens,
        "cache_read_input_tokens": reply.cache_read,
        "cache_creation_input_tokens": reply.cache_write,
        "output_tokens": reply.output_tokens,
    }
    if long := reply.long_cache_write:
        short = reply.cache_write - long
        usage["cache_creation"] = {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}
    if reply.thinking_tokens:
        usage["output_tokens_details"] = {"thinking_tokens": reply.thinking_tokens}
    return {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": seen.base_model,
        "content": content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": usage,
    }


def message_events(seen, reply):
    message = _message(seen, reply)
    start = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        blank, deltas = _block_deltas(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _block_deltas(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in pieces(block["text"])]
    if block["type"] == "thinking":
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(block["thinking"])]
        signature = {"type": "signature_delta", "signature": block["signature"]}
        return {"thinking": "", "signature": ""}, [*deltas, signature]
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(as_json(block["input"]))]
    return {"input": {}}, deltas


def _completion(seen, reply):
    message = {"role": "assistant", "content": reply.text or (None if reply.tools else ""), "refusal": None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.tools:
        message["tool_calls"] = [
            {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": as_json(arguments)}}
            for name, arguments in reply.tools
        ]
    finish = _CHAT_STOPS.get(reply.stop_reason, reply.stop)
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": seen.base_model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": all_input(reply),
            "completion_tokens": reply.output_tokens,
            "total_tokens": all_input(reply) + reply.output_tokens,
            "prompt_tokens_details": _cache_details(reply),
            "completion_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
        },
    }


def _completion_events(seen, reply):
    completion = _completion(seen, reply)
    usage, [choice] = completion.pop("usage"), completion.pop("choices")
    wants_usage = (seen.body.get("stream_options") or {}).get("include_usage")
    envelope = completion | {"object": "chat.completion.chunk"} | ({"usage": None} if wants_usage else {})

    def chunk(delta, finish=None):
        return envelope | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": ""})
    for piece in pieces(reply.thinking):
        yield chunk({"reasoning_content": piece})
    for piece in pieces(reply.text):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if wants_usage:
        yield envelope | {"choices": [], "usage": usage}


def _response(seen, reply):
    part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
    output = [_reasoning(seen, reply)] if reply.thinking else []
    output += [{"id": new_id("msg_"), "type": "message", "role": "assistant", "content": [part]}] if reply.text else []
    output += [
        {
            "id": new_id("fc_"),
            "type": "function_call",
            "call_id": new_id("call_"),
            "name": name,
            "arguments": as_json(args),
        }
        for name, args in reply.tools
    ]
    finished = reply.stop_reason in ("end_turn", "tool_use")
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": seen.base_model,
        "status": "completed" if finished else "incomplete",
        "incomplete_details": None if finished else {"reason": _INCOMPLETE.get(reply.stop, reply.stop)},
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": all_input(reply),
            "input_tokens_details": _cache_details(reply),
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": reply.thinking_tokens},
            "total_tokens": all_input(reply) + reply.output_tokens,
        },
    }


def _reasoning(seen, reply):
    summary = [{"type": "summary_text", "text": reply.thinking}]
    hidden = {"encrypted_content": new_id("")} if "reasoning.encrypted_content" in seen.body.get("include", []) else {}
    return {"id": new_id("rs_"), "type": "reasoning", "summary": summary} | hidden


def _response_events(seen, reply):
    response = _response(seen, reply)
    begun = response | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    steps = [("created", {"response": begun}), ("in_progress", {"response": begun})]
    for index, item in enumerate(response["output"]):
        steps += [(kind, data | {"output_index": index}) for kind, data in _item_events(item)]
    steps.append((response["status"], {"response": response}))
    for number, (kind, data) in enumerate(steps):
        yield {"type": f"response.{kind}", "sequence_number": number, **data}


def _item_events(item):
    if item["type"] == "message":
        [part], at = item["content"], {"item_id": item["id"], "content_index": 0}
        yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
        yield "content_part.added", at | {"part": part | {"text": ""}}
        for piece in pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece, "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    elif item["type"] == "reasoning":
        yield "output_item.added", {"item": {"id": item["id"], "type": "reasoning", "summary": []}}
    else:
        at = {"item_id": item["id"]}
        yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
        for piece in pieces(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def _compaction(seen, reply):
    kept = {key: value for key, value in _response(seen, reply).items() if key in ("id", "created_at", "usage")}
    summary = {"id": new_id("cmp_"), "type": "compaction", "encrypted_content": new_id("")}
    return kept | {"object": "response.compaction", "output": [summary]}
