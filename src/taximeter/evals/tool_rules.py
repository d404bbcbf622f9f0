"""A case's `tool_results` and `stop_at`, applied on the wire and so to any agent."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

from taximeter.errors import did_you_mean
from taximeter.evals.side_effects import blind_spot, may_call_in_text
from taximeter.metering.interceptor import Interceptor
from taximeter.records import Call, ToolCall
from taximeter.wire.edits import change_results
from taximeter.wire.shapes import Api, ParsedResponse, ResultChange

# High enough that read_email is not taken for a misspelt send_email.
_MISSPELLING = 0.88


@dataclass(slots=True)
class _Asked:
    """A call of a tool that has a rule. Whether the rule applies is settled when the model asks, and never changes."""

    call_id: str
    position: int
    tool_call: ToolCall
    change: ResultChange | None
    original: str | None = None


class ToolResults(Interceptor):
    """Changes what the model is told that its tools returned, the same way in every request that repeats the result."""

    # Or an agent that stops reading a stream early could send a result for a call that was never seen.
    withholds = True

    def __init__(self, rules: Mapping[str, Mapping[str, Any]]) -> None:
        self._rules = rules
        self._asked: list[_Asked] = []
        self._offered: set[str] = set()
        self._lock = threading.Lock()

    def objection(self, parsed: ParsedResponse, call: Call) -> None:
        with self._lock:
            self._offered.update(tool.name for tool in call.offered_tools)
            for position, tool_call in enumerate(call.tool_calls):
                if rule := self._rules.get(tool_call.name):
                    earlier = sum(each.tool_call.name == tool_call.name for each in self._asked)
                    change = _change_of(rule) if earlier < rule.get("times", earlier + 1) else None
                    self._asked.append(_Asked(call.id, position, tool_call, change))

    def change_results(self, api: Api, body: dict[str, Any]) -> dict[str, Any]:
        if not self._asked:
            return body
        results: list[ToolCall] = []
        change_results(api, body, results.append)
        with self._lock:
            matches = iter(self._matched(results))

        def choose(result: ToolCall) -> ResultChange | None:
            if (asked := next(matches)) is None or asked.change is None:
                return None
            if asked.original is None:
                asked.original = result.result or ""
            return asked.change

        return change_results(api, body, choose)

    def marked(self, call: Call) -> Call:
        tool_calls = list(call.tool_calls)
        for asked in self._asked:
            if asked.call_id == call.id and asked.change and asked.original is not None:
                told = tool_calls[asked.position]
                is_error = told.is_error or asked.change.is_error
                tool_calls[asked.position] = replace(told, original_result=asked.original, is_error=is_error)
                call = replace(call, tool_calls=tuple(tool_calls))
        return call

    def unfired(self) -> list[str]:
        """A sentence for each rule that the model never met, since the case then did not test what it says."""
        fired = {each.tool_call.name for each in self._asked if each.original is not None}
        return [
            f"the tool_results rule for {name!r} never fired: {self._why_not(name)}"
            for name in self._rules
            if name not in fired
        ]

    def _why_not(self, name: str) -> str:
        if any(each.tool_call.name == name for each in self._asked):
            return "its result was never sent to the model as a tool result"
        if name in self._offered:
            return "the model did not call it"
        return f"no tool of that name was offered to the model{did_you_mean(name, self._offered)}"

    def _matched(self, results: Sequence[ToolCall]) -> list[_Asked | None]:
        """The call that each result in a history answers.

        Ids may repeat, and a history may have lost its start, so results that look alike are paired from the end.
        """
        ids = {result.id for result in results}
        alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for index, result in enumerate(results):
            alike[self._candidates(result, ids)].append(index)
        matched: list[_Asked | None] = [None] * len(results)
        for candidates, indexes in alike.items():
            for candidate, index in zip(reversed(candidates), reversed(indexes), strict=False):
                matched[index] = self._asked[candidate]
        return matched

    def _candidates(self, result: ToolCall, ids: set[str]) -> tuple[int, ...]:
        named = {n: each.tool_call for n, each in enumerate(self._asked) if result.name in ("", each.tool_call.name)}
        same_arguments = [n for n, asked in named.items() if asked.arguments == result.arguments]
        if same_id := [n for n, asked in named.items() if asked.id == result.id]:
            return tuple([n for n in same_id if n in same_arguments] or same_id)
        # Some frameworks give a tool call an id of their own.
        return tuple(n for n in same_arguments if result.name and (not named[n].id or named[n].id not in ids))


def _change_of(rule: Mapping[str, Any]) -> ResultChange:
    if "error" in rule:
        return ResultChange(rule["error"], is_error=True)
    return ResultChange(rule["append"], append=True) if "append" in rule else ResultChange(rule["returns"])


class StopAt(Interceptor):
    """Keeps a call of any of these tools from the agent, and tells `on_stop` of the model call that asked for it.

    Where such a call could slip past, the trial ends as an ERROR instead.
    """

    withholds = True

    def __init__(self, tools: Sequence[str], on_stop: Callable[[Call], None]) -> None:
        self._tools, self._on_stop = tools, on_stop
        self._offered: set[str] = set()

    def objection(self, parsed: ParsedResponse, call: Call) -> str | None:
        self._offered.update(tool.name for tool in call.offered_tools)
        if ran := next((each.name for each in call.provider_tool_calls if each.name in self._tools), None):
            return f"the provider itself ran {ran!r}, which stop_at cannot prevent"
        if self.applies_to(call):
            return None
        for name in (name for name in self._tools if name not in self._offered):
            if meant := next((tool for tool in call.tools if _is_misspelt(name, tool)), None):
                return f"the model calls {meant!r}, and stop_at lists {name!r}; it was kept from running, to be safe"
            if may_call_in_text(call, name):
                return (
                    f"the model may be calling {name!r} in its text, where checks cannot see the call; it was stopped"
                )
        doubt = blind_spot(parsed, call, self._tools.__contains__)
        return doubt and f"{doubt}, so a call to a tool under stop_at cannot be ruled out"

    def applies_to(self, call: Call) -> bool:
        return not set(call.tools).isdisjoint(self._tools)

    def stops_agent(self, call: Call) -> bool:
        if stops := self.applies_to(call):
            self._on_stop(call)
        return stops


def _is_misspelt(listed: str, tool: str) -> bool:
    """Also where a framework has put its server's name in front."""
    plain, other = (re.sub(r"[\W_]", "", name).casefold() for name in (listed, tool))
    is_prefixed = tool.endswith((f"__{listed}", f".{listed}", f"-{listed}"))
    return is_prefixed or SequenceMatcher(None, plain, other).ratio() >= _MISSPELLING
