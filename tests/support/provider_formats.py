"""A `Reply` in the wire format of each API, whole or as stream events."""

import json
import re
import time
from uuid import uuid4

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


def whole(seen, reply):
    writers = {"messages": _message, "chat": _completion, "responses": _response, "compact": _compaction}
    return writers.get(seen.api, _embeddings)(seen, reply)


def events(seen, reply):
    """The encoded events of a stream, and how many of them it takes to deliver the first content."""
    stream = {"messages": _message_events, "chat": _completion_events, "responses": _response_events}[seen.api]
    chunks = list(stream(seen, reply))
    if seen.api == "chat":
        return [f"data: {json.dumps(chunk)}\n\n".encode() for chunk in chunks] + [b"data: [DONE]\n\n"], 2
    first = next((index for index, chunk in enumerate(chunks) if chunk["type"].endswith(("k_delta", ".delta"))), 0)
    return [f"event: {chunk['type']}\ndata: {json.dumps(chunk)}\n\n".encode() for chunk in chunks], first + 1


def error(seen, failure):
    kind = failure.type or _ERROR_TYPES.get(failure.status, "api_error")
    details = {"type": kind, "message": failure.message or kind.replace("_", " ")}
    if seen.api in ("messages", "count_tokens"):
        return {"type": "error", "error": details}
    return {"error": {**details, "param": None, "code": failure.type or None}}


def _id(prefix):
    return prefix + uuid4().hex[:24]


def _stop(reply):
    return reply.stop or ("tool_use" if reply.tools else "end_turn")


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _pieces(text):
    """Word by word, but a long text in at most a few dozen pieces."""
    words = re.findall(r"\S+\s*|\s+", text)
    size = len(words) // 32 + 1
    return ["".join(words[start : start + size]) for start in range(0, len(words), size)]


def _all_input(reply):
    return reply.input_tokens + reply.cache_read + reply.cache_write


def _cache_details(reply):
    return {"cached_tokens": reply.cache_read} | (
        {"cache_write_tokens": reply.cache_write} if reply.cache_write else {}
    )


def _message(seen, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [{"type": "tool_use", "id": _id("toolu_"), "name": name, "input": args} for name, args in reply.tools]
    return {
        "id": _id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": content,
        "stop_reason": _stop(reply),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens,
            "cache_read_input_tokens": reply.cache_read,
            "cache_creation_input_tokens": reply.cache_write,
            "output_tokens": reply.output_tokens,
        },
    }


def _message_events(seen, reply):
    message = _message(seen, reply)
    start = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | start}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            blank, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            pieces = _pieces(_json(block["input"]))
            blank, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _completion(seen, reply):
    message = {"role": "assistant", "content": reply.text or (None if reply.tools else ""), "refusal": None}
    if reply.tools:
        message["tool_calls"] = [
            {"id": _id("call_"), "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
            for name, arguments in reply.tools
        ]
    finish = _CHAT_STOPS.get(_stop(reply), reply.stop)
    return {
        "id": _id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": seen.model,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": _all_input(reply),
            "completion_tokens": reply.output_tokens,
            "total_tokens": _all_input(reply) + reply.output_tokens,
            "prompt_tokens_details": _cache_details(reply),
            "completion_tokens_details": {"reasoning_tokens": 0},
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
    for piece in _pieces(reply.text):
        yield chunk({"content": piece})
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in _pieces(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if wants_usage:
        yield envelope | {"choices": [], "usage": usage}


def _response(seen, reply):
    part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
    output = [{"id": _id("msg_"), "type": "message", "role": "assistant", "content": [part]}] if reply.text else []
    output += [
        {"id": _id("fc_"), "type": "function_call", "call_id": _id("call_"), "name": name, "arguments": _json(args)}
        for name, args in reply.tools
    ]
    finished = _stop(reply) in ("end_turn", "tool_use")
    return {
        "id": _id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": seen.model,
        "status": "completed" if finished else "incomplete",
        "incomplete_details": None if finished else {"reason": _INCOMPLETE.get(reply.stop, reply.stop)},
        "error": None,
        "output": [item | {"status": "completed"} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": _all_input(reply),
            "input_tokens_details": _cache_details(reply),
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": _all_input(reply) + reply.output_tokens,
        },
    }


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
        for piece in _pieces(part["text"]):
            yield "output_text.delta", at | {"delta": piece, "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    else:
        at = {"item_id": item["id"]}
        yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
        for piece in _pieces(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": piece}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def _compaction(seen, reply):
    kept = {key: value for key, value in _response(seen, reply).items() if key in ("id", "created_at", "usage")}
    summary = {"id": _id("cmp_"), "type": "compaction", "encrypted_content": _id("")}
    return kept | {"object": "response.compaction", "output": [summary]}


def _embeddings(seen, reply):
    texts = seen.body["input"] if isinstance(seen.body.get("input"), list) else [seen.body.get("input")]
    vector = "AACAPwAAAAA=" if seen.body.get("encoding_format") == "base64" else [1.0, 0.0]
    return {
        "object": "list",
        "model": seen.model,
        "data": [{"object": "embedding", "index": index, "embedding": vector} for index in range(len(texts))],
        "usage": {"prompt_tokens": reply.input_tokens, "total_tokens": reply.input_tokens},
    }
