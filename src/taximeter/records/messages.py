"""A conversation in one form, whichever API carried it."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["user", "assistant", "tool", "system"]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as it was offered to the model."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One use of a tool by a model."""

    name: str
    arguments: Any = field(default_factory=dict)
    """Parsed JSON, or the text as the model wrote it when that is not JSON."""
    id: str = ""
    result: str | None = None
    """What the model was later told; None if no result was ever sent."""
    is_error: bool = False
    by_provider: bool = False
    """The provider ran it, and not the agent."""
    original_result: str | None = None
    """What the tool really returned, when a `tool_results` rule changed what the model was told."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "arguments": self.arguments,
            "result": self.result,
            "is_error": self.is_error,
            "by_provider": self.by_provider,
            "original_result": self.original_result,
        }


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image, sound or document in a message."""

    media_type: str
    data: str
    """Base64 content, or a URL or file id when `inline` is false."""
    inline: bool = True

    def to_dict(self) -> dict[str, Any]:
        return {"media_type": self.media_type, "data": self.data, "inline": self.inline}


@dataclass(frozen=True, slots=True)
class CacheBreakpoint:
    """A place up to which a request asked the provider to cache its prompt."""

    section: Literal["tools", "system", "messages"]
    index: int = 0
    """Which of the call's offered tools or messages it is in. It is 0 for the system prompt."""
    chars: int | None = None
    """How many characters of that system prompt or message come before it, or None when it is at the end."""
    ttl: str | None = None
    """The lifetime as the request wrote it, such as `1h`, or None for the default."""

    def to_dict(self) -> dict[str, Any]:
        return {"section": self.section, "index": self.index, "chars": self.chars, "ttl": self.ttl}


@dataclass(frozen=True, slots=True)
class Message:
    """One message. Each tool result is a message of its own, with the role `tool`."""

    role: Role
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    attachments: tuple[Attachment, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Keys that do not apply to this message are left out."""
        data: dict[str, Any] = {"role": self.role, "text": self.text}
        if self.tool_calls:
            data["tool_calls"] = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in self.tool_calls]
        if self.role == "tool":
            data.update(tool_call_id=self.tool_call_id, is_error=self.is_error)
        if self.attachments:
            data["attachments"] = [attachment.to_dict() for attachment in self.attachments]
        return data
