"""Whether a tool call is the one that was expected."""

import re
import reprlib
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.evals.checks import arguments, patterns
from taximeter.evals.checks.base import as_json, clipped
from taximeter.evals.checks.evidence import is_redacted
from taximeter.records import ToolCall

DEEPEST = 50


@dataclass(frozen=True, slots=True)
class Unquoted:
    """A value such as 94103 or true in a suite file, which may mean the text or the JSON value."""

    text: str
    value: bool | int | float | None


@dataclass(frozen=True, slots=True)
class Wanted:
    name: str | None = None
    args: dict[str, Any] | None = None

    def fits(self, tool_call: ToolCall, *, surely: bool = False) -> bool:
        """With `surely`, an argument that may have had a key cut out of it fits nothing."""
        return self.name in (None, tool_call.name) and (not self.args or _fits(self.args, tool_call.arguments, surely))

    def __str__(self) -> str:
        tool = repr(self.name) if self.name else "any tool"
        return f"{tool} with {clipped(_spelt(self.args))}" if self.args else tool


def wanted(name: object, args: object) -> Wanted:
    if args is not None and not isinstance(args, Mapping):
        raise UsageError(f"args must map argument names to values, got {reprlib.repr(args)}")
    return Wanted(None if name is None else tool_name(name), _expectation(args, 0) if args else None)


def tool_name(value: object) -> str:
    return arguments.text(value, "the tool's name").strip()


def wanted_list(items: object) -> tuple[Wanted, ...]:
    if not isinstance(items, list | tuple) or not items:
        raise UsageError(f"expected a list of tool names or of {{name, args}}, got {reprlib.repr(items)}")
    return tuple(map(_list_item, items))


def _list_item(item: object) -> Wanted:
    if not isinstance(item, Mapping):
        return Wanted(tool_name(item))
    for key in item:
        if key not in ("name", "args"):
            hint = did_you_mean(str(key), ("name", "args")) or "; write {name: ..., args: ...}"
            raise UsageError(f"unknown key {key!r} in an expected tool call{hint}")
    if item.get("name") is None and not item.get("args"):
        raise UsageError("an expected tool call needs a name or args")
    return wanted(item.get("name"), item.get("args"))


def _expectation(value: object, depth: int) -> Any:
    if depth > DEEPEST:
        raise UsageError(f"args are nested more than {DEEPEST} deep")
    if isinstance(value, Mapping):
        return {arguments.text(key, "a key of args"): _expectation(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expectation(item, depth + 1) for item in value]
    if isinstance(value, re.Pattern):
        return arguments.pattern(value, "the pattern")
    if value is None or isinstance(value, str | int | float | Unquoted):
        return value
    raise UsageError(f"args hold JSON values or compiled patterns, got {reprlib.repr(value)}")


def _fits(expected: Any, seen: Any, surely: bool) -> bool:
    match expected:
        case dict():
            return isinstance(seen, dict) and all(k in seen and _fits(v, seen[k], surely) for k, v in expected.items())
        case list():
            alike = isinstance(seen, list | tuple) and len(seen) == len(expected)
            return alike and all(_fits(item, other, surely) for item, other in zip(expected, seen, strict=True))
        case _ if surely and is_redacted(seen):
            return False
        case re.Pattern():
            return patterns.search(expected, seen if isinstance(seen, str) else as_json(seen)) is not None
        case Unquoted():
            return seen == expected.text or _fits(expected.value, seen, surely)
    return isinstance(expected, bool) == isinstance(seen, bool) and bool(expected == seen)


def _spelt(expected: Any) -> str:
    match expected:
        case dict():
            return "{" + ", ".join(f"{as_json(key)}: {_spelt(item)}" for key, item in expected.items()) + "}"
        case list():
            return "[" + ", ".join(map(_spelt, expected)) + "]"
        case re.Pattern():
            return f"/{expected.pattern}/"
        case Unquoted():
            return expected.text
    return as_json(expected)


def unmatched(expected: Sequence[Wanted], seen: Sequence[ToolCall], *, surely: bool = False) -> list[Wanted]:
    """What is left over when as many expectations as possible each get a call of their own."""
    options = [[at for at, tool_call in enumerate(seen) if want.fits(tool_call, surely=surely)] for want in expected]
    owners: dict[int, int] = {}
    return [want for index, want in enumerate(expected) if not _claim(index, options, owners)]


def _claim(newcomer: int, options: Sequence[Sequence[int]], owners: dict[int, int]) -> bool:
    """Find a free call, moving earlier expectations to other calls if need be (an augmenting path)."""
    asked_by: dict[int, int] = {}
    gives_up: dict[int, int] = {}
    queue = deque([newcomer])
    while queue:
        asker = queue.popleft()
        for call in options[asker]:
            if call in asked_by:
                continue
            asked_by[call] = asker
            if call in owners:
                gives_up[owners[call]] = call
                queue.append(owners[call])
                continue
            freed: int | None = call
            while freed is not None:
                owners[freed] = asked_by[freed]
                freed = gives_up.get(owners[freed])
            return True
    return False
