"""OpenAI Chat Completions, and the hosts that imitate it. Of several choices, the first is the reply."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from taximeter.records import Message, ToolCall
from taximeter.wire.apis import common
from taximeter.wire.apis.protocol import ConversationEdits, Post, WireApi
from taximeter.wire.content import (
    plain_message,
    provider_call,
    read_arguments,
    read_content,
    reads_as_error,
    role_of,
    tool_result,
)
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, is_count, json_text
from taximeter.wire.shapes import Endpoint, Fault, ParsedResponse
from taximeter.wire.usage import add_openai_usage

_STOP_REASONS = {"length": "max_tokens", "model_length": "max_tokens", "content_filter": "refusal"}
_FINISHED = ("", "stop", "eos", "eos_token", "tool_calls", "function_call")
_GROWING_FIELDS = ("refusal", "reasoning", "reasoning_content")
_SENT_BACK = (*_GROWING_FIELDS, "reasoning_details", "extra_content")
_PROVIDER_TOOL_FIELDS = ("executed_tools", "annotations")
_SEARCH_OPTIONS = ("web_search_options", "search_parameters", "plugins")
CLIENT_FIELDS = ("user", "safety_identifier", "prompt_cache_key", "metadata", "client_metadata", "session_id")


def match(post: Post) -> Endpoint | None:
    is_chat = post.path.endswith("/chat/completions") and (post.to_provider or post.has_messages)
    return Endpoint("chat") if is_chat else None


def runs_more(body: Json) -> bool:
    hosted = any(tool.get("type", "function") not in ("function", "custom") for tool in common.offered_tools(body))
    return hosted or any(body.get(key) is not None for key in _SEARCH_OPTIONS)


def read_conversation(body: Json) -> list[Message]:
    return [_message(message) for message in dicts_in(body.get("messages"))]


def read_body(body: Json) -> ParsedResponse:
    choice = _first_choice(body)
    native = as_dict(choice.get("message"))
    message = _assistant(native)
    raw_stop_reason = choice.get("finish_reason") if isinstance(choice.get("finish_reason"), str) else None
    parsed = ParsedResponse(
        model=as_text(body.get("model")),
        response_id=as_text(body.get("id")) or None,
        message=message,
        provider_tool_calls=_provider_calls(body, native),
        reasoning=_reasoning(native),
        native=_sendable(native),
        stop_reason=_stop_reason(raw_stop_reason or "", native, message) if choice else None,
        raw_stop_reason=raw_stop_reason,
        complete=bool(choice),
        fault=_fault(body, choice),
    )
    add_openai_usage(parsed, _usage_in(body), as_text(body.get("service_tier")), {})
    return parsed


class ChatStream:
    """Its final event, `[DONE]`, is not JSON: the reader of the stream sets `ended`."""

    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._choice: Json = {}
        self._message: Json = {}
        self._pieces: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._usage_is_stale = False
        self._calls: list[tuple[Json, list[str]]] = []
        self._open_calls: dict[int, tuple[Json, list[str]]] = {}

    def add(self, event: Json) -> str:
        for key in ("id", "model", "service_tier", "search_results"):
            if value := event.get(key):
                self._body[key] = value
        choice = _first_choice(event)
        if usage := _usage_in(event):
            self._body["usage"], self._usage_is_stale = usage, False
        elif any(as_dict(choice.get("delta")).get(key) for key in ("content", "tool_calls")):
            self._usage_is_stale = "usage" in self._body
        if not choice:
            return ""
        for key in ("finish_reason", "error"):
            if value := choice.get(key):
                self._choice[key] = value
        return self._grow(as_dict(choice.get("delta")))

    def parsed(self) -> ParsedResponse:
        message: Json = {**self._message, **{name: "".join(pieces) for name, pieces in self._pieces.items()}}
        if thinking := message.pop("thinking", ""):
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            message["content"] = [thought, {"type": "text", "text": message.get("content", "")}]
        message["reasoning_details"] = self._details
        message["tool_calls"] = [_with_arguments(call, "".join(pieces)) for call, pieces in self._calls]
        parsed = read_body({**self._body, "choices": [{**self._choice, "message": message}]})
        finished = bool(self._choice.get("finish_reason"))
        return replace(
            parsed,
            stop_reason=parsed.stop_reason if finished or self.ended else None,
            # Some hosts close the stream with no `[DONE]`.
            complete=self.ended or (finished and parsed.usage is not None),
            unreported=("output",) if self._usage_is_stale else (),
        )

    def _grow(self, delta: Json) -> str:
        content = delta.get("content")
        if text := read_content(content, "assistant")[0]:
            self._pieces["content"].append(text)
        if isinstance(content, list):
            self._pieces["thinking"].append(_thinking(content))
        for name in _GROWING_FIELDS:
            if piece := as_text(delta.get(name)):
                self._pieces[name].append(piece)
        for detail in dicts_in(delta.get("reasoning_details")):
            self._grow_detail(detail)
        for call in dicts_in(delta.get("tool_calls")):
            self._grow_call(call)
        if legacy := _filled(delta.get("function_call")):
            self._grow_call({"id": legacy.get("name"), "function": legacy})
        for name in _PROVIDER_TOOL_FIELDS:
            if name in delta:
                self._message.setdefault(name, []).extend(dicts_in(delta[name]))
        if extra_content := delta.get("extra_content"):
            self._message["extra_content"] = extra_content
        return text or as_text(delta.get("refusal"))

    def _grow_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        name = "summary" if detail.get("type") == "reasoning.summary" else "text"
        if not last or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(detail)
            return
        grown = as_text(last.get(name)) + as_text(detail.get(name))
        last.update({key: value for key, value in detail.items() if value}, **{name: grown})

    def _grow_call(self, delta: Json) -> None:
        kind = "custom" if _filled(delta.get("custom")) else "function"
        function = as_dict(delta.get(kind))
        index = as_count(delta.get("index"))
        entry = self._open_calls.get(index)
        if entry is None or _starts_another(entry[0], delta, function):
            entry = self._open_calls[index] = ({"id": "", "type": kind, "name": ""}, [])
            self._calls.append(entry)
        call, pieces = entry
        call["id"] = call["id"] or as_text(delta.get("id"))
        call["name"] = call["name"] or as_text(function.get("name"))
        if extra_content := delta.get("extra_content"):
            call["extra_content"] = extra_content
        if (piece := function.get("input" if kind == "custom" else "arguments")) is not None:
            pieces.append(piece if isinstance(piece, str) else json_text(piece))


def _starts_another(call: Json, delta: Json, function: Json) -> bool:
    """Some hosts give every call the index 0, or none."""
    if not (function.get("name") and call["name"]):
        return False
    if delta.get("id"):
        return bool(delta["id"] != call["id"])
    return not is_count(delta.get("index")) or function["name"] != call["name"]


def _with_arguments(call: Json, arguments: str) -> Json:
    kind = call["type"]
    function = {"name": call["name"], "input" if kind == "custom" else "arguments": arguments}
    return {**{key: value for key, value in call.items() if key != "name"}, kind: function}


def _filled(value: Any) -> Json:
    """Snowflake sends every optional object, with empty strings in it."""
    return value if isinstance(value, dict) and any(value.values()) else {}


def _first_choice(body: Json) -> Json:
    for choice in dicts_in(body.get("choices")):
        if not choice.get("index"):
            return choice
    return {}


def _usage_in(body: Json) -> Json:
    return as_dict(body.get("usage")) or as_dict(as_dict(body.get("x_groq")).get("usage"))


def _message(message: Json) -> Message:
    role = message.get("role")
    if role == "assistant":
        return _assistant(message)
    if role in ("tool", "function"):
        flagged = message.get("is_error") is True or message.get("status") == "error"
        return tool_result(message.get("tool_call_id") or message.get("name"), message.get("content"), flagged or None)
    return plain_message(role_of(message), message.get("content"))


def _assistant(message: Json) -> Message:
    text, attachments = read_content(message.get("content"), "assistant")
    tool_calls = [read_tool_call(call) for call in dicts_in(message.get("tool_calls"))]
    if not tool_calls and (legacy := _filled(message.get("function_call"))):
        # These calls have no id: their results carry the function's name.
        tool_calls.append(read_tool_call({"id": legacy.get("name"), "function": legacy}))
    return Message("assistant", text or as_text(message.get("refusal")), tuple(tool_calls), attachments=attachments)


def read_tool_call(call: Json) -> ToolCall:
    if custom := _filled(call.get("custom")):
        return ToolCall(as_text(custom.get("name")), as_text(custom.get("input")), as_text(call.get("id")))
    function = as_dict(call.get("function"))
    return ToolCall(as_text(function.get("name")), read_arguments(function.get("arguments")), as_text(call.get("id")))


def _provider_calls(body: Json, message: Json) -> tuple[ToolCall, ...]:
    """Groq lists the tools that it ran. Search models and Perplexity show a search only by its sources."""
    # A stream sends each of Groq's tools twice: as it starts, and again with its output.
    executed = {as_count(tool.get("index", n)): tool for n, tool in enumerate(dicts_in(message.get("executed_tools")))}
    if executed:
        return tuple(_executed_call(index, tool) for index, tool in executed.items())
    cited = [as_dict(note.get("url_citation")) for note in dicts_in(message.get("annotations"))]
    urls = [url for source in cited + dicts_in(body.get("search_results")) if (url := as_text(source.get("url")))]
    return (provider_call("web_search", {}, "", "\n".join(dict.fromkeys(urls))),) if urls else ()


def _executed_call(index: int, tool: Json) -> ToolCall:
    name, output = as_text(tool.get("name")) or as_text(tool.get("type")), tool.get("output")
    return provider_call(name, tool.get("arguments"), str(index), output, failed=reads_as_error(as_text(output)))


def _thinking(content: Any) -> str:
    return "".join(read_content(part.get("thinking"), "assistant")[0] for part in dicts_in(content))


def _reasoning(message: Json) -> str:
    details = dicts_in(message.get("reasoning_details"))
    return (
        as_text(message.get("reasoning_content"))
        or as_text(message.get("reasoning"))
        or _thinking(message.get("content"))
        or "\n\n".join(text for detail in details if (text := as_text(detail.get("text") or detail.get("summary"))))
    )


def _sendable(message: Json) -> Json:
    """Only the keys that a request may carry; content may be null only beside tool calls."""
    calls = [_sendable_call(call) for call in dicts_in(message.get("tool_calls"))]
    native: Json = {"role": "assistant", "content": message.get("content") or (None if calls else "")}
    native.update({key: message[key] for key in _SENT_BACK if message.get(key)})
    if calls:
        native["tool_calls"] = calls
    elif legacy := _filled(message.get("function_call")):
        native["function_call"] = legacy
    return native


def _sendable_call(call: Json) -> Json:
    unused = "function" if _filled(call.get("custom")) else "custom"
    return {key: value for key, value in call.items() if key not in ("index", unused)}


def _stop_reason(finish_reason: str, native: Json, message: Message) -> str:
    if native.get("refusal"):
        return "refusal"
    if finish_reason in _FINISHED:
        return "tool_use" if message.tool_calls else "end_turn"
    return _STOP_REASONS.get(finish_reason, finish_reason)


def _fault(body: Json, choice: Json) -> Fault | None:
    if body.get("error") or choice.get("error"):
        return fault_within(body if body.get("error") else choice)
    if choice.get("finish_reason") == "error":
        return Fault("transient", "the provider stopped the reply with an error")
    return None


EDITS = ConversationEdits(
    without_tool=common.without_tool,
    without_system=common.without_system,
    results=common.tool_messages,
    changed_result=common.changed_tool_message,
)
API = WireApi(
    name="chat",
    match=match,
    prompt_keys=("messages", "tools", "functions"),
    read_conversation=read_conversation,
    read_tools=common.read_tools,
    output_limit_fields=("max_completion_tokens", "max_tokens"),
    choices_fields=("n",),
    runs_more=runs_more,
    without_client_fields=common.dropping(*CLIENT_FIELDS),
    read_body=read_body,
    new_stream=ChatStream,
    error_body=common.openai_error,
    edits=EDITS,
)
