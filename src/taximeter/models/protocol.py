"""What the agent and the judge ask of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from taximeter.records import Message, ToolSpec
from taximeter.wire.shapes import ParsedResponse

Fix = Literal[
    "responses",
    "max_completion_tokens",
    "reasoning_content",
    "array_items",
    "object_properties",
    "tool_names",
    "no_thinking",
    "no_blank_text",
]
"""A change to the usual form of a request, which some hosts insist on."""


@dataclass(slots=True)
class HistoryEntry:
    """A message in a history, with the provider's own form of it, which must go back unchanged."""

    message: Message
    native: dict[str, Any] | None = None
    # Left out of the repr, which is part of the fingerprint that `--resume` compares.
    prefix_changed: bool = field(default=False, repr=False)
    """What came before it has since been folded into a summary."""


@dataclass(slots=True, kw_only=True)
class Request:
    system: str = ""
    history: Sequence[HistoryEntry]
    tools: Sequence[ToolSpec] = ()
    max_tokens: int = 4096
    settings: dict[str, Any] = field(default_factory=dict)
    """Further keys for the request body, such as `thinking`."""
    on_text: Callable[[str], None] | None = None
    """Asks for a stream, and gets the reply's text as it arrives."""
    must_finish: bool = False
    """An answer that is cut off at `max_tokens` is of no use, so it is asked for again with a larger limit."""
    fixes: set[Fix] = field(default_factory=set)
    """What the host has insisted on so far. The model adds to it, so a conversation passes the same set each time."""


class Model(Protocol):
    window: int | None
    """Its context size in tokens, where that is known to be small."""

    def check(self) -> None:
        """Raise UsageError if it cannot be used, as when its key is missing."""

    async def prepare(self) -> None:
        """Do what is slow the first time, such as a download, so that no trial's clock runs meanwhile."""

    async def complete(self, request: Request) -> ParsedResponse: ...
