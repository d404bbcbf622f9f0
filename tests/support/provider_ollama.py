"""A `Reply` as Ollama's own API sends it."""

import json
from datetime import UTC, datetime

from support.provider_formats import Stream, all_input, as_object, new_id, pieces


def whole(seen, reply):
    return _line(seen, reply.text, _extras(reply)) | _ending(reply)


def stream(seen, reply):
    lines = [_line(seen, "", {"thinking": piece}) for piece in pieces(reply.thinking)]
    lines += [_line(seen, piece, {}) for piece in pieces(reply.text)]
    if reply.tools:
        lines.append(_line(seen, "", {"tool_calls": _extras(reply)["tool_calls"]}))
    lines.append(error(seen, reply.error) if reply.error else _line(seen, "", {}) | _ending(reply))
    return Stream("application/x-ndjson", [f"{json.dumps(line)}\n".encode() for line in lines], 1)


def error(seen, failure):
    return {"error": failure.message or f"error {failure.status}"}


def _extras(reply):
    calls = [
        {"id": new_id("call_"), "function": {"index": index, "name": name, "arguments": as_object(arguments)}}
        for index, (name, arguments) in enumerate(reply.tools)
    ]
    return {name: value for name, value in {"thinking": reply.thinking, "tool_calls": calls}.items() if value}


def _line(seen, text, extras):
    line = {"model": seen.model, "created_at": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), "done": False}
    if seen.route.endswith("/api/generate"):
        return line | {"response": text} | extras
    return line | {"message": {"role": "assistant", "content": text} | extras}


def _ending(reply):
    return {
        "done": True,
        "done_reason": "length" if reply.stop == "max_tokens" else "stop",
        "total_duration": 1_000_000,
        "prompt_eval_count": all_input(reply),
        "eval_count": reply.output_tokens,
    }
