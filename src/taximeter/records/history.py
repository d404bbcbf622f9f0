"""Matches the tool messages and assistant messages in a request with the earlier calls that they come from."""

from collections.abc import Iterable, Sequence

from taximeter.records.asked_tool import AskedTool
from taximeter.records.call import Call
from taximeter.records.messages import Message, ToolCall

_MOST_TIES = 64


def newest_results(messages: Sequence[Message]) -> tuple[list[ToolCall], list[Message]]:
    """The tool calls of the last assistant message, and the results that follow it."""
    results: list[Message] = []
    for message in reversed(messages):
        if message.role == "tool":
            results.append(message)
        elif message.role == "assistant" and results:
            return list(message.tool_calls), results[::-1]
        elif message.role == "assistant" and message is not messages[-1]:
            break
    return [], results[::-1]


def answered_by(asked: Iterable[AskedTool], result: Message, echo: ToolCall | None, call: Call) -> AskedTool | None:
    # Some hosts repeat ids or send none, so the name, the arguments and the history break ties.
    found = [w for w in asked if w.tool_call.id in (result.tool_call_id, "")]
    if echo:
        found = [w for w in found if w.tool_call.name == echo.name]
        same = [w for w in found if w.tool_call.arguments == echo.arguments]
        found = same or [w for w in found if not _is_derived(echo) or _carries_on(w.call, call)]
    if len(found) > 1:
        found = [w for w in found[-_MOST_TIES:] if _carries_on(w.call, call)] or found
    return next((w for w in found if w.call.id == found[-1].call.id), None)


def _carries_on(earlier: Call, call: Call) -> bool:
    return earlier.system == call.system and call.messages[: len(earlier.messages)] == earlier.messages


def _is_derived(tool_call: ToolCall) -> bool:
    """Gemini and Ollama have no ids to rely on, so every turn's first `search` is `search#1`."""
    return tool_call.id.startswith(f"{tool_call.name}#")


def is_answer_of(said: Message, call: Call) -> bool:
    if said.tool_calls:
        return list(map(_identity, said.tool_calls)) == list(map(_identity, call.tool_calls))
    return bool(said.text) and said.text.strip() == call.text.strip()


def _identity(tool_call: ToolCall) -> tuple[str, str, object]:
    return tool_call.id, tool_call.name, tool_call.arguments if _is_derived(tool_call) else None
