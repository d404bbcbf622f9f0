"""Example exchanges, which the model sees as history that came before the conversation."""

from collections.abc import Sequence
from dataclasses import replace

from taximeter.errors import UsageError
from taximeter.models.protocol import HistoryEntry
from taximeter.records import Message, ToolCall

Example = tuple[str, str] | tuple[str, Sequence[ToolCall], str]


def example_history(examples: Sequence[Example]) -> list[HistoryEntry]:
    messages: list[Message] = []
    for number, example in enumerate(examples, 1):
        match example:
            case (str(prompt), str(reply)):
                messages += [Message("user", prompt), Message("assistant", reply)]
            case (str(prompt), [_, *_] as calls, str(reply)) if all(map(_has_result, calls)):
                messages += [Message("user", prompt), *_tool_round(calls, number), Message("assistant", reply)]
            case _:
                raise UsageError(
                    f"example {number} must be (prompt, reply), or (prompt, [ToolCall(..., result=...)], reply)"
                )
    return [HistoryEntry(message) for message in messages]


def _has_result(call: object) -> bool:
    return isinstance(call, ToolCall) and call.result is not None


def _tool_round(calls: Sequence[ToolCall], number: int) -> list[Message]:
    # Nine letters and digits: the one form of id that every host accepts.
    calls = [replace(call, id=f"ex{number:04}{index:03}") for index, call in enumerate(calls)]
    results = [Message("tool", call.result or "", tool_call_id=call.id, is_error=call.is_error) for call in calls]
    return [Message("assistant", tool_calls=tuple(calls)), *results]
