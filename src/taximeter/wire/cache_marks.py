"""Finding the places up to which a request asks the provider to cache its prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from taximeter.records import CacheBreakpoint, Message
from taximeter.wire.apis.protocol import WireApi
from taximeter.wire.lenient_json import Json, as_dict, as_text, dicts_in, field_at

_MARKS = frozenset({"cache_control", "cachePoint", "prompt_cache_breakpoint"})
# Providers accept a handful, and placing each one reads part of the request again.
MOST_MARKS = 16


def breakpoints_in_conversation(
    api: WireApi, body: Json, conversation: Sequence[Message], system_count: int
) -> Iterator[CacheBreakpoint]:
    """In the prompt's order. The first `system_count` messages of the `conversation` are the system prompt."""
    for start, rest, mark in list(_in_conversation(api, body))[-MOST_MARKS:]:
        # Reading the request as if it ended at the mark tells which message that is in, and how far along.
        before = api.read_conversation(start)
        index = len(before) - 1 + (len(conversation) - len(api.read_conversation(rest)) if rest else 0)
        if not before or not 0 <= index < len(conversation):
            continue
        if index >= system_count:
            yield CacheBreakpoint(
                "messages", index - system_count, _chars(before[-1].text, conversation[index].text), _ttl(mark)
            )
        else:
            cached, whole = _joined([*conversation[:index], before[-1]]), _joined(conversation[:system_count])
            yield CacheBreakpoint("system", 0, _chars(cached, whole), _ttl(mark))


def breakpoints_in_tools(api: WireApi, body: Json) -> Iterator[CacheBreakpoint]:
    tools = dicts_in(body.get("tools") or field_at(body, "toolConfig.tools"))
    marked = [
        (n, mark) for n, tool in enumerate(tools) if (mark := _mark(tool) or _mark(as_dict(tool.get("function"))))
    ]
    for position, mark in marked[-MOST_MARKS:]:
        start = tools[: position + 1]
        if count := len(api.read_tools({"tools": start, "toolConfig": {"tools": start}})):
            yield CacheBreakpoint("tools", count - 1, None, _ttl(mark))


def _in_conversation(api: WireApi, body: Json) -> Iterator[tuple[Json, Json, Json]]:
    """For each mark: its item up to it, the history from that item on, and the mark. The first two are requests."""
    system = dicts_in(body.get("system"))
    for position, block in enumerate(system):
        if mark := _mark(block):
            yield {"system": system[: position + 1]}, {}, mark
    key = api.history_key
    history = dicts_in(body.get(key))
    for index, item in enumerate(history):
        blocks_key = "output" if "output" in item else "content"
        blocks = dicts_in(item.get(blocks_key))
        for position, block in enumerate(blocks):
            if mark := _mark(block) or _inner_mark(block.get("content")):
                yield {key: [{**item, blocks_key: blocks[: position + 1]}]}, {key: history[index:]}, mark
        if mark := _mark(item):
            yield {key: [item]}, {key: history[index:]}, mark


def _mark(block: Json) -> Json:
    return {} if _MARKS.isdisjoint(block) else next((as_dict(block[key]) for key in _MARKS if block.get(key)), {})


def _inner_mark(content: Any) -> Json:
    return next(filter(None, map(_mark, reversed(dicts_in(content)))), {}) if content else {}


def _ttl(mark: Json) -> str | None:
    return as_text(mark.get("ttl")) or None


def _chars(cached: str, whole: str) -> int | None:
    return len(cached) if len(cached) < len(whole) else None


def _joined(messages: Sequence[Message]) -> str:
    return "\n\n".join(message.text for message in messages if message.text)
