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
    "text-embedding-3-small": ("0.02", "0", "0", "0"),
}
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


@dataclass(frozen=True)
class Failure:
    """An error response, not billed."""

    status: int
    message: str = ""
    type: str = ""
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Drop:
    """The connection closes with no response, not billed."""


def charge(model, reply):
    """A model that is not listed is billed as Haiku."""
    rates = next((rates for name, rates in RATES.items() if model.startswith(name)), RATES["claude-haiku-4-5"])
    counts = (reply.input_tokens, reply.output_tokens, reply.cache_read, reply.cache_write)
    return sum(Decimal(rate) * count for rate, count in zip(rates, counts, strict=True)) / 1_000_000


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
