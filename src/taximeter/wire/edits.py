"""The few changes that are ever made to a request. Each returns a new body and leaves the given one as it was."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from taximeter.records import Message, ToolCall
from taximeter.wire.apis.registry import APIS
from taximeter.wire.content import SYSTEM_ROLES
from taximeter.wire.endpoints import api_at
from taximeter.wire.hosts import Platform, address_of
from taximeter.wire.lenient_json import Json, as_dict
from taximeter.wire.shapes import Api, ResultChange

# A platform words its errors alike on all its endpoints.
_ERRORS_AS: dict[Platform | None, Api] = {
    "bedrock": "converse",
    "vertex": "gemini",
    "ai_studio": "gemini",
    "cohere": "cohere",
    "ollama": "ollama",
}
_DEEPEST_RESULT = 4


class _FoundResult(NamedTuple):
    holder: Json
    """The request's own object for it."""
    call: ToolCall
    run: int
    """The same for results that are next to each other."""
    position: int
    """Of its call in the turn that asked, or 0 when that is not in the request."""


def error_body(api: Api | None, message: str, url: str = "") -> bytes:
    """An error as that API, or the platform at that URL, words one. With neither, both big SDKs can read it."""
    if api := _ERRORS_AS.get(address_of(url).platform(), api):
        return json.dumps(APIS[api].error_body(message)).encode()
    return json.dumps({"type": "error", **APIS["chat"].error_body(message)}).encode()


def hide_tool(api: Api, body: Json, name: str) -> Json:
    """The request as it would be if the agent did not have that tool, nor any example that uses it."""
    wire = APIS[api]
    if wire.edits is None or all(tool.name != name for tool in wire.read_tools(body)):
        return dict(body)
    if isinstance(history := body.get(wire.history_key), list):
        body = {**body, wire.history_key: _without_examples(api, history, name)}
    return wire.edits.without_tool(body, name)


def blank_system(api: Api, body: Json) -> Json:
    """The request with no system prompt, wherever it had one."""
    edits = APIS[api].edits
    return edits.without_system(body) if edits else dict(body)


def change_results(api: Api, body: Json, choose: Callable[[ToolCall], ResultChange | None]) -> Json:
    """The request with the tool results that `choose` picks replaced or added to.

    `choose` is called for each result in order, with the call that it answers and its present `result` and `is_error`.
    When that call is not in the request, as with `previous_response_id`, only its id is known. A result that cannot
    hold text, such as a screenshot for OpenAI's computer tool, is not offered.
    """
    edits, changed = APIS[api].edits, {}
    for found in _results(api, body):
        if edits and edits.changed_result(found.holder, ResultChange("")) and (change := choose(found.call)):
            changed[id(found.holder)] = edits.changed_result(found.holder, change)
    return _with_substitutes(api, body, changed)


def with_ordered_results(api: Api, body: Json) -> Json:
    """The request with each turn's tool results in the order of their calls, and not that in which they finished."""
    if len(edits.results(body) if (edits := APIS[api].edits) else ()) < 2:
        return dict(body)
    moved = {}
    for _, group in groupby(_results(api, body), lambda found: found.run):
        run = list(group)
        ordered = sorted(run, key=lambda found: (found.position, found.call.id))
        moved.update({id(place.holder): found.holder for place, found in zip(run, ordered, strict=True)})
    return _with_substitutes(api, body, moved)


def for_matching(path: str, body: Any) -> Any:
    """A request's body as a replay compares it. It is never sent.

    What only identifies a client or a session is left out, and parallel tool results are in one order.
    """
    if not isinstance(body, dict) or (api := api_at(path, body)) is None:
        return body
    return APIS[api].without_client_fields(with_ordered_results(api, body))


def _results(api: Api, body: Json) -> Iterator[_FoundResult]:
    wire = APIS[api]
    if not (holders := wire.edits.results(body) if wire.edits else []):
        return
    remaining, run = iter(holders), 0
    unanswered: list[tuple[int, ToolCall]] = []
    for message in wire.read_conversation(body):
        if message.role != "tool":
            run += 1
            unanswered += reversed(list(enumerate(message.tool_calls)))
            continue
        # Some hosts repeat ids, so a result answers the first unanswered call of the latest turn that has its id.
        matches = (i for i in reversed(range(len(unanswered))) if unanswered[i][1].id == message.tool_call_id)
        index = next(matches, None)
        position, call = (0, ToolCall("", id=message.tool_call_id or "")) if index is None else unanswered.pop(index)
        yield _FoundResult(
            next(remaining), replace(call, result=message.text, is_error=message.is_error), run, position
        )


def _with_substitutes(api: Api, body: Json, substitutes: dict[int, Any]) -> Json:
    """The request with some objects of its history replaced. `substitutes` is keyed by their `id()`."""

    def rebuilt(value: Any, depth: int) -> Any:
        if id(value) in substitutes:
            return substitutes[id(value)]
        if depth and isinstance(value, list):
            return [rebuilt(item, depth - 1) for item in value]
        if depth and isinstance(value, dict):
            return {key: rebuilt(item, depth - 1) for key, item in value.items()}
        return value

    key = APIS[api].history_key
    return {**body, key: rebuilt(body[key], _DEEPEST_RESULT)} if substitutes else dict(body)


def _without_examples(api: Api, history: list[Any], name: str) -> list[Any]:
    """Only whole exchanges go, from a prompt to its reply, so that no call loses its result. The last one stays."""
    wire = APIS[api]
    kept: list[Any] = []
    exchange: list[Any] = []
    said: list[Message] = []
    for item in history:
        messages = [each for each in wire.read_conversation({wire.history_key: [item]}) if each.role != "system"]
        is_prompt = {message.role for message in messages} == {"user"}
        if is_prompt and said and said[-1].role != "tool" and not said[-1].tool_calls:
            shows_tool = said[0].role == "user" and any(call.name == name for m in said for call in m.tool_calls)
            kept += [each for each in exchange if not shows_tool or as_dict(each).get("role") in SYSTEM_ROLES]
            exchange, said = [], []
        exchange.append(item)
        said += messages
    return kept + exchange
