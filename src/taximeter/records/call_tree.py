"""Groups finished calls by the tool call that each ran under."""

from collections.abc import Iterable, Sequence

from taximeter.records.call import Call
from taximeter.records.messages import ToolCall


class CallTree:
    """Some calls as a tree, in which every call stands exactly once. Built when needed, and never changed.

    A call whose parent is not an earlier one of these calls stands at the top, so no cycle can hide a call.
    """

    def __init__(self, calls: Iterable[Call]) -> None:
        self.top: list[Call] = []
        self._under: dict[tuple[str, int], list[Call]] = {}
        self._parents: dict[str, tuple[Call, int]] = {}
        asked: dict[tuple[str | None, str | None], tuple[Call, int]] = {}
        for call in calls:
            if parent := asked.get((call.parent_id, call.parent_tool_call_id)):
                self._under.setdefault((parent[0].id, parent[1]), []).append(call)
                self._parents[call.id] = parent
            else:
                self.top.append(call)
            for index, tool_call in enumerate(call.tool_calls):
                asked.setdefault((call.id, tool_call.id), (call, index))  # some hosts repeat an id, or send none

    def tools(self, call: Call) -> list[tuple[ToolCall, Sequence[Call]]]:
        """Each tool that the call asked for, with the subagents' calls that ran directly under it."""
        return [(asked, self._under.get((call.id, index), ())) for index, asked in enumerate(call.tool_calls)]

    def parent(self, call: Call) -> tuple[Call, int] | None:
        """The call that this one ran under, and the position of the tool among its `tool_calls`."""
        return self._parents.get(call.id)
