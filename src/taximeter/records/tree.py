"""Recovers the tree from calls alone: which result answers which tool call, and who is whose subagent."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from taximeter.records.call import COMPACTOR, MAIN, Call
from taximeter.records.messages import Message, ToolCall

# Frameworks return structured output through a tool call that nobody runs.
_OUTPUT_TOOL = re.compile(r"final_(result|answer)|json_tool_call")
_WORD = re.compile(r"\w{3,}")
_RECENT_CALLS = 64
# A program that only reads tool calls, and never answers them, would otherwise get slower with each.
_MOST_CAUSES = 256


@dataclass
class _Waiting:
    """A tool call whose result has not been seen."""

    call: Call
    index: int
    claimed: bool = False
    run_by_us: bool = False
    """The built-in agent runs it, and marks its subagent's calls itself."""

    @property
    def tool_call(self) -> ToolCall:
        return self.call.tool_calls[self.index]

    @property
    def may_start_agent(self) -> bool:
        return not (self.run_by_us or self._is_output)

    @cached_property
    def values(self) -> list[object]:
        arguments = self.tool_call.arguments
        return list(arguments.values()) if isinstance(arguments, dict) else [arguments]

    def share_in(self, task: set[str]) -> float:
        """How much of its arguments the task repeats."""
        return len(self._words & task) / len(self._words) if self._words else 0.0

    @cached_property
    def _words(self) -> set[str]:
        return _words(map(str, self.values))

    @cached_property
    def _is_output(self) -> bool:
        name, choice = self.tool_call.name, self.call.settings.get("tool_choice")
        forced = isinstance(choice, dict) and json.dumps(name) in json.dumps(choice)
        return forced or bool(_OUTPUT_TOOL.match(name))


class TreeBuilder:
    """Places calls as they happen: `place` when the request leaves, `add` when the response is in.

    A request that begins a new history while a tool call waits for its result is that tool's subagent.
    """

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._order: list[str] = []
        self._waiting: list[_Waiting] = []

    def place(self, call: Call, *, named: bool = False) -> Call:
        """Fill in the call's parent and, unless it is `named`, its agent."""
        answered = self.collect_results(call.messages)
        self._order.append(call.id)
        if call.role != "agent" or call.parent_tool_call_id is not None:
            return call
        if earlier := answered or self._continued(call):
            agent = call.agent if named else earlier.agent
            if not answered and (again := self._asked_again(earlier)):
                again.claimed = True
                return _moved(call, agent, again.call.id, again.tool_call.id)
            return _moved(call, agent, earlier.parent_id, earlier.parent_tool_call_id)
        if call.agent != COMPACTOR and (cause := self._cause(call)):
            cause.claimed = True
            return _moved(call, call.agent if named else cause.tool_call.name, cause.call.id, cause.tool_call.id)
        return call

    def start_tool(self, tool_call: ToolCall) -> tuple[str | None, str]:
        """The built-in agent is running this tool call. Returns its call's id and its own, as the wire had them."""
        found = [w for w in self._waiting if not w.run_by_us and w.tool_call.name == tool_call.name]
        found = [
            w for w in found if w.tool_call.id in (tool_call.id, "") and w.tool_call.arguments == tool_call.arguments
        ]
        if not found:
            return None, tool_call.id
        found[-1].run_by_us = True
        return found[-1].call.id, found[-1].tool_call.id

    def add(self, call: Call) -> None:
        self._calls[call.id] = call
        self._waiting.extend(_Waiting(call, index) for index in range(len(call.tool_calls)))

    def calls(self) -> list[Call]:
        """The finished calls, in the order in which they began, with the tool results seen so far."""
        return [self._calls[call_id] for call_id in self._order if call_id in self._calls]

    def collect_results(self, messages: Sequence[Message]) -> Call | None:
        """Pair the newest tool results in a request with their calls, and return the call that asked."""
        asker = None
        asked, results = _newest_results(messages) if self._waiting else ([], [])
        for result in results:
            echo = next((tool_call for tool_call in asked if tool_call.id == result.tool_call_id), None)
            if echo:
                asked.remove(echo)
            if waiting := self._answered_by(result, echo):
                asker = waiting.call
                self._resolve(waiting, result)
        return asker

    def _answered_by(self, result: Message, echo: ToolCall | None) -> _Waiting | None:
        # Some hosts repeat ids or send none, so the name and arguments break ties.
        found = [w for w in self._waiting if w.tool_call.id in (result.tool_call_id, "")]
        if echo:
            found = [w for w in found if w.tool_call.name == echo.name]
            found = [w for w in found if w.tool_call.arguments == echo.arguments] or found
        return next((w for w in found if w.call is found[-1].call), None)

    def _resolve(self, waiting: _Waiting, result: Message) -> None:
        call = self._calls[waiting.call.id]
        tool_calls = list(call.tool_calls)
        tool_calls[waiting.index] = replace(waiting.tool_call, result=result.text, is_error=result.is_error)
        self._calls[call.id] = replace(call, tool_calls=tuple(tool_calls))
        self._waiting = [w for w in self._waiting if w is not waiting and not self._runs_under(w.call, waiting)]

    def _runs_under(self, call: Call, waiting: _Waiting) -> bool:
        while call.parent_id in self._calls:
            if (call.parent_id, call.parent_tool_call_id) == (waiting.call.id, waiting.tool_call.id):
                return True
            call = self._calls[call.parent_id]
        return False

    def _continued(self, call: Call) -> Call | None:
        """The earlier call whose conversation this request carries on, or sends again."""
        said = next((message for message in reversed(call.messages) if message.role == "assistant"), None)
        previous_response = call.settings.get("previous_response_id")
        for call_id in reversed(self._order[-_RECENT_CALLS:]):
            earlier = self._calls.get(call_id)
            if earlier is None or earlier.agent == COMPACTOR or earlier.role != "agent":
                continue
            if previous_response and previous_response == earlier.response_id:
                return earlier
            if earlier.error and (earlier.system, earlier.messages) == (call.system, call.messages):
                return earlier
            if said and earlier.system == call.system and _is_answer_of(said, earlier):
                return earlier
        return None

    def _asked_again(self, earlier: Call) -> _Waiting | None:
        """A later call of the tool that `earlier` ran under: some subagents keep their history between tasks."""
        if not (parent := self._calls.get(earlier.parent_id or "")) or earlier.error:
            return None
        names = {tool_call.name for tool_call in parent.tool_calls if tool_call.id == earlier.parent_tool_call_id}
        served = (earlier.parent_id, earlier.parent_tool_call_id)
        if any((w.call.id, w.tool_call.id) == served for w in self._waiting):
            since = earlier.started_at  # its result was never sent, so only a newer request shows that it is over
        else:
            since = parent.started_at
        fresh = (w for w in self._waiting if not w.claimed and w.call.started_at > since)
        return next((w for w in fresh if w.tool_call.name in names), None)

    def _cause(self, call: Call) -> _Waiting | None:
        """The waiting tool call that most likely started this new history."""
        candidates = [w for w in self._waiting[-_MOST_CAUSES:] if w.may_start_agent and w.call.turn == call.turn]
        # The same agent starting over is a new conversation, unless it was handed a new task as its own subagent.
        candidates = [w for w in candidates if not _same_agent(w.call, call)] or _handing_on(candidates, call)
        if not candidates:
            return None
        task = _words(m.text for m in call.messages[-3:] if m.role == "user")
        return max(reversed(candidates), key=lambda w: (w.share_in(task), not w.claimed, w.call.started_at))


def with_results(calls: Iterable[Call]) -> list[Call]:
    """Calls that are already placed, with each tool result filled in from the requests that follow."""
    tree, ordered = TreeBuilder(), list(calls)
    for call in ordered:
        tree.collect_results(call.messages)
        tree.add(call)
    return [tree._calls[call.id] for call in ordered]


def _moved(call: Call, agent: str, parent_id: str | None, tool_call_id: str | None) -> Call:
    if parent_id is None and agent in (MAIN, call.agent):
        return call
    return replace(
        call, agent=agent if parent_id else call.agent, parent_id=parent_id, parent_tool_call_id=tool_call_id
    )


def _newest_results(messages: Sequence[Message]) -> tuple[list[ToolCall], list[Message]]:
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


def _is_answer_of(said: Message, call: Call) -> bool:
    if said.tool_calls:
        return [(t.id, t.name) for t in said.tool_calls] == [(t.id, t.name) for t in call.tool_calls]
    return bool(said.text) and said.text.strip() == call.text.strip()


def _same_agent(one: Call, other: Call) -> bool:
    return one.system == other.system and one.offered_tools == other.offered_tools


def _handing_on(candidates: list[_Waiting], call: Call) -> list[_Waiting]:
    """Those whose arguments are the call's new task, and say nothing else."""
    if not call.messages:
        return []
    task = call.messages[-1].text
    found = [w for w in candidates if task in w.values and w.call.messages != call.messages]
    return [w for w in found if w.share_in(_words([task])) == 1]


def _words(texts: Iterable[str]) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))
