"""A `Reply` as Gemini sends it, on AI Studio and on Vertex."""

import base64
import json

from support.provider_formats import Stream, all_input, as_object, new_id, pieces

SIGNATURE = base64.b64encode(b"a thought that must come back unchanged").decode()
_STOPS = {"end_turn": "STOP", "tool_use": "STOP", "max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}
_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


def signs_calls(model):
    """From Gemini 3 on, the first function call of an answer is signed, and is refused back without its signature."""
    return not model.startswith(("gemini-1", "gemini-2"))


def whole(seen, reply):
    parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    parts += [{"text": reply.text}] if reply.text else []
    return _answer(seen, reply, new_id(""), parts + _calls(seen, reply), finished=True)


def stream(seen, reply):
    parts = [[{"text": piece, "thought": True}] for piece in pieces(reply.thinking)]
    parts += [[{"text": piece}] for piece in pieces(reply.text)]
    response_id = new_id("")
    answers = [_answer(seen, reply, response_id, some, finished=False) for some in parts]
    if reply.error:
        answers.append(error(seen, reply.error))
    else:
        answers.append(_answer(seen, reply, response_id, _calls(seen, reply) or [{"text": ""}], finished=True))
    texts = [json.dumps(answer) for answer in answers]
    if "alt=sse" in seen.path:
        return Stream("text/event-stream", [f"data: {text}\r\n\r\n".encode() for text in texts], 1)
    chunks = [f"[{texts[0]}", *(f"\n,\r\n{text}" for text in texts[1:]), "\n]"]
    return Stream("application/json; charset=UTF-8", [chunk.encode() for chunk in chunks], 1)


def error(seen, failure):
    status = failure.type or _STATUSES.get(failure.status, "INTERNAL")
    body = {"code": failure.status, "message": failure.message or status.lower().replace("_", " "), "status": status}
    if failure.retry_delay is not None:
        wait = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{failure.retry_delay:g}s"}
        body["details"] = [wait]
    return {"error": body}


def _calls(seen, reply):
    parts = [{"functionCall": {"name": name, "args": as_object(arguments)}} for name, arguments in reply.tools]
    if parts and signs_calls(seen.model):
        parts[0]["thoughtSignature"] = SIGNATURE
        if seen.host == "gemini":  # Vertex and the older models give no ids.
            for part in parts:
                part["functionCall"]["id"] = new_id("fc_")
    return parts


def _answer(seen, reply, response_id, parts, *, finished):
    """Every chunk of a stream repeats the usage so far."""
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    if finished:
        candidate["finishReason"] = _STOPS.get(reply.stop_reason, reply.stop)
    output, thoughts = (reply.output_tokens, reply.thinking_tokens) if finished else (1, 0)
    usage = {
        "promptTokenCount": all_input(reply),
        "cachedContentTokenCount": reply.cache_read,
        "candidatesTokenCount": output - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": all_input(reply) + output,
    }
    return {
        "candidates": [candidate],
        "usageMetadata": {name: count for name, count in usage.items() if count},
        "modelVersion": seen.model,
        "responseId": response_id,
    }
