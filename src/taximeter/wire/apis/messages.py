"""Anthropic Messages."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from taximeter.records import Message, ToolCall
from taximeter.wire.content import plain_message, read_arguments, read_content, role_of, tool_result
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in
from taximeter.wire.shapes import ParsedResponse
from taximeter.wire.usage import add_anthropic_usage

_GROWING_FIELD = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def read_conversation(body: Json) -> list[Message]:
    messages = [plain_message("system", body.get("system"))]
    for message in dicts_in(body.get("messages")):
        role, content = role_of(message), message.get("content")
        if role == "assistant":
            messages.append(_assistant(content))
        elif results := [block for block in dicts_in(content) if block.get("type") == "tool_result"]:
            messages += [tool_result(r.get("tool_use_id"), r.get("content"), bool(r.get("is_error"))) for r in results]
            if len(results) < len(message["content"]):
                messages.append(plain_message(role, content))
        else:
            messages.append(plain_message(role, content))
    return messages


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
    add_anthropic_usage(parsed, as_dict(body.get("usage")))
    return parsed


class MessagesStream:
    def __init__(self) -> None:
        self.ended = False
        self._body: Json = {}
        self._usage: Json = {}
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
            case "message_stop":
                self.ended = True
        return ""

    def parsed(self) -> ParsedResponse:
        content = [self._whole(index) for index in sorted(self._blocks)]
        return replace(read_body({**self._body, "content": content, "usage": self._usage}), complete=self.ended)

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


def _is_empty_text(block: Json) -> bool:
    """The API sends empty text blocks, and refuses them in a request."""
    return block.get("type") == "text" and not block.get("text")


def _sendable(block: Json) -> Json:
    """The API refuses a call whose input is not an object, which is what a model's malformed JSON leaves."""
    return {**block, "input": {}} if "input" in block and not isinstance(block["input"], dict) else block
