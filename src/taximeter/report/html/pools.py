"""Holds each text, message, attachment and set of traits once, however often it was sent."""

import json
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any

from taximeter.records import Attachment, Call, Message, ToolCall, ToolSpec, json_default
from taximeter.redaction import redact

Packed = dict[str, Any]
Piece = int | tuple[int, int]

_SHOWN_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_encode = json.JSONEncoder(ensure_ascii=False, default=json_default).encode


class Pools:
    """Each method returns an index into its list. Text 0 is the empty text."""

    def __init__(self) -> None:
        self.texts: list[str] = [""]
        self.messages: list[Packed] = []
        self.attachments: list[Packed] = []
        self.traits: list[Packed] = []
        self._texts: dict[str, int] = {"": 0}
        self._messages: dict[Hashable, int] = {}
        self._attachments: dict[Attachment, int] = {}
        self._traits: dict[Hashable, int] = {}
        self._latest_tools: dict[str, tuple[tuple[ToolSpec, ...], int]] = {}

    def text(self, text: str | None) -> int:
        text = text or ""
        if text not in self._texts:
            self._texts[text] = len(self.texts)
            self.texts.append(redact(text))
        return self._texts[text]

    def json(self, value: object) -> int:
        """Kept as text, since JavaScript would round a long number."""
        if value is None or isinstance(value, str):
            return self.text(value)
        try:
            return self.text(_encode(value))
        except (TypeError, ValueError, RecursionError):  # keys that are not text, a cycle, or nesting without end
            return self.text(_spelt_out(value))

    def trait_set(self, **traits: Hashable) -> int:
        """The traits that are texts are pooled in turn."""
        key = tuple(traits.values())
        if key not in self._traits:
            self._traits[key] = len(self.traits)
            pooled = {name: self.text(trait) for name, trait in traits.items() if isinstance(trait, str)}
            self.traits.append(sparse(**traits | pooled))
        return self._traits[key]

    def offered(self, call: Call) -> int:
        """An agent mostly offers the very list that it offered last, which need not be written again."""
        latest = self._latest_tools.get(call.agent)
        if latest is None or latest[0] is not call.offered_tools:
            text = self.json([tool.to_dict() for tool in call.offered_tools] or None)
            latest = self._latest_tools[call.agent] = call.offered_tools, text
        return latest[1]

    def message(self, message: Message) -> int:
        asked = tuple((call.name, _spelt_out(call.arguments)) for call in message.tool_calls)
        key = (message.role, message.text, message.is_error, message.attachments, asked)
        if key not in self._messages:
            self._messages[key] = len(self.messages)
            packed = sparse(
                role=message.role,
                text=self.text(message.text),
                tools=[self.tool_call(call) for call in message.tool_calls],
                failed=message.is_error,
                attachments=[self.attachment(attachment) for attachment in message.attachments],
            )
            self.messages.append(packed)
        return self._messages[key]

    def tool_call(self, call: ToolCall) -> Packed:
        packed = {"name": self.text(call.name), "arguments": self.json(call.arguments)}
        if call.result is not None:
            packed["result"] = self.text(call.result)
        if call.original_result is not None:
            packed["original"] = self.text(call.original_result)
        if call.is_error:
            packed["failed"] = True
        return packed

    def attachment(self, attachment: Attachment) -> int:
        if attachment not in self._attachments:
            self._attachments[attachment] = len(self.attachments)
            self.attachments.append(_pack_attachment(attachment))
        return self._attachments[attachment]


def _spelt_out(value: object) -> str:
    try:
        return repr(value)
    except RecursionError:
        return reprlib.repr(value)


def _pack_attachment(attachment: Attachment) -> Packed:
    """Only content that the page can show is carried."""
    media_type = redact(attachment.media_type)
    if not attachment.inline:
        return sparse(type=media_type, address=redact(attachment.data))
    image = attachment.data if media_type in _SHOWN_IMAGES else ""
    return sparse(type=media_type, bytes=len(attachment.data.rstrip("=")) * 3 // 4, image=image)


def as_edit(earlier: Sequence[int], now: Sequence[int]) -> list[Piece]:
    """`now` as single items and (start, length) stretches of `earlier`, so a resent history takes a few bytes."""
    if len(earlier) > 1 and now[: len(earlier)] == earlier:
        return [(0, len(earlier)), *now[len(earlier) :]]
    first_seen = {item: index for index, item in reversed(list(enumerate(earlier)))}
    pieces: list[Piece] = []
    at = 0
    while at < len(now):
        start, length = first_seen.get(now[at], len(earlier)), 0
        most = min(len(earlier) - start, len(now) - at)
        while length < most and earlier[start + length] == now[at + length]:
            length += 1
        pieces.append((start, length) if length > 1 else now[at])
        at += max(length, 1)
    return pieces


def sparse(**fields: object) -> Packed:
    """Without the fields that are empty, false or zero."""
    return {name: value for name, value in fields.items() if value}
