"""Anthropic Messages, from Anthropic or through Bedrock, Vertex and Foundry."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

from taximeter.records import Message, ToolCall
from taximeter.wire.apis import common
from taximeter.wire.apis.protocol import ConversationEdits, Post, WireApi
from taximeter.wire.content import plain_message, provider_call, read_arguments, read_content, role_of, tool_result
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, field_at, is_count
from taximeter.wire.shapes import Endpoint, ParsedResponse, ResultChange
from taximeter.wire.usage import add_anthropic_usage

_ENDPOINT = Endpoint("messages")
_GROWING_FIELD = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_CLOUD_PATH = re.compile(r":(?:rawPredict|streamRawPredict)$|/model/.+/invoke(?:-with-response-stream)?$")
_PROVIDER_CALLS = ("server_tool_use", "mcp_tool_use")
# Anthropic's own tools that the caller runs.
_CLIENT_TOOL_TYPES = ("custom", "bash_", "text_editor_", "computer_", "memory_")
# Before any output, a refusal in these categories is not billed. A category that is newer than this list is.
_FREE_REFUSALS = (None, "cyber", "cryptanalysis", "general_harms")


def match(post: Post) -> Endpoint | None:
    if post.path.endswith("/messages"):
        is_anthropic = "anthropic-version" in post.headers or (post.to_provider and post.path.endswith("/v1/messages"))
        return _ENDPOINT if is_anthropic or (post.has_messages and post.names_a_model) else None
    on_a_cloud = _CLOUD_PATH.search(post.path) and post.has_messages and "anthropic_version" in post.body
    return _ENDPOINT if on_a_cloud else None


def read_conversation(body: Json) -> list[Message]:
    messages = [plain_message("system", body.get("system"))]
    for message in dicts_in(body.get("messages")):
        role, content = role_of(message), message.get("content")
        if role == "assistant":
            messages.append(_assistant(content))
        elif results := _results_in(message):
            messages += [tool_result(r.get("tool_use_id"), r.get("content"), bool(r.get("is_error"))) for r in results]
            if len(results) < len(message["content"]):
                messages.append(plain_message(role, content))
        else:
            messages.append(plain_message(role, content))
    return messages


def runs_more(body: Json) -> bool:
    types = [as_text(tool.get("type")) or "custom" for tool in common.offered_tools(body)]
    compacts = any("compact" in as_text(e.get("type")) for e in dicts_in(field_at(body, "context_management.edits")))
    runs_models = compacts or any(body.get(key) for key in ("fallbacks", "compaction", "mcp_servers"))
    return runs_models or not all(kind.startswith(_CLIENT_TOOL_TYPES) for kind in types)


def read_body(body: Json) -> ParsedResponse:
    blocks = dicts_in(body.get("content"))
    stop_reason = as_text(body.get("stop_reason")) or None
    parsed = ParsedResponse(
        model=as_text(body.get("model")),
        response_id=as_text(body.get("id")) or None,
        message=_assistant(blocks),
        reasoning="\n\n".join(text for block in blocks if (text := as_text(block.get("thinking")))),
        native={"role": "assistant", "content": [_sendable(block) for block in blocks if not _is_empty_text(block)]},
        stop_reason=stop_reason,
        raw_stop_reason=stop_reason,
        compacted=any(block.get("type") == "compaction" for block in blocks),
        complete=isinstance(body.get("content"), list),
        fault=fault_within(body) if body.get("error") else None,
    )
    _add_provider_calls(parsed, blocks)
    refusals = [block.get("trigger") for block in blocks if block.get("type") == "fallback"]
    refusals += [body.get("stop_details")] if stop_reason == "refusal" else []
    free = [isinstance(refusal, dict) and refusal.get("category") in _FREE_REFUSALS for refusal in refusals]
    add_anthropic_usage(parsed, as_dict(body.get("usage")), free)
    return parsed


class MessagesStream:
    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._usage: Json = {}
        self._has_final_usage = False
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))

    def add(self, event: Json) -> str:
        index = as_count(event.get("index"))
        match event.get("type"):
            case "content_block_delta":
                return self._grow(index, as_dict(event.get("delta")))
            case "content_block_start":
                return self._start(index, as_dict(event.get("content_block")))
            case "content_block_stop" if event.get("incomplete"):
                self._blocks.pop(index, None)
            case "message_start":
                self._body = as_dict(event.get("message"))
                self._usage = as_dict(self._body.get("usage"))
                self._blocks = dict(enumerate(dicts_in(self._body.get("content"))))
            case "message_delta":
                self._body.update(as_dict(event.get("delta")))
                # The counts are totals so far, never increments.
                self._usage.update({k: v for k, v in as_dict(event.get("usage")).items() if v is not None})
                self._has_final_usage |= is_count(field_at(event, "usage.output_tokens"))
            case "message_stop":
                self.ended = True
        return ""

    def parsed(self) -> ParsedResponse:
        content = [self._whole(index) for index in sorted(self._blocks)]
        parsed = read_body({**self._body, "content": content, "usage": self._usage})
        # The count in `message_start` is provisional. A cut stream keeps it, as the lower bound that it is known to be.
        provisional = self.ended and not self._has_final_usage
        return replace(parsed, complete=self.ended, unreported=("output",) if provisional else ())

    def _start(self, index: int, block: Json) -> str:
        self._blocks[index] = block
        self._pieces.pop(index, None)
        if block.get("type") == "fallback" and (model := as_dict(block.get("to")).get("model")):
            self._body["model"] = model
        return as_text(block.get("text")) if block.get("type") == "text" else ""

    def _grow(self, index: int, delta: Json) -> str:
        block = self._blocks.setdefault(index, {"type": "text"})
        kind = as_text(delta.get("type"))
        if name := _GROWING_FIELD.get(kind):
            piece = as_text(delta.get(name))
            self._pieces[index][name].append(piece)
            return piece if name == "text" else ""
        if kind == "citations_delta":
            block["citations"] = [*dicts_in(block.get("citations")), delta.get("citation")]
        elif kind in ("signature_delta", "compaction_delta"):
            block.update({key: value for key, value in delta.items() if key != "type"})
        return ""

    def _whole(self, index: int) -> Json:
        block = dict(self._blocks[index])
        for name, pieces in self._pieces[index].items():
            text = "".join(pieces)
            if name != "partial_json":
                block[name] = as_text(block.get(name)) + text
            elif text:
                block["input"] = read_arguments(text)
        return block


def _assistant(content: Any) -> Message:
    text, attachments = read_content(content, "assistant")
    tool_calls = tuple(
        ToolCall(as_text(block.get("name")), read_arguments(block.get("input")), as_text(block.get("id")))
        for block in dicts_in(content)
        if block.get("type") == "tool_use"
    )
    return Message("assistant", text, tool_calls, attachments=attachments)


def _add_provider_calls(parsed: ParsedResponse, blocks: list[Json]) -> None:
    results = {as_text(block["tool_use_id"]): block for block in blocks if "tool_use_id" in block}
    for block in blocks:
        if block.get("type") in _PROVIDER_CALLS:
            result = results.pop(as_text(block.get("id")), {})
            name, arguments = as_text(block.get("name")), block.get("input")
            call = provider_call(name, arguments, block.get("id"), result.get("content"), failed=_failed(result))
            parsed.provider_tool_calls += (call,)
    # After a pause, a result comes in a later response than its call.
    if any(map(_failed, results.values())):
        parsed.gaps += ("results",)


def _failed(result: Json) -> bool:
    content = as_dict(result.get("content"))
    return bool(result.get("is_error") or content.get("return_code")) or as_text(content.get("type")).endswith("_error")


def _results_in(message: Json) -> list[Json]:
    blocks = [] if message.get("role") == "assistant" else dicts_in(message.get("content"))
    return [block for block in blocks if block.get("type") == "tool_result"]


def _changed_result(block: Json, change: ResultChange) -> Json:
    changed = {**block, "content": common.changed_content(block.get("content"), change)}
    if change.is_error or (block.get("is_error") and not change.append):
        changed["is_error"] = change.is_error
    return changed


def _is_empty_text(block: Json) -> bool:
    """The API sends empty text blocks, and refuses them in a request."""
    return block.get("type") == "text" and not block.get("text")


def _sendable(block: Json) -> Json:
    """The API refuses a call whose input is not an object, which is what a model's malformed JSON leaves."""
    return {**block, "input": {}} if "input" in block and not isinstance(block["input"], dict) else block


API = WireApi(
    name="messages",
    match=match,
    prompt_keys=("system", "messages", "tools"),
    read_conversation=read_conversation,
    read_tools=common.read_tools,
    output_limit_fields=("max_tokens",),
    stored_input_fields=("thread", "container"),
    runs_more=runs_more,
    without_client_fields=common.dropping("metadata"),
    read_body=read_body,
    new_stream=MessagesStream,
    error_body=lambda message: {"type": "error", "error": {"type": "invalid_request_error", "message": message}},
    edits=ConversationEdits(
        without_tool=partial(common.without_tool, any_tool={"type": "auto"}),
        without_system=common.without_system,
        results=lambda body: [block for message in dicts_in(body.get("messages")) for block in _results_in(message)],
        changed_result=_changed_result,
    ),
)
