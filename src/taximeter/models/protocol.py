"""What the agent and the judge ask of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from taximeter.records import Message, ToolSpec
from taximeter.wire.shapes import ParsedResponse


@dataclass(slots=True)
class HistoryEntry:
    """A message in a history, with the provider's own form of it, which must go back unchanged."""

    message: Message
    native: dict[str, Any] | None = None


@dataclass(slots=True, kw_only=True)
class Request:
    system: str = ""
    history: Sequence[HistoryEntry]
    tools: Sequence[ToolSpec] = ()
    max_tokens: int = 4096
    settings: dict[str, Any] = field(default_factory=dict)
    """Further keys for the request body, such as `temperature` or `thinking`."""
    on_text: Callable[[str], None] | None = None
    """Asks for a stream, and gets the reply's text as it arrives."""


class Model(Protocol):
    window: int | None
    """Its context size in tokens, where that is known to be small."""

    def check(self) -> None:
        """Raise UsageError if it cannot be used, as when its key is missing."""

    async def prepare(self) -> None:
        """Do what is slow the first time, such as a download, so that no trial's clock runs meanwhile."""

    async def complete(self, request: Request) -> ParsedResponse: ...
