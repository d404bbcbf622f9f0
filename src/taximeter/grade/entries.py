"""Reads a transcript's messages. Unlike the meter it refuses what it cannot read, which would pass checks unseen."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from taximeter.errors import UsageError, did_you_mean
from taximeter.records import Message
from taximeter.wire.content import plain_message
from taximeter.wire.lenient_json import Json, as_text, dicts_in
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import Api

MOST_MESSAGES = 5_000
DEEPEST = 100

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_SAYS_SOMETHING = ("content", "tool_calls", "function_call", "refusal")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result")
_FOREIGN_BLOCKS = ("tool-call", "tool_call", "toolCall", "tool-result", "tool-invocation", "function_call", "function")
_FORMS = "in OpenAI's or Anthropic's form"


@dataclass(frozen=True, slots=True)
class LogEntry:
    """One item of `messages`, or the Responses items that make up one answer."""

    number: int
    messages: tuple[Message, ...]
    raw: Json


def read_entries(items: Any) -> tuple[Api, list[LogEntry]]:
    if not isinstance(items, list) or not items:
        raise UsageError(f"'messages' must be a list of messages {_FORMS}, got {reprlib.repr(items)}")
    if len(items) > MOST_MESSAGES:
        raise UsageError(f"{len(items):,} messages are more than the limit of {MOST_MESSAGES:,}")
    items = list(map(_with_plain_role, items))
    for number, item in enumerate(items, 1):
        if fault := _fault(item):
            raise UsageError(f"message {number} {fault}")
    api: Api = "chat"
    if any("role" not in item for item in items):
        api = "responses"
    elif any(map(_has_anthropic_blocks, items)):
        api = "messages"
    return api, [_entry(api, group) for group in _groups(api, items)]


def refuse_deep(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST):
        containers = (
            each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
        )
        if not (level := [inner for container in containers for inner in container]):
            return
    raise UsageError(f"nested more than the limit of {DEEPEST} deep")


def _with_plain_role(item: Any) -> Any:
    role = item.get("role") if isinstance(item, dict) else None
    return {**item, "role": role.strip().lower()} if isinstance(role, str) else item


def _groups(api: Api, items: list[Json]) -> Iterator[list[tuple[int, Json]]]:
    for together, group in groupby(enumerate(items, 1), lambda pair: api == "responses" and _is_from_model(pair[1])):
        pairs = list(group)
        yield from [pairs] if together else ([pair] for pair in pairs)


def _is_from_model(item: Json) -> bool:
    return item.get("role", "assistant") == "assistant" and not as_text(item.get("type")).endswith("_output")


def _entry(api: Api, group: list[tuple[int, Json]]) -> LogEntry:
    number, first = group[0]
    if first.get("role") in ("system", "developer"):
        return LogEntry(number, (plain_message("system", first.get("content")),), first)
    items = [item for _, item in group]
    # Message by message, because a log that passed through a gateway may mix the forms.
    if any(map(_has_anthropic_blocks, items)):
        prompt = read_request("messages", {"messages": items})
    elif api == "responses" and not any(item.get("tool_calls") or item.get("role") == "tool" for item in items):
        prompt = read_request("responses", {"input": items})
    else:
        prompt = read_request("chat", {"messages": items})
    for tool_call in (tool_call for message in prompt.messages for tool_call in message.tool_calls):
        if not tool_call.name:
            raise UsageError(f"message {number} has a tool call that is not {_FORMS}: its name cannot be found")
        refuse_deep(tool_call.arguments)
    return LogEntry(number, prompt.messages, {key: value for item in items for key, value in item.items()})


def _has_anthropic_blocks(item: Json) -> bool:
    return any(block.get("type") in _ANTHROPIC_BLOCKS for block in dicts_in(item.get("content")))


def _fault(item: Any) -> str | None:
    if not isinstance(item, dict):
        return f"must be an object with a role, got {reprlib.repr(item)}"
    if "role" not in item:
        kind = as_text(item.get("type"))
        is_item = kind in ("reasoning", "compaction") or kind.endswith(("_call", "_output")) or kind.startswith("mcp_")
        return None if is_item else f"has no role, so it is not {_FORMS}"
    if (role := item["role"]) not in _ROLES:
        hint = did_you_mean(str(role), _ROLES) or f"; the roles are {', '.join(_ROLES)}"
        return f"has the unknown role {reprlib.repr(role)}{hint}"
    if not any(key in item for key in _SAYS_SOMETHING):
        return "has no content"
    tool_calls = item.get("tool_calls") or []
    if not isinstance(tool_calls, list) or len(dicts_in(tool_calls)) < len(tool_calls):
        return f"must have a list of objects as its tool_calls, got {reprlib.repr(tool_calls)}"
    return None if role in ("tool", "function") else _content_fault(item.get("content"))


def _content_fault(content: Any) -> str | None:
    if content is None or isinstance(content, str):
        return None
    if not isinstance(content, list):
        return f"must have a text or a list of parts as its content, got {reprlib.repr(content)}"
    for part in content:
        known = (
            isinstance(part, dict) and ("type" in part or "text" in part) and part.get("type") not in _FOREIGN_BLOCKS
        )
        if not known and not isinstance(part, str):
            return f"has a part that is not {_FORMS}: {reprlib.repr(part)}"
    return None
