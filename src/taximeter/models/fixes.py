"""Changes that make a request acceptable to a host that refuses its usual form.

A cassette matches on the request's bytes, so a fix is made only where it is needed: when the model's name says that the
usual form would be refused, or when the host has just refused it.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from typing import Any

from taximeter.models.protocol import Fix, HistoryEntry, Request
from taximeter.records import ToolSpec

_LONGEST_NAME = 64
VALID_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST_NAME}}}")

_REFUSALS: dict[Fix, str] = {
    "responses": r"/v1/responses|only supported in v1/responses|Responses API",
    "max_completion_tokens": r"max_tokens.*max_completion_tokens",
    "reasoning_content": r"reasoning_content.*(passed back|missing)|missing.*reasoning_content",
    "array_items": r"missing items|items: missing|must have items",
    "object_properties": r"missing properties",
    "tool_names": r"name.*\b(pattern|too long|a-z|regular expression)",
    "no_thinking": r"signature.*thinking|thinking.*(signature|different conversation|prefix)",
    "no_blank_text": r"non-whitespace text|text field.*blank",
}
_SUBSCHEMA_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_SUBSCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")


def fixes_for(refusal: str) -> set[Fix]:
    """The fixes that a host's error message asks for."""
    return {fix for fix, words in _REFUSALS.items() if re.search(words, refusal, re.IGNORECASE)}


def with_fixes(request: Request, fixes: Collection[Fix]) -> Request:
    """The request with its tools mended. The other fixes are for whoever writes the body."""
    if not fixes:
        return request
    names = valid_names(tool.name for tool in request.tools) if "tool_names" in fixes else {}
    tools = [ToolSpec(names.get(t.name, t.name), t.description, _schema(t.parameters, fixes)) for t in request.tools]
    history = [_renamed(entry, names) for entry in request.history] if names else request.history
    return replace(request, tools=tools, history=history, fixes=set(fixes))


def valid_names(names: Iterable[str]) -> dict[str, str]:
    """A name that every host takes, for each that some refuse: an MCP server's `orders.find` becomes `orders_find`."""
    taken, changed = list(names), {}
    for name in [name for name in taken if not VALID_NAME.fullmatch(name)]:
        plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if plain in taken or len(plain) > _LONGEST_NAME:
            plain = f"{plain[: _LONGEST_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        changed[name] = plain
        taken.append(plain)
    return changed


def lacks_items(schema: Any) -> bool:
    """A tuple's schema has only `prefixItems`, which OpenAI does not take for `items`."""
    return any(_is_array_without_items(each) for each in _schemas_in(schema))


def _schema(schema: dict[str, Any], fixes: Collection[Fix]) -> dict[str, Any]:
    if "array_items" in fixes and lacks_items(schema):
        schema = deepcopy(schema)
        for array in filter(_is_array_without_items, list(_schemas_in(schema))):
            members = array.get("prefixItems") or [{}]
            kinds = [member for index, member in enumerate(members) if member not in members[:index]]
            array["items"] = kinds[0] if len(kinds) == 1 else {"anyOf": kinds}
    return {"properties": {}, **schema} if "object_properties" in fixes else schema


def _is_array_without_items(schema: dict[str, Any]) -> bool:
    kind = schema.get("type")
    return "items" not in schema and "array" in (kind if isinstance(kind, list) else [kind])


def _schemas_in(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, list):
        for member in schema:
            yield from _schemas_in(member)
    elif isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            if key in _SUBSCHEMAS:
                yield from _schemas_in(value)
            elif key in _SUBSCHEMA_MAPS and isinstance(value, dict):
                yield from _schemas_in(list(value.values()))


def _renamed(entry: HistoryEntry, names: dict[str, str]) -> HistoryEntry:
    """An example calls a tool by its own name."""
    calls = tuple(replace(call, name=names.get(call.name, call.name)) for call in entry.message.tool_calls)
    return replace(entry, message=replace(entry.message, tool_calls=calls)) if calls else entry
