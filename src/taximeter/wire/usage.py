"""Turning each provider's way of counting into billable parts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, groupby, repeat
from typing import Any

from taximeter.records.cost import EXACT
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, is_count, parse_json
from taximeter.wire.shapes import ParsedResponse, Part, Usage

_OWN_RUNS = ("message", "fallback_message")
_TICKS_PER_DOLLAR = 10**10


def add_anthropic_usage(parsed: ParsedResponse, raw: Json, free_refusals: Sequence[bool] = ()) -> None:
    """`free_refusals` says, for each refusal in order, whether its category is free when it precedes any output."""
    if not (is_count(raw.get("input_tokens")) or is_count(raw.get("output_tokens"))):
        return
    top = _anthropic_part(raw, parsed.model)
    iterations = dicts_in(raw.get("iterations"))
    own = [_anthropic_part(run, parsed.model) for run in iterations if run.get("type") in _OWN_RUNS]
    additional = [_anthropic_part(run, parsed.model) for run in iterations if run.get("type") not in _OWN_RUNS]
    context_tokens = (own[-1] if own else top).usage.input_tokens
    fell_back = any(run.get("type") == "fallback_message" for run in iterations)
    # Each run has its own prompt, so pricing them apart keeps their sum from crossing a long-context threshold.
    if not (fell_back or (len(own) > 1 and _billed(_total(own)) == _billed(top.usage))):
        own = [top]
    own = _with_free_refusals(own, free_refusals)
    if searches := as_count(as_dict(raw.get("server_tool_use")).get("web_search_requests")):
        own[-1] = replace(own[-1], extras=_non_zero(**own[-1].extras, web_searches=searches))
    parts = (*own, *additional)
    usage = _total(parts)
    if usage.reasoning_tokens < top.usage.reasoning_tokens:
        usage = replace(usage, reasoning_tokens=top.usage.reasoning_tokens)
    parsed.usage, parsed.raw_usage, parsed.parts = usage, raw, parts
    parsed.tier = ("speed", "fast") if raw.get("speed") == "fast" else None
    parsed.charge, parsed.context_tokens = reported_charge(raw), context_tokens
    parsed.regional = raw.get("inference_geo") == "us"
    parsed.compacted |= any(run.get("type") == "compaction" for run in iterations)


def add_openai_usage(
    parsed: ParsedResponse, raw: Json, service_tier: str, fees: dict[str, int], additional: Sequence[Part] = ()
) -> None:
    """For Chat Completions and Responses, which count alike under different names."""
    part = openai_part(raw)
    if part is None:
        return
    if fees:
        part = replace(part, extras=_non_zero(**part.extras, **fees))
    parts = (part, *additional)
    parsed.usage, parsed.raw_usage, parsed.parts = _total(parts), raw, parts
    parsed.tier = ("service_tier", service_tier) if service_tier not in ("", "default") else None
    parsed.charge, parsed.context_tokens = reported_charge(raw), part.usage.input_tokens


def add_usage(parsed: ParsedResponse, raw: Json, usage: Usage, **extras: int) -> None:
    """For the APIs in which a call is always one run of one model."""
    parsed.usage, parsed.raw_usage, parsed.parts = usage, raw, (Part(usage, extras=_non_zero(**extras)),)
    parsed.context_tokens = usage.input_tokens


def bedrock_header_usage(headers: Mapping[str, str]) -> Usage | None:
    """The counts that Bedrock sends as headers, whichever model was invoked."""
    texts = [headers.get(f"x-amzn-bedrock-{side}-token-count", "") for side in ("input", "output")]
    sent, made = (as_count(parse_json(text)) for text in texts)
    return Usage(input_tokens=sent, output_tokens=made) if sent else None


def mark_impossible_usage(parsed: ParsedResponse) -> None:
    """Gateways write zeros where they have no counts. No model answers without input, or speaks in no tokens."""
    usage = parsed.usage
    # A filter in front of the model can answer in its place.
    if usage is None or parsed.stop_reason == "refusal":
        return
    if not usage.input_tokens and "input" not in parsed.unreported:
        parsed.unreported += ("input",)
    answered = parsed.message.text or parsed.message.tool_calls or parsed.reasoning
    if answered and not usage.output_tokens and "output" not in parsed.unreported:
        parsed.unreported += ("output",)


def openai_part(raw: Json) -> Part | None:
    sent, made = ("prompt", "completion") if is_count(raw.get("prompt_tokens")) else ("input", "output")
    if not is_count(raw.get(f"{sent}_tokens")):
        return None
    input_details = as_dict(raw.get(f"{sent}_tokens_details"))
    output_details = as_dict(raw.get(f"{made}_tokens_details"))
    input_tokens = as_count(raw[f"{sent}_tokens"])
    output_tokens = as_count(raw.get(f"{made}_tokens"))
    # Gemini and xAI leave thinking out of the completion, but not out of the total.
    unlisted = max(as_count(raw.get("total_tokens")) - input_tokens - output_tokens, 0)
    output_tokens += unlisted
    cached = input_details.get("cached_tokens") or raw.get("num_cached_tokens") or raw.get("prompt_cache_hit_tokens")
    written = input_details.get("cache_write_tokens") or raw.get("cache_creation_input_tokens")
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=as_count(cached or raw.get("cached_tokens")),
        cache_write_tokens=as_count(written),
        reasoning_tokens=min(as_count(output_details.get("reasoning_tokens")) or unlisted, output_tokens),
    )
    extras = _non_zero(
        input_audio_tokens=as_count(input_details.get("audio_tokens")),
        output_audio_tokens=as_count(output_details.get("audio_tokens")),
        input_image_tokens=as_count(input_details.get("image_tokens")),
        output_image_tokens=as_count(output_details.get("image_tokens")),
    )
    return Part(usage, extras=extras)


def _anthropic_part(raw: Json, answered_by: str) -> Part:
    read = as_count(raw.get("cache_read_input_tokens"))
    written = as_count(raw.get("cache_creation_input_tokens"))
    # A stream gives the split only at its start, and the write can later move into an iteration.
    for_an_hour = min(as_count(as_dict(raw.get("cache_creation")).get("ephemeral_1h_input_tokens")), written)
    output_tokens = as_count(raw.get("output_tokens"))
    usage = Usage(
        input_tokens=as_count(raw.get("input_tokens")) + read + written,
        output_tokens=output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=min(as_count(as_dict(raw.get("output_tokens_details")).get("thinking_tokens")), output_tokens),
    )
    model = as_text(raw.get("model"))
    return Part(usage, "" if model == answered_by else model, _non_zero(cache_write_1h_tokens=for_an_hour))


def _with_free_refusals(runs: list[Part], free_refusals: Sequence[bool]) -> list[Part]:
    """Each model that was tried has one or more runs in a row, and all but the one that answered refused."""
    if not any(free_refusals):
        return runs
    attempts = [list(group) for _, group in groupby(runs, lambda run: run.model)]
    marked = []
    for attempt, free in zip(attempts, chain(free_refusals, repeat(False)), strict=False):
        silent = not any(run.usage.output_tokens for run in attempt)
        marked += [replace(run, billed=not (free and silent)) for run in attempt]
    return marked


def _billed(usage: Usage) -> Usage:
    return replace(usage, reasoning_tokens=0)


def _total(parts: Sequence[Part]) -> Usage:
    if len(parts) == 1:
        return parts[0].usage
    return Usage(
        input_tokens=sum(part.usage.input_tokens for part in parts),
        output_tokens=sum(part.usage.output_tokens for part in parts),
        cache_read_tokens=sum(part.usage.cache_read_tokens for part in parts),
        cache_write_tokens=sum(part.usage.cache_write_tokens for part in parts),
        reasoning_tokens=sum(part.usage.reasoning_tokens for part in parts),
    )


def _non_zero(**counts: int) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count}


def reported_charge(raw: Json) -> Decimal | None:
    """The dollars in a usage object, as OpenRouter, Perplexity, DeepInfra and xAI give them."""
    if type(ticks := raw.get("cost_in_usd_ticks")) is int and ticks >= 0:
        return EXACT.divide(ticks, _TICKS_PER_DOLLAR)
    cost = raw.get("cost", raw.get("estimated_cost"))
    charge = _dollars(cost.get("total_cost") if isinstance(cost, dict) else cost)
    if charge is None or raw.get("is_byok") is not True:
        return charge
    # With the user's own upstream key, `cost` is only OpenRouter's fee.
    upstream = _dollars(as_dict(raw.get("cost_details")).get("upstream_inference_cost"))
    return None if upstream is None else charge + upstream


def _dollars(value: Any) -> Decimal | None:
    return Decimal(str(value)) if is_count(value) else None
