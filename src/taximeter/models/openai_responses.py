"""A request in the form of OpenAI's Responses API, for the models that take tools, or anything, only there."""

import json
from typing import Any

from taximeter.models.hosted import with_settings
from taximeter.models.protocol import HistoryEntry, Request


def responses_body(model: str, request: Request) -> dict[str, Any]:
    # Nothing is stored at OpenAI, as on Chat, so the reasoning comes back encrypted and is sent again.
    body: dict[str, Any] = {
        "model": model,
        "max_output_tokens": request.max_tokens,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    if request.tools:
        # Strict is the default here, and would make every optional parameter a required one.
        body["tools"] = [{"type": "function", **tool.to_dict(), "strict": False} for tool in request.tools]
    # Not `instructions`, which the newest models never cache.
    system = [{"role": "developer", "content": request.system}] if request.system else []
    body["input"] = [*system, *(item for entry in request.history for item in _items(entry))]
    if request.on_text:
        body["stream"] = True
    for key, value in request.settings.items():
        body = with_settings(body, _setting(key, value))
    return body


def _items(entry: HistoryEntry) -> list[dict[str, Any]]:
    message = entry.message
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.tool_call_id, "output": message.text}]
    if entry.native and "output" in entry.native:
        return list(entry.native["output"])
    calls = [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": json.dumps(call.arguments)}
        for call in message.tool_calls
    ]
    return [{"role": message.role, "content": message.text}, *calls] if message.text else calls


def _setting(key: str, value: Any) -> dict[str, Any]:
    """Settings are written for Chat, and must go on working when the model or its tools move a request here."""
    match key, value:
        case "reasoning_effort", _:
            return {"reasoning": {"effort": value}}
        case "verbosity", _:
            return {"text": {"verbosity": value}}
        case "max_tokens" | "max_completion_tokens", _:
            return {"max_output_tokens": value}
        case "response_format", {"json_schema": dict(schema)}:
            return {"text": {"format": {"type": "json_schema", **schema}}}
        case "response_format", _:
            return {"text": {"format": value}}
        case "tool_choice", {"function": dict(function)}:
            return {"tool_choice": {"type": "function", **function}}
        case _:
            return {key: value}
