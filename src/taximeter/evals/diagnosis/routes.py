"""A trace cut down to its route: which tools ran, under which, and what came back."""

import json
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from taximeter.records import Call, CallTree, ToolCall
from taximeter.records.call import is_retrieval
from taximeter.redaction import redact

_CLIP = 160
_MOST_STEPS = 100
_ORDINARY_STOPS = (None, "end_turn", "tool_use", "stop_sequence")


@dataclass(frozen=True, slots=True)
class Step:
    """A tool call with its result or, when `tool` is empty, a reply. Its texts are clipped."""

    agent: str
    tool: str = ""
    arguments: str = ""
    text: str | None = None
    """The result or the reply; None for a result that the model never got."""
    trouble: str = ""
    """`error`, or a stop reason such as `max_tokens`. Baseline files hold it under this name."""
    steps: tuple["Step", ...] = ()
    """What a subagent did under this tool call."""


Route = tuple[Step, ...]


def route_of(calls: Sequence[Call]) -> Route:
    tree = CallTree(call for call in calls if not is_retrieval(call))

    def level(made: Sequence[Call]) -> Route:
        steps = []
        for call in made:
            # Tools asked for at once have no order that means anything.
            for tool_call, under in sorted(tree.tools(call), key=lambda pair: pair[0].name):
                steps.append(_tool_step(call, tool_call, level(under)))
            if not call.tool_calls:
                stop = "" if call.stop_reason in _ORDINARY_STOPS else str(call.stop_reason)
                steps.append(Step(call.agent, text=abridged(call.text), trouble="error" if call.error else stop))
        return tuple(steps[:_MOST_STEPS])

    return level(tree.top)


def typical_routes(routes: Sequence[Route], most: int) -> tuple[Route, ...]:
    """The commonest routes: first those that call different tools, then those that got different results."""
    chosen: dict[Hashable, Route] = {}
    for with_results in (False, True):
        keys = [_outline(route, with_results) for route in routes]
        for key, _ in Counter(keys).most_common():
            route = routes[keys.index(key)]
            chosen.setdefault(_outline(route, with_results=True), route)
    return tuple(chosen.values())[:most]


def every_step(route: Route) -> Iterable[Step]:
    for step in route:
        yield step
        yield from every_step(step.steps)


def abridged(text: str) -> str:
    """A long text ends in a hash of the whole, so two clipped texts are equal only if the whole ones were."""
    text = redact(text)
    if len(text) <= _CLIP:
        return text
    return f"{text[:_CLIP]}... #{sha256(text.encode(errors='surrogatepass')).hexdigest()[:8]}"


def canonical_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)


def _tool_step(call: Call, tool_call: ToolCall, steps: Route) -> Step:
    given = tool_call.arguments
    named = isinstance(given, dict)
    arguments = (
        ", ".join(f"{name}={canonical_json(given[name])}" for name in sorted(given)) if named else canonical_json(given)
    )
    result = None if tool_call.result is None else abridged(tool_call.result)
    return Step(call.agent, tool_call.name, abridged(arguments), result, "error" if tool_call.is_error else "", steps)


def _outline(route: Route, with_results: bool) -> Hashable:
    """Leaves out all that a model words afresh on each trial."""
    return tuple(
        (step.tool, step.trouble, _outline(step.steps, with_results), step.text)
        if with_results and step.tool and not step.steps
        else (step.tool, step.trouble, _outline(step.steps, with_results))
        for step in route
    )
