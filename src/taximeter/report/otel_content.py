"""Message text as the GenAI conventions want it, cut to a size that collectors accept."""

from typing import Any

from taximeter.records import Call, Message, ToolCall
from taximeter.records.trial import NOT_EXPORTED
from taximeter.report.json_report import encode
from taximeter.report.text import clip

_MOST_PER_TEXT = 16_000
_MOST_PER_HISTORY = 200_000


def shortened(text: str) -> str:
    """The mark keeps a check on the imported trace from taking the start of a text for all of it."""
    kept = clip(text, _MOST_PER_TEXT, _MOST_PER_TEXT)
    return text if kept == text else f"{kept} {NOT_EXPORTED}"


def call_content(call: Call) -> dict[str, str | bool | None]:
    reasoning = [{"type": "reasoning", "content": shortened(call.reasoning)}] if call.reasoning else []
    parts = [*reasoning, *_parts(Message("assistant", call.text, call.tool_calls))]
    answer = {"role": "assistant", "parts": parts, "finish_reason": call.stop_reason or "error"}
    tools = encode([{"type": "function", **tool.to_dict()} for tool in call.offered_tools])
    history, is_whole = _history(call.messages)
    return {
        "gen_ai.tool.definitions": tools if call.offered_tools and len(tools) <= _MOST_PER_HISTORY else None,
        "taximeter.call.request_cut": None if is_whole and len(call.system) <= _MOST_PER_TEXT else True,
        "gen_ai.system_instructions": encode([_text(call.system)]) if call.system else None,
        "gen_ai.input.messages": None if "request" in call.gaps and not call.messages else history,
        "gen_ai.output.messages": None
        if call.rejected or ("reply" in call.gaps and not call.text)
        else encode([answer]),
    }


def tool_content(tool_call: ToolCall) -> dict[str, str | None]:
    arguments = _arguments(tool_call)
    return {
        "gen_ai.tool.call.arguments": arguments if isinstance(arguments, str) else encode(arguments),
        "gen_ai.tool.call.result": tool_call.result and shortened(tool_call.result),
        "taximeter.tool.original_result": tool_call.original_result and shortened(tool_call.original_result),
    }


def _history(messages: tuple[Message, ...]) -> tuple[str, bool]:
    """The newest messages that fit, and whether nothing was cut."""
    kept: list[str] = []
    room = _MOST_PER_HISTORY
    for message in reversed(messages):
        encoded = encode({"role": message.role, "parts": _parts(message)})
        room -= len(encoded)
        if room < 0 and kept:
            break
        kept.append(encoded)
    is_whole = len(kept) == len(messages) and all(len(message.text) <= _MOST_PER_TEXT for message in messages)
    return f"[{', '.join(reversed(kept))}]", is_whole


def _parts(message: Message) -> list[dict[str, Any]]:
    if message.role == "tool":
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": shortened(message.text)}]
    return [
        *([_text(message.text)] if message.text else []),
        *(_text(f"[{attachment.media_type} left out]") for attachment in message.attachments),
        *({"type": "tool_call", "id": t.id, "name": t.name, "arguments": _arguments(t)} for t in message.tool_calls),
    ]


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "content": shortened(text)}


def _arguments(tool_call: ToolCall) -> object:
    text = tool_call.arguments if isinstance(tool_call.arguments, str) else encode(tool_call.arguments)
    return tool_call.arguments if len(text) <= _MOST_PER_TEXT else shortened(text)
