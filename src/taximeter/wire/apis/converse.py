"""Bedrock's Converse. The model is named only in the URL, and each block is an object with one key: its kind."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from taximeter.records import Attachment, Message, ToolCall, ToolSpec
from taximeter.records.messages import Role
from taximeter.wire.apis import common
from taximeter.wire.apis.protocol import ConversationEdits, Post, WireApi
from taximeter.wire.content import provider_call, read_arguments, reads_as_error, role_of
from taximeter.wire.lenient_json import (
    Json,
    as_count,
    as_dict,
    as_text,
    dicts_in,
    field_at,
    is_count,
    json_text,
    without_fields,
)
from taximeter.wire.shapes import Endpoint, ParsedResponse, ResultChange, Usage
from taximeter.wire.usage import add_usage

_STOP_REASONS = {"guardrail_intervened": "refusal", "content_filtered": "refusal"}
_DOCUMENT_TYPES = {"pdf": "application/pdf", "txt": "text/plain", "md": "text/markdown", "csv": "text/csv"}
_UNUSED_TOOL = {"name": "unused", "description": "Never call this.", "inputSchema": {"json": {"type": "object"}}}


def match(post: Post) -> Endpoint | None:
    is_converse = post.path.endswith(("/converse", "/converse-stream")) and post.address.platform() == "bedrock"
    return Endpoint("converse") if is_converse else None


def read_conversation(body: Json) -> list[Message]:
    messages = [_said("system", body.get("system"))]
    for message in dicts_in(body.get("messages")):
        role, blocks, results = role_of(message), dicts_in(message.get("content")), _results_in(message)
        if role == "assistant":
            messages.append(_assistant(blocks))
            continue
        messages += [_result(block["toolResult"]) for block in results]
        if not results or len(results) < sum("cachePoint" not in block for block in blocks):
            messages.append(_said(role, blocks))
    return messages


def read_tools(body: Json) -> list[ToolSpec]:
    return [
        ToolSpec(
            as_text(spec.get("name")), as_text(spec.get("description")), as_dict(field_at(spec, "inputSchema.json"))
        )
        for tool in _tools(body)
        if (spec := _definition(tool))
    ]


def read_body(body: Json) -> ParsedResponse:
    blocks = dicts_in(field_at(body, "output.message.content"))
    stop_reason = as_text(body.get("stopReason"))
    thoughts = (as_text(field_at(block, "reasoningContent.reasoningText.text")) for block in blocks)
    parsed = ParsedResponse(
        # A prompt router says which model it chose.
        model=as_text(field_at(body, "trace.promptRouter.invokedModelId")),
        message=_assistant(blocks),
        provider_tool_calls=_provider_calls(blocks),
        reasoning="\n\n".join(filter(None, thoughts)),
        # The API sends blank text, and refuses it in a request.
        native={"role": "assistant", "content": [_sendable(block) for block in blocks if block.get("text") != ""]},
        stop_reason=_STOP_REASONS.get(stop_reason, stop_reason) or None,
        raw_stop_reason=stop_reason or None,
        complete=isinstance(body.get("output"), dict),
    )
    _add_usage(parsed, as_dict(body.get("usage")))
    if (tier := as_text(field_at(body, "serviceTier.type"))) not in ("", "default"):
        parsed.tier = ("service_tier", tier)
    return parsed


class ConverseStream:
    """Each event is under its name. Usage comes last, in `metadata`."""

    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._starts: dict[int, Json] = {}
        self._deltas: dict[int, list[Json]] = defaultdict(list)

    def add(self, event: Json) -> str:
        if start := as_dict(event.get("contentBlockStart")):
            self._starts[as_count(start.get("contentBlockIndex"))] = as_dict(start.get("start"))
        elif growth := as_dict(event.get("contentBlockDelta")):
            delta = as_dict(growth.get("delta"))
            self._deltas[as_count(growth.get("contentBlockIndex"))].append(delta)
            return as_text(delta.get("text"))
        self._body.update(as_dict(event.get("messageStop") or event.get("metadata")))
        self.ended = "stopReason" in self._body and "usage" in self._body
        return ""

    def parsed(self) -> ParsedResponse:
        indexes = sorted({*self._starts, *self._deltas})
        content = [block for i in indexes for block in _whole(self._starts.get(i, {}), self._deltas.get(i, []))]
        parsed = read_body({**self._body, "output": {"message": {"content": content}}})
        return replace(parsed, complete="stopReason" in self._body)


def _whole(start: Json, deltas: list[Json]) -> list[Json]:
    """The blocks at one index. Some models put their reasoning and their text at the same one."""

    def joined(path: str) -> str:
        return "".join(as_text(field_at(delta, path)) for delta in deltas)

    blocks: list[Json] = []
    if redacted := joined("reasoningContent.redactedContent"):
        blocks.append({"reasoningContent": {"redactedContent": redacted}})
    thought, signature = joined("reasoningContent.text"), joined("reasoningContent.signature")
    if thought or signature:
        signed = {"signature": signature} if signature else {}
        blocks.append({"reasoningContent": {"reasoningText": {"text": thought, **signed}}})
    if text := joined("text"):
        blocks.append({"text": text})
    if call := as_dict(start.get("toolUse")):
        blocks.append({"toolUse": {**call, "input": read_arguments(joined("toolUse.input"))}})
    if result := as_dict(start.get("toolResult")):
        content = [block for delta in deltas for block in dicts_in(delta.get("toolResult"))]
        blocks.append({"toolResult": {**result, "content": content}})
    return blocks


def _add_usage(parsed: ParsedResponse, raw: Json) -> None:
    if not is_count(raw.get("inputTokens")):
        return
    read, written = as_count(raw.get("cacheReadInputTokens")), as_count(raw.get("cacheWriteInputTokens"))
    usage = Usage(
        input_tokens=as_count(raw["inputTokens"]) + read + written,
        output_tokens=as_count(raw.get("outputTokens")),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    for_an_hour = sum(as_count(d.get("inputTokens")) for d in dicts_in(raw.get("cacheDetails")) if d.get("ttl") == "1h")
    add_usage(parsed, raw, usage, cache_write_1h_tokens=min(for_an_hour, written))


def _said(role: Role, content: Any) -> Message:
    blocks = dicts_in(content)
    text = ("" if role == "assistant" else "\n\n").join(filter(None, map(_text, blocks)))
    return Message(role, text, attachments=tuple(filter(None, map(_attachment, blocks))))


def _text(block: Json) -> str:
    if "json" in block or "searchResult" in block:
        return json_text(block.get("json", block.get("searchResult")))
    cited = dicts_in(field_at(block, "citationsContent.content") or field_at(block, "document.source.content"))
    text = block.get("text") or field_at(block, "guardContent.text.text") or field_at(block, "document.source.text")
    return as_text(text) or "".join(as_text(each.get("text")) for each in cited)


def _attachment(block: Json) -> Attachment | None:
    kind = next((kind for kind in ("image", "video", "audio", "document") if kind in block), None)
    if kind is None:
        return None
    media = as_dict(block[kind])
    inline, uri = as_text(field_at(media, "source.bytes")), as_text(field_at(media, "source.s3Location.uri"))
    form = as_text(media.get("format"))
    media_type = (
        _DOCUMENT_TYPES.get(form, "application/octet-stream") if kind == "document" else f"{kind}/{form or '*'}"
    )
    return Attachment(media_type, inline or uri, inline=bool(inline)) if inline or uri else None


def _uses(blocks: list[Json], *, by_provider: bool) -> list[Json]:
    """A call that is answered within the model's own turn was the provider's, whether or not it is marked."""
    answered = [field_at(block, "toolResult.toolUseId") for block in blocks if "toolResult" in block]
    return [
        use
        for block in blocks
        if (use := as_dict(block.get("toolUse")))
        and by_provider == (use.get("type") == "server_tool_use" or use.get("toolUseId") in answered)
    ]


def _assistant(blocks: list[Json]) -> Message:
    calls = tuple(
        ToolCall(as_text(use.get("name")), read_arguments(use.get("input")), as_text(use.get("toolUseId")))
        for use in _uses(blocks, by_provider=False)
    )
    return replace(_said("assistant", blocks), tool_calls=calls)


def _provider_calls(blocks: list[Json]) -> tuple[ToolCall, ...]:
    results = [_result(as_dict(block["toolResult"])) for block in blocks if "toolResult" in block]
    calls = []
    for use in _uses(blocks, by_provider=True):
        result = next((each for each in results if each.tool_call_id == use.get("toolUseId")), None)
        text, failed = (result.text, result.is_error or reads_as_error(result.text)) if result else (None, False)
        calls.append(
            provider_call(as_text(use.get("name")), use.get("input"), use.get("toolUseId"), text, failed=failed)
        )
    return tuple(calls)


def _sendable(block: Json) -> Json:
    """The API refuses a call whose input is not an object, which is what a model's malformed JSON leaves."""
    use = as_dict(block.get("toolUse"))
    return {"toolUse": {**use, "input": {}}} if use and not isinstance(use.get("input"), dict) else block


def _results_in(message: Json) -> list[Json]:
    blocks = [] if message.get("role") == "assistant" else dicts_in(message.get("content"))
    return [block for block in blocks if isinstance(block.get("toolResult"), dict)]


def _result(result: Json) -> Message:
    message, status = _said("tool", result.get("content")), result.get("status")
    failed = status == "error" if status else reads_as_error(message.text)
    return replace(message, tool_call_id=as_text(result.get("toolUseId")), is_error=failed)


def _changed_result(block: Json, change: ResultChange) -> Json:
    result = block["toolResult"]
    kept = dicts_in(result.get("content")) if change.append else []
    changed = {**result, "content": [*kept, {"text": change.text}]}
    if change.is_error or ("status" in result and not change.append):
        changed["status"] = "error" if change.is_error else "success"
    return {**block, "toolResult": changed}


def _tools(body: Json) -> list[Json]:
    return dicts_in(field_at(body, "toolConfig.tools"))


def _definition(tool: Json) -> Json:
    return as_dict(tool.get("toolSpec") or tool.get("systemTool"))


def _without_tool(body: Json, name: str) -> Json:
    tools = [tool for tool in _tools(body) if _definition(tool).get("name") != name]
    if any(map(_definition, tools)):
        config = {**body["toolConfig"], "tools": tools}
        is_forced = field_at(config, "toolChoice.tool.name") == name
        return {**body, "toolConfig": without_fields(config, "toolChoice") if is_forced else config}
    # The API refuses a history with tool calls unless some tool is offered.
    if any(map(_results_in, dicts_in(body.get("messages")))):
        return {**body, "toolConfig": {"tools": [{"toolSpec": _UNUSED_TOOL}]}}
    return without_fields(body, "toolConfig")


API = WireApi(
    name="converse",
    match=match,
    prompt_keys=("system", "messages", "toolConfig.tools"),
    read_conversation=read_conversation,
    read_tools=read_tools,
    output_limit_fields=("inferenceConfig.maxTokens", "additionalModelRequestFields.max_tokens"),
    stored_input_fields=("promptVariables",),
    runs_more=lambda body: any("systemTool" in tool for tool in _tools(body)),
    without_client_fields=common.dropping("requestMetadata"),
    read_body=read_body,
    new_stream=ConverseStream,
    # AWS's clients take the type from `__type` when no header gives it.
    error_body=lambda message: {"__type": "ValidationException", "message": message},
    edits=ConversationEdits(
        without_tool=_without_tool,
        without_system=common.dropping("system"),
        results=lambda body: [block for message in dicts_in(body.get("messages")) for block in _results_in(message)],
        changed_result=_changed_result,
    ),
)
