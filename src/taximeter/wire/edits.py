"""The few changes that are ever made to an exchange. Each returns a new body and leaves the given one as it was."""

import json
import re
from collections.abc import Callable, Collection
from typing import Any

from taximeter.records import Message
from taximeter.wire.content import SYSTEM_ROLES
from taximeter.wire.hosts import address_of
from taximeter.wire.lenient_json import Json, as_dict, dicts_in, parse_body
from taximeter.wire.requests import read_request, tool_name
from taximeter.wire.shapes import Api
from taximeter.wire.sse import EventSplitter, read_event

_REFUSE_STREAM_OPTIONS = ("mistral.ai", "databricks.com", "azuredatabricks.net")
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_RESULT_ITEMS = ("function_call_output", "custom_tool_call_output")
_NEED_TOOLS = ("tools", "functions", "tool_choice", "function_call", "parallel_tool_calls")


def accepts_usage_option(url: str) -> bool:
    """False for the hosts that answer `stream_options` with an error."""
    return not address_of(url).is_under(*_REFUSE_STREAM_OPTIONS)


def ask_for_usage(body: Json) -> Json | None:
    """A Chat request that asks its stream for usage, or None when it is not a stream or asks already."""
    options = as_dict(body.get("stream_options"))
    if body.get("stream") is not True or options.get("include_usage"):
        return None
    return {**body, "stream_options": {**options, "include_usage": True}}


class UsageChunkFilter:
    """Takes the usage-only chunk out of a Chat stream. Every other event passes as soon as its last byte is in."""

    def __init__(self) -> None:
        self._splitter = EventSplitter()
        self._hiding = False

    def feed(self, chunk: bytes) -> bytes:
        return b"".join([piece for piece in self._splitter.feed(chunk) if not self._hides(piece)])

    def finish(self) -> bytes:
        rest = self._splitter.rest()
        return b"" if _is_usage_only(rest) else rest

    def _hides(self, piece: bytes) -> bool:
        if piece != b"\n":  # Alone, it is the end of the previous event's CRLF.
            self._hiding = _is_usage_only(piece)
        return self._hiding


def _is_usage_only(event: bytes) -> bool:
    if not _HAS_USAGE.search(event):
        return False
    chunk = as_dict(parse_body(read_event(event)[1]))
    return bool(chunk.get("usage")) and not chunk.get("choices") and not chunk.get("error")


def error_body(api: Api | None, message: str) -> bytes:
    """An error as that API words one. With no API, both SDKs can read it."""
    error: Json = {"type": "invalid_request_error", "message": message}
    if api != "messages":
        error.update(param=None, code=None)
    return json.dumps({"error": error} if api in ("chat", "responses") else {"type": "error", "error": error}).encode()


def hide_tool(api: Api, body: Json, name: str) -> Json:
    """The request as it would be if the agent did not have that tool, nor any example that uses it."""
    if all(tool.name != name for tool in read_request(api, body).tools):
        return dict(body)
    edited = {key: _without(value, name) if key in ("tools", "functions") else value for key, value in body.items()}
    if isinstance(history := body.get(_history_key(api)), list):
        edited[_history_key(api)] = _without_examples(api, history, name)
    if not (edited.get("tools") or edited.get("functions")):
        return {key: value for key, value in edited.items() if key not in _NEED_TOOLS}
    for key in ("tool_choice", "function_call"):
        if isinstance(body.get(key), dict):
            edited[key] = _choice_without(body[key], name) or ({"type": "auto"} if api == "messages" else "auto")
    return edited


def _without_examples(api: Api, history: list[Any], name: str) -> list[Any]:
    """Only whole exchanges go, from a prompt to its reply, so that no call loses its result. The last one stays."""
    kept: list[Any] = []
    exchange: list[Any] = []
    said: list[Message] = []
    for item in history:
        messages = read_request(api, {_history_key(api): [item]}).messages
        is_prompt = {message.role for message in messages} == {"user"}
        if is_prompt and said and said[-1].role != "tool" and not said[-1].tool_calls:
            shows_tool = said[0].role == "user" and any(call.name == name for m in said for call in m.tool_calls)
            kept += [each for each in exchange if not shows_tool or as_dict(each).get("role") in SYSTEM_ROLES]
            exchange, said = [], []
        exchange.append(item)
        said += messages
    return kept + exchange


def _without(tools: Any, name: str) -> list[Json]:
    kept = []
    for tool in dicts_in(tools):
        if not dicts_in(tool.get("tools")):
            kept += [tool] if tool_name(tool) != name else []
        elif members := [member for member in dicts_in(tool["tools"]) if tool_name(member) != name]:
            kept.append({**tool, "tools": members})
    return kept


def _choice_without(choice: Json, name: str) -> Json | None:
    if allowed := as_dict(choice.get("allowed_tools")):
        return next(({**choice, "allowed_tools": rest} for rest in _without([allowed], name)), None)
    return next(iter(_without([choice], name)), None)


def blank_system(api: Api, body: Json) -> Json:
    """The request with no system prompt, wherever it had one."""
    edited = {key: value for key, value in body.items() if key not in ("system", "instructions")}
    key = _history_key(api)
    if isinstance(body.get(key), list):
        kept = [item for item in body[key] if as_dict(item).get("role") not in SYSTEM_ROLES]
        # An empty conversation would be refused, and the refusal mistaken for a check that noticed.
        edited[key] = kept or [{"role": "user", "content": "."}]
    return edited


def spoil_results(api: Api, body: Json, call_ids: Collection[str], text: str) -> Json:
    """The request with `text` for the result of each of these tool calls."""
    ids = list(call_ids)  # a set would raise on an id that is a list or an object

    def spoil(item: Json) -> Json:
        if item.get("type") == "tool_result" and item.get("tool_use_id") in ids:
            return {**item, "content": text}
        if item.get("type") in _RESULT_ITEMS and item.get("call_id") in ids:
            return {**item, "output": text}
        if item.get("role") in ("tool", "function") and (item.get("tool_call_id") or item.get("name") or "") in ids:
            return {**item, "content": text}
        return item

    if api == "messages":
        return _map_list(body, "messages", lambda message: _map_list(message, "content", spoil))
    return _map_list(body, _history_key(api), spoil)


def _history_key(api: Api) -> str:
    return "input" if api == "responses" else "messages"


def _map_list(parent: Json, key: str, change: Callable[[Json], Json]) -> Json:
    if not isinstance(parent.get(key), list):
        return dict(parent)
    return {**parent, key: [change(item) if isinstance(item, dict) else item for item in parent[key]]}
