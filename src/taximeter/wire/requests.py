"""Reading a request, or a saved transcript in the form of one."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from operator import is_
from typing import Any, NamedTuple

from taximeter.records import CacheBreakpoint, Message, ToolSpec
from taximeter.shortcuts import IdentityCache
from taximeter.wire.apis.protocol import WireApi
from taximeter.wire.apis.registry import APIS
from taximeter.wire.cache_marks import MOST_MARKS, breakpoints_in_conversation, breakpoints_in_tools
from taximeter.wire.lenient_json import Json, as_dict, as_text, field_at, without_fields
from taximeter.wire.shapes import Api, Prompt
from taximeter.wire.thinking import without_thinking

_MODEL_ROLES = ("assistant", "model")
_MODEL_ITEMS = ("function_call", "reasoning")
_TOOL_FIELDS = ("tools", "functions", "toolConfig")
_tools = IdentityCache[tuple[tuple[ToolSpec, ...], tuple[CacheBreakpoint, ...]]]()


class Reading(NamedTuple):
    """A request's body, and what it was read as."""

    api: Api
    body: Json
    prompt: Prompt


def read_request(api: Api, body: Any, earlier: Iterable[Reading] = ()) -> Prompt:
    """Never raises: what has the wrong shape is left out. Turns that were read `earlier` are not read again."""
    body, reader = as_dict(body), APIS[api]
    model, settings = as_text(body.get("model")), without_fields(body, *reader.prompt_keys)
    for known in earlier:
        if known.api == api and (continued := _continued(reader, known, body)):
            return Prompt(model, known.prompt.system, continued[0], known.prompt.tools, settings, continued[1])
    conversation, leading = reader.read_conversation(body), 0
    while leading < len(conversation) and conversation[leading].role == "system":
        leading += 1
    tools, in_tools = _tools.get(
        (reader, *map(body.get, _TOOL_FIELDS)),
        lambda: (tuple(reader.read_tools(body)), tuple(breakpoints_in_tools(reader, body))),
    )
    system = "\n\n".join([message.text for message in conversation[:leading] if message.text])
    breakpoints = (*in_tools, *breakpoints_in_conversation(reader, body, conversation, leading))
    return Prompt(model, system, _as_received(conversation[leading:]), tools, settings, breakpoints)


def _as_received(messages: list[Message]) -> tuple[Message, ...]:
    """A turn that is sent back has to read as it did when it was received."""
    return tuple([without_thinking(message)[0] if message.role == "assistant" else message for message in messages])


def _continued(
    reader: WireApi, known: Reading, body: Json
) -> tuple[tuple[Message, ...], tuple[CacheBreakpoint, ...]] | None:
    """The messages and breakpoints, if the prompt is the very objects of the known one up to a turn of the model's."""
    key = reader.history_key
    old, new = known.body.get(key), body.get(key)
    if not (isinstance(old, list) and isinstance(new, list) and old and new and old[0] is new[0]):
        return None
    for name in reader.prompt_keys:
        if name != key and field_at(known.body, name) is not field_at(body, name):
            return None
    same = [*map(is_, old, new), False].index(False)
    while same and not (same < len(new) and is_from_model(new[same]) and not is_from_model(new[same - 1])):
        same -= 1
    if not same or reader.links_turns(body) or reader.links_turns(known.body):
        return None
    # Some APIs give a request with no system prompt an empty one.
    blank, rest = _blank_messages(reader.name), {key: new[same:]}
    conversation = reader.read_conversation(rest)
    added, dropped = conversation[blank:], reader.read_conversation({key: old[same:]})[blank:] if old[same:] else []
    before = known.prompt.messages[: len(known.prompt.messages) - len(dropped)]
    if not (before and before[-1].role != "assistant" and added and added[0].role == "assistant"):
        return None
    if dropped and (dropped[0].role != "assistant" or _as_received(dropped) != known.prompt.messages[len(before) :]):
        return None
    marks = known.prompt.cache_breakpoints
    breakpoints = [each for each in marks if each.section != "messages" or each.index < len(before)]
    for each in breakpoints_in_conversation(reader, rest, conversation, blank):
        breakpoints.append(replace(each, index=each.index + len(before)))
    if max(len(marks), len(breakpoints)) >= MOST_MARKS:
        return None
    return before + _as_received(added), tuple(breakpoints)


def is_from_model(item: Any) -> bool:
    """Whether an item of a request's history is the model's own, in any API."""
    return isinstance(item, dict) and (item.get("role") in _MODEL_ROLES or item.get("type") in _MODEL_ITEMS)


@cache
def _blank_messages(api: Api) -> int:
    return len(APIS[api].read_conversation({APIS[api].history_key: []}))
