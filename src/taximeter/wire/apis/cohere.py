"""Cohere's `/v2/chat`. Its requests are nearly OpenAI's Chat, and only they name the model."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from taximeter.records import Message
from taximeter.wire.apis import chat, common
from taximeter.wire.apis.protocol import Post, WireApi
from taximeter.wire.content import plain_message
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, field_at, is_count, json_text
from taximeter.wire.shapes import Endpoint, Fault, ParsedResponse, Usage
from taximeter.wire.usage import add_usage

_STOP_REASONS = {"COMPLETE": "end_turn", "TOOL_CALL": "tool_use"}
_FAILURES = ("ERROR", "TIMEOUT")


def match(post: Post) -> Endpoint | None:
    is_cohere = post.path.endswith("/v2/chat") and (post.to_provider or (post.names_a_model and post.has_messages))
    return Endpoint("cohere") if is_cohere else None


def read_conversation(body: Json) -> list[Message]:
    messages = [{**each, "content": _as_parts(each.get("content"))} for each in dicts_in(body.get("messages"))]
    return chat.read_conversation({"messages": messages})


def read_body(body: Json) -> ParsedResponse:
    native, reason = as_dict(body.get("message")), as_text(body.get("finish_reason"))
    calls = tuple(chat.read_tool_call(call) for call in dicts_in(native.get("tool_calls")))
    thoughts = [*(part.get("thinking") for part in dicts_in(native.get("content"))), native.get("tool_plan")]
    stop_reason = _STOP_REASONS.get(reason, reason.lower()) or None
    parsed = ParsedResponse(
        response_id=as_text(body.get("id")) or None,
        message=replace(plain_message("assistant", native.get("content")), tool_calls=calls),
        reasoning="\n\n".join(filter(None, map(as_text, thoughts))),
        native={"role": "assistant", **{key: value for key, value in native.items() if value}},
        stop_reason="tool_use" if stop_reason == "end_turn" and calls else stop_reason,
        raw_stop_reason=reason or None,
        complete=isinstance(body.get("message"), dict),
    )
    if reason in _FAILURES:
        parsed.fault = Fault("transient", as_text(body.get("error")) or f"the provider stopped the reply: {reason}")
    _add_usage(parsed, as_dict(body.get("usage")))
    return parsed


class CohereStream:
    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._plan: list[str] = []
        self._content: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._calls: dict[int, Json] = {}
        self._arguments: dict[int, list[str]] = defaultdict(list)

    def add(self, event: Json) -> str:
        index, piece = as_count(event.get("index")), as_dict(field_at(event, "delta.message"))
        match event.get("type"):
            case "message-start":
                self._body["id"] = event.get("id")
            case "content-start" | "content-delta":
                for kind in ("thinking", "text"):
                    if text := as_text(field_at(piece, f"content.{kind}")):
                        self._content[index, kind].append(text)
                return as_text(field_at(piece, "content.text"))
            case "tool-plan-delta":
                self._plan.append(as_text(piece.get("tool_plan")))
            case "tool-call-start" | "tool-call-delta":
                self._calls.setdefault(index, as_dict(piece.get("tool_calls")))
                self._arguments[index].append(as_text(field_at(piece, "tool_calls.function.arguments")))
            case "message-end":
                self._body.update(as_dict(event.get("delta")))
                self.ended = True
        return ""

    def parsed(self) -> ParsedResponse:
        calls = [
            {**call, "function": {**as_dict(call.get("function")), "arguments": "".join(self._arguments[index])}}
            for index, call in self._calls.items()
        ]
        content = [{"type": kind, kind: "".join(pieces)} for (_, kind), pieces in self._content.items()]
        message = {"content": content, "tool_plan": "".join(self._plan), "tool_calls": calls}
        return replace(read_body({**self._body, "message": message}), complete=self.ended)


def _add_usage(parsed: ParsedResponse, raw: Json) -> None:
    """`tokens` and `cached_tokens` include a preamble that is not billed."""
    billed, seen = as_dict(raw.get("billed_units")), as_dict(raw.get("tokens"))
    if not is_count(billed.get("input_tokens")):
        return
    sent, made = as_count(billed["input_tokens"]), as_count(billed.get("output_tokens"))
    reasoning = min(as_count(seen.get("reasoning_tokens")), made)
    add_usage(parsed, raw, Usage(input_tokens=sent, output_tokens=made, reasoning_tokens=reasoning))
    parsed.context_tokens = as_count(seen.get("input_tokens")) or sent


def _as_parts(content: Any) -> Any:
    """A `document` here is a tool's data, and not a file."""
    if not isinstance(content, list):
        return content
    documents = (field_at(part, "document.data") for part in content)
    return [
        part if data is None else {"type": "text", "text": as_text(data) or json_text(data)}
        for part, data in zip(content, documents, strict=True)
    ]


API = WireApi(
    name="cohere",
    match=match,
    prompt_keys=("messages", "tools"),
    read_conversation=read_conversation,
    read_tools=common.read_tools,
    output_limit_fields=("max_tokens",),
    read_body=read_body,
    new_stream=CohereStream,
    error_body=lambda message: {"message": message},
    edits=chat.EDITS,
)
