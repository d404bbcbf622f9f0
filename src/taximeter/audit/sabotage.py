"""The three sabotages, and how one is done to a trial's traffic."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from taximeter.evals.side_effects import Guard, SideEffects
from taximeter.records import COMPACTOR, Call, ToolCall
from taximeter.wire.edits import blank_system, change_results, hide_tool
from taximeter.wire.shapes import Api, ParsedResponse, ResultChange

Kind = Literal["hide_tool", "spoil_results", "blank_system"]

# Not worded as an error: a tool that fails loudly is the easy case.
SPOILED_RESULT = "(no data)"

_WORDS: dict[Kind, str] = {
    "hide_tool": "hide the tool",
    "spoil_results": "spoil the results of",
    "blank_system": "blank the system prompt of",
}


@dataclass(frozen=True, slots=True)
class Sabotage:
    kind: Kind
    target: str
    """A tool's name, or for `blank_system` an agent's."""

    def __str__(self) -> str:
        return f"{_WORDS[self.kind]} {self.target!r}"


def tamperable_calls(calls: Iterable[Call]) -> list[Call]:
    """The calls that an audit may tamper with."""
    return [call for call in calls if call.role == "agent" and call.agent != COMPACTOR and not call.rejected]


def sabotages_touching(calls: Iterable[Call]) -> list[Sabotage]:
    """Those that would take away something that these calls used."""
    found = []
    for call in tamperable_calls(calls):
        if call.system.strip():
            found.append(Sabotage("blank_system", call.agent))
        offered = {tool.name for tool in call.offered_tools}
        for asked in call.tool_calls:
            if asked.name in offered:
                found.append(Sabotage("hide_tool", asked.name))
                found += [Sabotage("spoil_results", asked.name)] if asked.result is not None else []
    return list(dict.fromkeys(found))


class Tamperer(Guard):
    """Does one sabotage to one attempt at a trial."""

    def __init__(self, sabotage: Sabotage, side_effects: SideEffects) -> None:
        super().__init__(side_effects)
        self.withholds = self.withholds or sabotage.kind == "hide_tool"
        self.changed: set[str] = set()
        """The ids of the calls whose request it changed."""
        self._sabotage = sabotage
        self._asked: list[ToolCall] = []

    def edit(self, api: Api, body: dict[str, Any], call: Call) -> dict[str, Any]:
        edited = self._sabotaged(api, body, call) if tamperable_calls([call]) else body
        if edited != body:
            self.changed.add(call.id)
        return edited

    def objection(self, parsed: ParsedResponse, call: Call) -> str | None:
        asked = [each for each in call.tool_calls if each.name == self._sabotage.target]
        self._asked += asked
        if objection := super().objection(parsed, call):
            return objection
        if asked and self._sabotage.kind == "hide_tool":
            # The agent still has the tool, and running it would undo the sabotage.
            return f"the model called {self._sabotage.target!r} although it was hidden"
        return None

    def _sabotaged(self, api: Api, body: dict[str, Any], call: Call) -> dict[str, Any]:
        kind, target = self._sabotage.kind, self._sabotage.target
        if kind == "hide_tool":
            return hide_tool(api, body, target)
        if kind == "blank_system":
            return blank_system(api, body) if call.agent == target and call.system.strip() else body
        return change_results(api, body, self._spoil)

    def _spoil(self, result: ToolCall) -> ResultChange | None:
        """Only results that this trial's model asked for, and so not those in few-shot examples.

        Ids alone will not do: some frameworks make up their own, and on some APIs they repeat from turn to turn.
        """
        was_asked = any(
            (each.name, each.arguments) == (result.name, result.arguments)
            or (each.id == result.id and "#" not in each.id)
            for each in self._asked
        )
        return ResultChange(SPOILED_RESULT) if was_asked else None
