"""A span's token counts, with the cache inside the input and reasoning inside the output."""

from dataclasses import dataclass, replace
from typing import Any

from taximeter.importers.messages import decoded
from taximeter.importers.spans import ExportedSpan
from taximeter.wire.lenient_json import Json, as_dict, field_at, is_count


def _names(*endings: str) -> tuple[str, ...]:
    return tuple(f"{prefix}.{end}" for end in endings for prefix in ("gen_ai.usage", "llm.usage", "taximeter.replayed"))


_INPUT = (*_names("input_tokens", "prompt_tokens"), "llm.token_count.prompt")
_INPUT += ("ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens")
_OUTPUT = (*_names("output_tokens", "completion_tokens"), "llm.token_count.completion")
_OUTPUT += ("ai.usage.outputTokens", "ai.usage.completionTokens")
_TOTAL = (*_names("total_tokens"), "llm.token_count.total", "ai.usage.totalTokens")
_READ = (
    *_names("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "input_tokens.cached"),
    *_names("cached_tokens", "details.cache_read_tokens", "details.cache_read_input_tokens", "details.cached_tokens"),
    *("llm.token_count.prompt_details.cache_read", "gen_ai.usage.details.cached_content_tokens"),
    *("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
)
_WRITE = (
    *_names("cache_creation.input_tokens", "cache_write.input_tokens", "cache_creation_input_tokens"),
    *_names("cache_write_input_tokens", "input_tokens.cache_write", "details.cache_write_tokens"),
    *("gen_ai.usage.details.cache_creation_input_tokens", "llm.token_count.prompt_details.cache_write"),
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_REASONING = (
    *_names("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning", "details.reasoning_tokens"),
    *("gen_ai.usage.details.thoughts_tokens", "llm.token_count.completion_details.reasoning"),
    *("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
)


@dataclass(frozen=True, slots=True)
class TokenCounts:
    """Named as a `Call` names them. None is a count that was not exported."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def __bool__(self) -> bool:
        return bool(self.input_tokens or self.output_tokens)


def token_counts(span: ExportedSpan) -> TokenCounts:
    """The zeros that exporters write when they have no usage read as unknown."""
    counts = TokenCounts(*(_count(span.first(*names)) for names in (_INPUT, _OUTPUT, _READ, _WRITE, _REASONING)))
    buckets = _langfuse(as_dict(decoded(span.first("langfuse.observation.usage_details"))))
    if not counts or (counts.cache_read_tokens is None and (buckets.cache_read_tokens or buckets.cache_write_tokens)):
        return buckets or TokenCounts()
    if metadata := as_dict(decoded(span.first("ai.response.providerMetadata"))):
        counts = _with_provider_metadata(counts, metadata)
    return _inclusive(counts, _count(span.first(*_TOTAL)))


def _count(value: Any) -> int | None:
    if isinstance(value, str) and len(value) < 16 and value.removesuffix(".0").isdecimal():
        value = float(value)
    return int(value) if is_count(value) else None


def _inclusive(counts: TokenCounts, total: int | None) -> TokenCounts:
    """Some exporters pass on a provider's counts that leave the cache or the reasoning out. The sums tell."""
    sent, made = counts.input_tokens, counts.output_tokens
    cached, thought = (counts.cache_read_tokens or 0) + (counts.cache_write_tokens or 0), counts.reasoning_tokens or 0
    missing = (total or 0) - (sent or 0) - (made or 0)
    if sent is not None and cached and (cached > sent or missing in (cached, cached + thought)):
        sent += cached
    if made is not None and thought and (thought > made or missing in (thought, cached + thought)):
        made += thought
    return replace(counts, input_tokens=sent, output_tokens=made)


def _with_provider_metadata(counts: TokenCounts, metadata: Json) -> TokenCounts:
    """Before version 6, the AI SDK kept cache counts here, and left them out of Anthropic's and Bedrock's input."""

    def found(own: int | None, *paths: str) -> int | None:
        others = (_count(field_at(metadata, path)) for path in paths)
        return next((count for count in (own, *others) if count is not None), None)

    read = found(counts.cache_read_tokens, "anthropic.cacheReadInputTokens", "openai.cachedPromptTokens")
    write = found(
        counts.cache_write_tokens, "anthropic.cacheCreationInputTokens", "bedrock.usage.cacheWriteInputTokens"
    )
    sent = counts.input_tokens
    if sent is not None and sent == found(None, "anthropic.usage.input_tokens"):
        sent += (read or 0) + (write or 0)
    return TokenCounts(
        sent, counts.output_tokens, read, write, found(counts.reasoning_tokens, "openai.reasoningTokens")
    )


def _langfuse(details: Json) -> TokenCounts:
    """Langfuse's buckets do not overlap, unless the total shows that an integration wrote them so."""
    flat = dict(details)
    for outer in details:
        flat.update((f"{outer}.{key}", value) for key, value in as_dict(details[outer]).items())
    buckets = {key.lower(): count for key, value in flat.items() if (count := _count(value)) is not None}

    def plain(*names: str) -> int | None:
        return next((buckets.pop(name) for name in names if name in buckets), None)

    def summed(*words: str) -> int | None:
        """Two names for one figure count once."""
        found = {buckets.pop(key) for key in list(buckets) if any(word in key for word in words)}
        return sum(found) if found else None

    sent = plain("input", "input_tokens", "prompt_tokens", "prompt_token_count")
    made = plain("output", "output_tokens", "completion_tokens", "candidates_token_count")
    total = plain("total", "total_tokens", "total_token_count")
    write, read, thought = summed("cache_creation", "cache_write"), summed("cache"), summed("reasoning", "thought")
    if total == (sent or 0) + (made or 0) or any("details." in key for key in flat):
        return _inclusive(TokenCounts(sent, made, read, write, thought), total)
    more_sent, more_made = (read or 0) + (write or 0) + (summed("input") or 0), (thought or 0) + (summed("output") or 0)
    return TokenCounts(
        None if sent is None else sent + more_sent, None if made is None else made + more_made, read, write, thought
    )
