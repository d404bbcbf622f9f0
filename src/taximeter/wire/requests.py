"""Reading a request, or a saved transcript in the form of one."""

from collections.abc import Iterable
from itertools import takewhile
from operator import is_
from typing import Any, NamedTuple

from taximeter.records import Message
from taximeter.wire.apis.protocol import WireApi
from taximeter.wire.apis.registry import APIS
from taximeter.wire.cache_marks import has_marks, read_breakpoints
from taximeter.wire.lenient_json import Json, as_dict, as_text, field_at, without_fields
from taximeter.wire.shapes import Api, Prompt
from taximeter.wire.thinking import without_thinking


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
        if known.api == api and (added := _added_messages(reader, known, body)):
            old = known.prompt
            return Prompt(model, old.system, old.messages + added, old.tools, settings, old.cache_breakpoints)
    conversation = reader.read_conversation(body)
    leading = list(takewhile(lambda message: message.role == "system", conversation))
    return Prompt(
        model=model,
        system="\n\n".join(message.text for message in leading if message.text),
        messages=_as_received(conversation[len(leading) :]),
        tools=tuple(reader.read_tools(body)),
        settings=settings,
        cache_breakpoints=tuple(read_breakpoints(reader, body, conversation, len(leading))),
    )


def _as_received(messages: list[Message]) -> tuple[Message, ...]:
    """A turn that is sent back has to read as it did when it was received."""
    return tuple(without_thinking(message)[0] if message.role == "assistant" else message for message in messages)


def _added_messages(reader: WireApi, known: Reading, body: Json) -> tuple[Message, ...]:
    """Empty unless the body's prompt is the very objects of the known one, and then a new turn of the model's."""
    key = reader.history_key
    old, new = known.body.get(key), body.get(key)
    if not (isinstance(old, list) and isinstance(new, list) and len(old) < len(new) and all(map(is_, old, new))):
        return ()
    if any(field_at(known.body, name) is not field_at(body, name) for name in reader.prompt_keys if name != key):
        return ()
    rest = {key: new[len(old) :]}
    if reader.links_turns(body) or has_marks(reader, rest):
        return ()
    # Some APIs give a request with no system prompt an empty one.
    before, added = known.prompt.messages, reader.read_conversation(rest)[len(reader.read_conversation({key: []})) :]
    begins_a_turn = before and added and before[-1].role != "assistant" and added[0].role == "assistant"
    return _as_received(added) if begins_a_turn else ()
