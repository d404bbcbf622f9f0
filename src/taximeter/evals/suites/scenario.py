"""Reads the keys that set a case's scene: its simulated `user` and its `tool_results`."""

import json
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from taximeter.errors import UsageError
from taximeter.evals.checks import arguments
from taximeter.evals.suites import values
from taximeter.evals.suites.nodes import At

_CHANGES = ("error", "returns", "append")
_MOST_TURNS = 200


def user(value: object) -> dict[str, Any]:
    """A text alone is the goal."""
    readers: dict[str, Callable[[Any], object]] = {
        "goal": partial(values.text, what="the user's goal"),
        "knows": _facts,
        "persona": partial(values.text, what="the user's persona"),
        "max_turns": _max_turns,
        "model": partial(values.model, what="the user's model"),
    }
    given = {"goal": value} if isinstance(value, str) else values.fields(value, readers, "a user")
    if "goal" not in (read := values.read_fields(given, readers)):
        raise UsageError("a user needs a goal, such as: user: {goal: Get order A-200 refunded}")
    return read


def tool_results(value: object) -> dict[str, dict[str, Any] | None]:
    """A tool whose rule is null is left alone, whatever the suite says of it."""
    if not isinstance(value, Mapping):
        raise UsageError(f"tool_results maps each tool to a rule such as {{error: Timeout}}, got {reprlib.repr(value)}")
    return {values.text(tool, "a tool's name"): _rule(tool, rule) for tool, rule in value.items()}


def _rule(tool: str, value: object) -> dict[str, Any] | None:
    if values.is_null(value):
        return None
    with At(tool):
        given = values.fields(value, (*_CHANGES, "times"), f"the rule for {tool!r}")
        rule = values.read_fields(given, {**dict.fromkeys(_CHANGES, _result), "times": partial(_positive, "times")})
        if len(rule.keys() & _CHANGES) != 1:
            raise UsageError(f"the rule for {tool!r} needs exactly one of error, returns and append")
        return rule


def _result(value: object) -> str:
    """Anything but text is sent as its JSON."""
    return (
        str.__str__(value)
        if isinstance(value, str)
        else json.dumps(values.json_value(value), ensure_ascii=False, default=str)
    )


def _facts(value: object) -> Mapping[str, Any] | str:
    """A fact stays as it was typed, so that a postcode keeps its zeros and a price its cents."""
    if isinstance(value, Mapping):
        return {
            str(name): str(fact) if isinstance(fact, str) else values.json_value(fact) for name, fact in value.items()
        }
    return "\n".join(values.text(fact, "what the user knows") for fact in values.as_list(value))


def _max_turns(value: object) -> int:
    if (turns := _positive("max_turns", value)) > _MOST_TURNS:
        raise UsageError(f"max_turns is at most {_MOST_TURNS}")
    return turns


def _positive(what: str, value: object) -> int:
    if not (count := arguments.count(values.number(value, whole=True), what)):
        raise UsageError(f"{what} must be at least 1")
    return count
