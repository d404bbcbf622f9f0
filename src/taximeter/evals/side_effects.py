"""Tools that must not run, and the guard with which an audit stops them."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import SequenceMatcher

from taximeter.evals.checks.evidence import asks_for_several_choices
from taximeter.metering.interceptor import Interceptor
from taximeter.records import Call
from taximeter.wire.shapes import ParsedResponse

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


class Guard(Interceptor):
    """Changes nothing, and ends a trial before its agent sees a call with side effects."""

    def __init__(self, side_effects: SideEffects) -> None:
        self.withholds = bool(side_effects.names)
        self._side_effects = side_effects
        self._is_stopped: Callable[[Call], bool] = lambda call: False

    def allow_stopped(self, is_stopped: Callable[[Call], bool]) -> None:
        """Do not object to a response that a case's `stop_at` keeps from the agent anyway."""
        self._is_stopped = is_stopped

    def objection(self, parsed: ParsedResponse, call: Call) -> str | None:
        self._side_effects.learn([call])
        if ran := next((each.name for each in call.provider_tool_calls if each.name in self._side_effects.names), None):
            return f"the provider itself ran {ran!r}, which is under side_effects"
        if self._is_stopped(call):
            return None
        if objection := self._side_effects.objection(call.tools):
            return objection
        if "tools" in call.gaps and (named := [n for n in self._side_effects.names if may_call_in_text(call, n)]):
            return f"the model may be calling {named[0]!r} in its text, and it is under side_effects"
        doubt = blind_spot(parsed, call, self._side_effects.forbids) if self.withholds else None
        return doubt and f"{doubt}, so a call to a tool under side_effects cannot be ruled out"


def blind_spot(parsed: ParsedResponse, call: Call, is_forbidden: Callable[[str], bool]) -> str | None:
    """Why this response might hold a call to a forbidden tool that the trace does not show."""
    if any(is_forbidden(tool.name) for tool in call.offered_tools):
        # Only an answer's first choice is read, and a background answer is fetched where nothing watches.
        if asks_for_several_choices(call):
            return "the agent asks for several choices"
        if call.settings.get("background"):
            return "the agent asks for a background response"
    return None if parsed.complete or parsed.fault else "a response could not be read whole"


def may_call_in_text(call: Call, tool: str) -> bool:
    """Whether the response's text may call the tool in a form that the trace does not read."""
    name = re.escape(tool)
    forms = rf"\b{name}\b" if "tools" in call.gaps else rf'\b{name}\s*\(|Action:\s*{name}\b|"{name}"'
    return re.search(forms, call.text) is not None


def _resembles(name: str, tool: str) -> bool:
    short, long = sorted((name.casefold(), tool.casefold()), key=len)
    is_part = short in long if len(short) >= _SHORTEST_PART else short in long.replace("-", "_").split("_")
    return is_part or _likeness(name, tool) >= _LEAST_LIKENESS


def _closest(name: str, others: Iterable[str]) -> str:
    return max(others, key=lambda other: _likeness(name, other), default=name)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.casefold(), other.casefold()).ratio()
