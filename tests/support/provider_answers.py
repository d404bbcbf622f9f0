"""What the fake provider can be told to answer, what that costs, and what it answers untold."""

import re
import threading
from dataclasses import dataclass, field
from decimal import Decimal

# List prices in dollars per million tokens: input, output, cache read, cache write.
RATES = {
    "claude-haiku-4-5": ("1", "5", "0.10", "1.25"),
    "claude-sonnet-4-5": ("3", "15", "0.30", "3.75"),
    "gpt-4o-mini": ("0.15", "0.60", "0.075", "0.15"),
    "gpt-4.1-mini": ("0.40", "1.60", "0.10", "0.40"),
    "claude-sonnet-4-6": ("3", "15", "0.30", "3.75"),
    "claude-haiku-5-5": ("0.10", "0.50", "0.01", "0.125"),
    "claude-opus-5-5": ("4", "20", "0.20", "5"),
    "claude-fable-5-1": ("10", "50", "0.25", "12.50"),
    "gpt-5-mini": ("0.25", "2", "0.025", "0.25"),
    "gpt-5.4-mini": ("0.75", "4.50", "0.075", "0.75"),
    "gpt-5.6-sol": ("5", "30", "0.50", "6.25"),
    "gemini-2.5-flash": ("0.30", "2.50", "0.03", "0.30"),
    "gemini-3-flash-preview": ("0.50", "3", "0.05", "0.50"),
    "gemini-3.1-flash-lite": ("0.25", "1.50", "0.025", "0.25"),
    "gemini-3.5-flash": ("1.50", "9", "0.15", "1.50"),
    "nova-lite": ("0.06", "0.24", "0.015", "0"),
    "command-a": ("2.50", "10", "2.50", "2.50"),
    "command-r7b": ("0.0375", "0.15", "0.0375", "0.0375"),
    "text-embedding-3-small": ("0.02", "0", "0", "0"),
    "gemini-embedding-001": ("0.15", "0", "0", "0"),
    "gemini-embedding-2": ("0.20", "0", "0", "0"),
    "titan-embed-text-v2": ("0.02", "0", "0", "0"),
    "embed-v4": ("0.12", "0", "0", "0"),
    "voyage-3.5": ("0.06", "0", "0", "0"),
    "rerank-2.5": ("0.05", "0", "0", "0"),
}
COHERE_SEARCH = Decimal("0.002")
GREETING = "Hello! I am well, thank you."
_SUM = re.compile(r"\d+(?:\.\d+)?(?:\s*(?:\*\*|[-+*/])\s*\d+(?:\.\d+)?)+")


@dataclass(frozen=True)
class Reply:
    """A billed answer. On every API, `input_tokens` is the uncached input: the cache counts come on top of it."""

    text: str = ""
    tools: list = field(default_factory=list)
    """Pairs of a name and its arguments: a dict, or raw text that is sent as it is."""
    input_tokens: int = 312
    output_tokens: int = 47
    cache_read: int = 0
    cache_write: int = 0
    stop: str | None = None
    """A stop reason in Anthropic's words, translated for the other APIs; any other word is sent as it is."""
    delay: float = 0
    hold: threading.Event | None = None
    """The answer waits for this; a stream does so after its first chunk of content."""
    cut: bool = False
    """The connection closes in mid-body."""
    thinking: str = ""
    """Reasoning, in each API's own form, signed where the API signs it."""
    thinking_tokens: int = 0
    """The part of `output_tokens` that is reasoning."""
    long_cache_write: int = 0
    """The part of `cache_write` that lasts long: an hour at Anthropic, 12 hours at OpenAI."""
    error: "Failure | None" = None
    """A stream ends with this error, under status 200, after its first content."""

    @property
    def stop_reason(self):
        return self.stop or ("tool_use" if self.tools else "end_turn")


@dataclass(frozen=True)
class Failure:
    """An error response, not billed."""

    status: int
    message: str = ""
    type: str = ""
    headers: dict = field(default_factory=dict)
    retry_delay: float | None = None
    """The seconds that Gemini asks for in the body."""
    body: dict | None = None
    """Sent as it is, in place of the API's usual error body."""


@dataclass(frozen=True)
class Drop:
    """The connection closes with no response, not billed."""


def charge(seen, reply):
    """A model that is not listed is billed as Haiku. Ollama's own API is free."""
    if seen.host == "ollama":
        return Decimal(0)
    if seen.api == "rerank" and seen.host == "cohere":
        return COHERE_SEARCH
    model = seen.base_model
    listed = next((rates for name, rates in RATES.items() if model.startswith(name)), RATES["claude-haiku-4-5"])
    rates = [Decimal(rate) for rate in listed]
    rates.append(rates[0] * Decimal("2.5" if model.startswith("gpt") else "2"))
    short_write = reply.cache_write - reply.long_cache_write
    counts = (reply.input_tokens, reply.output_tokens, reply.cache_read, short_write, reply.long_cache_write)
    dollars = sum(rate * count for rate, count in zip(rates, counts, strict=True)) / 1_000_000
    return dollars * Decimal("1.1") if _is_regional(seen) else dollars


def _is_regional(seen):
    """Both clouds charge a tenth more for a recent model that is not served globally."""
    if seen.host == "bedrock":
        return "claude" in seen.model and "global." not in seen.model
    in_a_region = seen.host == "vertex" and re.search("/locations/(?!global/)", seen.route)
    return bool(in_a_region) and seen.model.startswith(("claude", "gemini-3"))


def assistant(seen):
    """A small assistant by rule: calculates, delegates, searches, reports tool results, or greets."""
    if seen.results:
        return Reply("\n".join(seen.results))
    if "calculator" in seen.tools and (expression := _SUM.search(seen.prompt)):
        return _use(seen, "calculator", expression[0])
    if "research" in seen.tools and "nimbus" in seen.prompt.lower():
        return _use(seen, "research", seen.prompt)
    if "search" in seen.tools:
        return _use(seen, "search", seen.prompt)
    return Reply(GREETING)


def _use(seen, tool, value):
    parameter = next(iter(seen.schemas[tool].get("properties") or ["input"]))
    return Reply(tools=[(tool, {parameter: value})])
