"""The conversation as a judge reads it: the same text for the same behaviour, so that it can be replayed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from taximeter.evals.checks.base import as_json, visible_calls
from taximeter.records import COMPACTOR, Call, Message, Trace

_Event = dict[str, Any]
_Delegated = dict[tuple[str | None, str | None], list[Call]]


def evidence(trace: Trace, reply: str) -> str:
    """One JSON object a line. No `<` or line break is left in a value, so none can close the frame or fake a line."""
    calls = [call for call in visible_calls(trace) if call.agent != COMPACTOR and call.status is not None]
    asked = {(call.id, tool_call.id) for call in calls for tool_call in call.tool_calls}
    delegated: _Delegated = defaultdict(list)
    top: list[Call] = []
    for call in calls:
        cause = (call.parent_id, call.parent_tool_call_id)
        (delegated[cause] if cause in asked else top).append(call)
    events = list(_conversation(top, delegated))
    if events and events[-1] == {"assistant": reply}:
        events.pop()
    lines = "\n".join(map(as_json, [*events, {"final_reply": reply}]))
    for character in "<\x85\u2028\u2029":
        lines = lines.replace(character, f"\\u{ord(character):04x}")
    return lines.encode(errors="backslashreplace").decode()


def _conversation(calls: Sequence[Call], delegated: _Delegated) -> Iterator[_Event]:
    previous: Call | None = None
    for call in calls:
        if previous is None:
            yield from _history(call.messages)
        elif call.messages != previous.messages:
            unanswered = list(takewhile(lambda message: message.role != "assistant", reversed(call.messages)))
            yield from ({"user": message.text} for message in reversed(unanswered) if message.role == "user")
        if call.text:
            yield {"assistant": call.text}
        yield from _tool_uses(call, delegated)
        previous = call


def _history(messages: Sequence[Message]) -> Iterator[_Event]:
    for message in messages:
        if message.text and message.role != "system":
            yield {"tool_result" if message.role == "tool" else message.role: message.text}
        yield from ({"tool": tool_call.name, "arguments": tool_call.arguments} for tool_call in message.tool_calls)


def _tool_uses(call: Call, delegated: _Delegated) -> Iterator[_Event]:
    for tool_call in call.tool_calls:
        event: _Event = {"tool": tool_call.name, "arguments": tool_call.arguments}
        # Under the tool that started them, because parallel subagents run in no fixed order.
        inner = delegated.pop((call.id, tool_call.id), [])
        if steps := [step for inner_call in inner for step in _tool_uses(inner_call, delegated)]:
            event["subagent_steps"] = steps
        yield {**event, "error" if tool_call.is_error else "result": tool_call.result}
