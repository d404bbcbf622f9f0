"""What the readers make of a request and a response, whichever API carried them.

Those that are made for every call are not frozen, which would make them several times slower to build.
"""

from dataclasses import dataclass, field
from decimal import Decimal
from operator import attrgetter
from typing import Any, Literal

from taximeter.records import CacheBreakpoint, Message, ToolCall, ToolSpec
from taximeter.records.call import Gap

Api = Literal["messages", "chat", "responses", "gemini", "converse", "ollama", "cohere", "embeddings", "rerank"]

FaultKind = Literal["transient", "credentials", "quota", "unknown_model", "request"]

_TOKEN_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_counts = attrgetter(*_TOKEN_COUNTS)


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A provider's endpoint. One with no `api` is not read: it is either free or shown as an unpriced call."""

    api: Api | None
    billable: bool = True
    compacts: bool = False
    """The Responses compaction endpoint."""


@dataclass(slots=True)
class Prompt:
    """What a request says to the model, in one form for every API."""

    model: str = ""
    system: str = ""
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSpec, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    """Every other key of the body, `model` included."""
    cache_breakpoints: tuple[CacheBreakpoint, ...] = ()


@dataclass(slots=True, kw_only=True)
class Usage:
    """A whole call's tokens. The cache counts are part of the input, and reasoning is part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(slots=True)
class Part:
    """One run of a model that is billed. A call has several when the server compacts, consults or falls back."""

    usage: Usage
    model: str = ""
    """Empty for the model that answered the call."""
    extras: dict[str, int] = field(default_factory=dict)
    """Other non-zero counts, under the names genai-prices gives them: `cache_write_1h_tokens`, `web_searches`..."""
    billed: bool = True
    """False for a refusal whose tokens the provider reports and does not charge for."""


@dataclass(frozen=True, slots=True)
class Fault:
    """An error from the provider, under an error status or inside a 200.

    `transient` is worth trying again (rate limit, overload, 5xx); `request` is the caller's own mistake.
    """

    kind: FaultKind
    message: str
    retry_after: float | None = None
    """The seconds to wait, when the body of the error says so."""


@dataclass(slots=True, kw_only=True)
class ParsedResponse:
    """What was read from a response, in one form for every API."""

    model: str = ""
    response_id: str | None = None
    message: Message = field(default_factory=lambda: Message("assistant"))
    provider_tool_calls: tuple[ToolCall, ...] = ()
    """The tools that the provider ran itself, with their results."""
    gaps: tuple[Gap, ...] = ()
    reasoning: str = ""
    native: dict[str, Any] | None = None
    """The turn as this API wants it sent back, thinking and all. For Responses it is `{"output": items}`."""
    stop_reason: str | None = None
    """In Anthropic's words: `end_turn`, `tool_use`, `max_tokens`, `refusal` and so on."""
    raw_stop_reason: str | None = None
    usage: Usage | None = None
    unreported: tuple[Literal["input", "output"], ...] = ()
    """The counts in `usage` that are missing, provisional or impossible. The cost is then unknown."""
    raw_usage: dict[str, Any] | None = None
    parts: tuple[Part, ...] = ()
    """What `usage` is made of. When empty, `usage` is priced as one part."""
    tier: tuple[str, str] | None = None
    """What selects other rates than the standard ones, such as `("service_tier", "flex")` or `("speed", "fast")`."""
    regional: bool = False
    """The response says that the model was kept to one region, which costs more."""
    charge: Decimal | None = None
    """The dollars that the provider says it charged."""
    context_tokens: int | None = None
    """The size of the last prompt that the model saw, which is less than the input when there were several."""
    compacted: bool = False
    complete: bool = True
    fault: Fault | None = None

    def token_counts(self) -> dict[str, int | None]:
        """The counts under the names that a `Call` has for them, with None for those that are not known."""
        if self.usage is None:
            return dict.fromkeys(_TOKEN_COUNTS)
        counts = dict(zip(_TOKEN_COUNTS, _counts(self.usage), strict=True))
        for side in self.unreported:
            counts[f"{side}_tokens"] = None
        return counts


@dataclass(frozen=True, slots=True)
class ResultChange:
    """What a model is told in place of a tool's result, or after it."""

    text: str
    is_error: bool = False
    """Sets the API's error flag, where it has one. Appended text leaves a flag that was already set."""
    append: bool = False


@dataclass(slots=True, kw_only=True)
class Price:
    cost: Decimal | None = None
    provider: str | None = None
    rates: dict[str, Decimal] = field(default_factory=dict)
    priced_as: str | None = None
