"""Pairs the spans of tools with the calls that asked for them, which puts subagents in their place."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace

from taximeter.importers import conventions
from taximeter.importers.span_tree import SpanTree
from taximeter.importers.spans import ExportedSpan
from taximeter.records import MAIN, Call, ToolCall
from taximeter.records.call import Gap, is_retrieval
from taximeter.records.tree import TreeBuilder, with_results
from taximeter.wire.lenient_json import as_count

_MOST_CALLS_BACK = 32

_Slot = tuple[int, int]
"""The position of a call, and of a tool among its `tool_calls`."""


class ToolPairing:
    """Completes the calls of one trace with their tools, results, parents and agents. `spans` has each call's span."""

    def __init__(self, tree: SpanTree, calls: list[Call], spans: list[ExportedSpan]) -> None:
        self._tree, self._spans = tree, spans
        self._calls = list(with_results(calls))
        self._positions = {call.id: position for position, call in enumerate(calls)}
        self._slots: dict[str, _Slot] = {}
        self._taken: set[_Slot] = set()
        self._unanswered: set[_Slot] = set()
        self._inside: dict[str | None, list[int]] = defaultdict(list)
        self.unasked: list[str] = []
        """The tools that ran before any model call could have asked for them."""
        for position, span in enumerate(spans):
            if not is_retrieval(calls[position]):
                self._inside[tree.places[span.id].tool].append(position)
        for span in sorted(tree.of_kind("tool"), key=lambda span: as_count(span.first("taximeter.tool.position"))):
            self._pair(span)

    def calls(self) -> list[Call]:
        top = (self._agent_name(span) for span in self._spans if self._slot_around(span) is None)
        first_agent = next(filter(None, top), "")
        calls = [self._placed(position, first_agent) for position in range(len(self._calls))]
        if self._slots or any("request" in call.gaps for call in calls):
            return calls
        # With no spans of tools, subagents are told from the messages, as the meter does.
        builder = TreeBuilder()
        for call in calls:
            builder.add(builder.place(call, named=call.agent != MAIN))
        return builder.calls()

    def _pair(self, span: ExportedSpan) -> None:
        ran, outer = conventions.tool_run(span), self._tree.places[span.id].tool
        earlier = self._earlier_calls(span, outer)
        if not earlier:
            if outer is None:
                self.unasked.append(ran.name)
            return
        if ran.by_provider:
            call = self._calls[earlier[0]]
            used = replace(ran, arguments=ran.arguments or {})
            self._calls[earlier[0]] = replace(call, provider_tool_calls=(*call.provider_tool_calls, used))
            return
        slot = self._asked(ran, earlier, repeats=span.first("taximeter.tool.call_id") is None)
        position, index = slot or (earlier[0], len(self._calls[earlier[0]].tool_calls))
        call = self._calls[position]
        if slot:
            asked = call.tool_calls[index]
            told = ran.result if asked.result is None else asked.result
            ran = replace(
                asked, result=told, is_error=asked.is_error or ran.is_error, original_result=ran.original_result
            )
        else:  # the reply was not exported, or the model wrote code that used the tool
            if ran.arguments is None and "reply" not in call.gaps:
                call = replace(call, gaps=(*call.gaps, "reply"))
            ran = replace(ran, arguments={} if ran.arguments is None else ran.arguments, id=ran.id or span.id)
        self._calls[position] = replace(call, tool_calls=(*call.tool_calls[:index], ran, *call.tool_calls[index + 1 :]))
        self._slots[span.id] = position, index
        self._taken.add((position, index))
        if span.first("taximeter.tool.answered") is False:
            self._unanswered.add((position, index))

    def _earlier_calls(self, span: ExportedSpan, outer: str | None) -> list[int]:
        """The calls that may have asked for a tool, the likeliest first."""
        if (own := self._positions.get(span.text("taximeter.tool.call_id"))) is not None:
            return [own]
        inside = self._inside.get(outer, [])
        end = bisect_right(inside, span.start, key=lambda position: self._calls[position].started_at)
        agent = self._tree.places[span.id].agent

        def doubt(position: int) -> tuple[bool, bool, bool, int]:
            call_span = self._spans[position]
            is_running = call_span.end > span.start + 0.001 and call_span.start >= span.start
            is_elsewhere = self._tree.places[call_span.id].agent != agent
            return self._calls[position].rejected, is_running, is_elsewhere, -position

        return sorted(inside[max(end - _MOST_CALLS_BACK, 0) : end], key=doubt)

    def _asked(self, ran: ToolCall, earlier: list[int], *, repeats: bool) -> _Slot | None:
        """By id, or else by name and arguments. `repeats` allows for a second span of one tool call."""
        asked = {(at, index): each for at in earlier for index, each in enumerate(self._calls[at].tool_calls)}
        by_id = [slot for slot, each in asked.items() if ran.id and each.id == ran.id]
        by_name = [slot for slot, each in asked.items() if each.name == ran.name and not (ran.id and each.id)]
        free = [slot for slot in by_id or by_name if slot not in self._taken]
        if not free:
            is_repeat = repeats and by_id and (by_id[0][0] == earlier[0] or "reply" not in self._calls[earlier[0]].gaps)
            return by_id[0] if is_repeat else None
        return next((slot for slot in free if asked[slot].arguments == ran.arguments), free[0])

    def _slot_around(self, span: ExportedSpan) -> _Slot | None:
        tool = self._tree.places[span.id].tool
        while tool and tool not in self._slots:
            tool = self._tree.places[tool].tool
        return self._slots[tool] if tool else None

    def _agent_name(self, span: ExportedSpan) -> str:
        agent = self._tree.places[span.id].agent
        return conventions.agent_name(self._tree.spans[agent]) if agent else ""

    def _placed(self, position: int, first_agent: str) -> Call:
        call, span = self._calls[position], self._spans[position]
        is_ours, name = span.first("taximeter.call.id") is not None, self._agent_name(span)
        gaps: list[Gap] = list(call.gaps)
        # Our own export has a span for every tool, and others may have none.
        # Gemini's finish reason is the same with and without tools.
        said_done = call.stop_reason == "end_turn" and (self._slots or call.provider in ("openai", "anthropic"))
        may_hide_tools = not is_ours and "reply" in gaps and not (call.tool_calls or said_done)
        if may_hide_tools or (self.unasked and position == 0):
            gaps.append("tools")
        if any(each.result is None and (position, i) not in self._unanswered for i, each in enumerate(call.tool_calls)):
            gaps.append("results")
        call = replace(call, gaps=tuple(dict.fromkeys(gaps)))
        if (slot := self._slot_around(span)) is None:
            return call if is_ours or name in ("", first_agent) else replace(call, agent=name)
        parent = self._calls[slot[0]]
        asked = parent.tool_calls[slot[1]]
        agent = call.agent if is_ours else name or asked.name
        return replace(call, agent=agent, parent_id=parent.id, parent_tool_call_id=asked.id)
