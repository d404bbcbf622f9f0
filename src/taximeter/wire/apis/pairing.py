"""Ids for tool calls on the APIs where a call may have none.

Gemini and Ollama give ids only sometimes, and their clients drop the real ones or invent their own. So the id in a
trace is always derived: `get_weather#2` is the second call of that tool in its turn. It is the same in the response,
in every later request and on a replay.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from taximeter.records import ToolCall


def numbered(calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
    seen: Counter[str] = Counter()
    renamed = []
    for call in calls:
        seen[call.name] += 1
        renamed.append(replace(call, id=f"{call.name}#{seen[call.name]}"))
    return tuple(renamed)


class UnansweredCalls:
    """The calls of one turn in a history, given with the ids that the wire has, while its results are read."""

    def __init__(self, calls: Sequence[ToolCall] = ()) -> None:
        self._waiting = list(zip(calls, numbered(calls), strict=True))

    def answer(self, wire_id: str, name: str) -> str:
        """The derived id of the call that a result answers: by id when both have one, else by name and order."""
        named = [pair for pair in self._waiting if name in ("", pair[0].name)]
        found = [pair for pair in named if wire_id and pair[0].id == wire_id] or named
        if not found:
            return wire_id or name
        self._waiting.remove(found[0])
        return found[0][1].id
