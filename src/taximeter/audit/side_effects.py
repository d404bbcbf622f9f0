"""The tools that an audit must never let run, and the guard that stops them."""

from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import Any

from taximeter.records import Call
from taximeter.wire.shapes import Api, ParsedResponse

_LEAST_LIKENESS = 0.6
_SHORTEST_PART = 4


class SideEffects:
    """A listed name that no request has offered may be a typo, so it also stands for every tool that resembles it."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        self._offered: set[str] = set()

    def learn(self, calls: Iterable[Call]) -> None:
        self._offered.update([tool.name for call in calls for tool in call.offered_tools])

    def forbids(self, tool: str) -> bool:
        return tool in self.names or any(_resembles(name, tool) for name in self._unmatched())

    def objection(self, tools: Iterable[str]) -> str | None:
        """Why an answer that asks for these tools must not reach the agent."""
        if (tool := next(filter(self.forbids, tools), None)) is None:
            return None
        if tool in self.names:
            return f"the model calls {tool!r}, which is under side_effects"
        return f"the model calls {tool!r}, which resembles {_closest(tool, self._unmatched())!r} under side_effects"

    def warnings(self) -> list[str]:
        return [self._warning(name) for name in self._unmatched()]

    def _unmatched(self) -> list[str]:
        return [name for name in self.names if name not in self._offered]

    def _warning(self, name: str) -> str:
        warning = f"side_effects lists {name!r}, but no tool of that name was seen"
        if alike := sorted(tool for tool in self._offered.copy() if _resembles(name, tool)):
            blocked = ", ".join(map(repr, alike))
            return f"{warning}; did you mean {_closest(name, alike)!r}? To be safe, {blocked} will not run either"
        return f"{warning}; a tool that it was meant to name is not protected"


class Guard:
    """An `Interceptor` that changes nothing, and ends a trial before its agent sees a call with side effects."""

    def __init__(self, side_effects: SideEffects) -> None:
        self.withholds = bool(side_effects.names)
        self._side_effects = side_effects
        self._blind_spot: str | None = None

    def edit(self, api: Api, body: dict[str, Any], call: Call) -> dict[str, Any]:
        self._side_effects.learn([call])
        if any(self._side_effects.forbids(tool.name) for tool in call.offered_tools):
            # Only an answer's first choice is read, and a background answer is fetched where nothing watches.
            if call.settings.get("n") not in (None, 1):
                self._blind_spot = "the agent asks for several choices"
            elif call.settings.get("background"):
                self._blind_spot = "the agent asks for a background response"
        return body

    def objection(self, parsed: ParsedResponse) -> str | None:
        if objection := self._side_effects.objection(call.name for call in parsed.message.tool_calls):
            return objection
        unread = self._side_effects.names and not (parsed.complete or parsed.fault)
        doubt = self._blind_spot or ("a response could not be read whole" if unread else None)
        return doubt and f"{doubt}, so a call to a tool under side_effects cannot be ruled out"


def _resembles(name: str, tool: str) -> bool:
    short, long = sorted((name.casefold(), tool.casefold()), key=len)
    is_part = short in long if len(short) >= _SHORTEST_PART else short in long.replace("-", "_").split("_")
    return is_part or _likeness(name, tool) >= _LEAST_LIKENESS


def _closest(name: str, others: Iterable[str]) -> str:
    return max(others, key=lambda other: _likeness(name, other), default=name)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.casefold(), other.casefold()).ratio()
