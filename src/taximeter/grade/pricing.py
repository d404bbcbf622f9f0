"""Prices calls that were made earlier."""

import math
import re
import reprlib
from dataclasses import replace
from typing import Any

from taximeter.errors import UsageError
from taximeter.records import Call
from taximeter.wire.lenient_json import Json, as_text, is_count
from taximeter.wire.prices import Pricer
from taximeter.wire.shapes import ParsedResponse, Price, Usage
from taximeter.wire.usage import add_anthropic_usage, add_openai_usage

_DIGITS = re.compile(r"[0-9]{1,12}")
_PAIRS = (("prompt_tokens", "completion_tokens"), ("input_tokens", "output_tokens"))


def with_usage(parsed: ParsedResponse, usage: Any, service_tier: Any = None) -> ParsedResponse:
    """Half a count, or the zeros that a logger writes for none, leaves the call unpriced."""
    if usage is None:
        return parsed
    if not isinstance(usage, dict):
        raise UsageError(f"'usage' must be an object of token counts, got {reprlib.repr(usage)}")
    usage = _with_numbers(usage)
    if not any(is_count(usage.get(sent)) and is_count(usage.get(made)) for sent, made in _PAIRS):
        return parsed
    counted = _counted(parsed, usage, as_text(service_tier))
    return counted if counted.usage and counted.usage.input_tokens else parsed


def price(pricer: Pricer, parsed: ParsedResponse, at: float) -> Price:
    return pricer.price(parsed, url="", api=None, requested_model=parsed.model, at=at)


def repriced(call: Call, pricer: Pricer) -> Call:
    """A stored call keeps the price that it had, unless other rates are now given for its model."""
    requested = as_text(call.settings.get("model"))
    counted = call.input_tokens is not None and call.output_tokens is not None
    if not counted or not (pricer.overrides(call.model) or pricer.overrides(requested)):
        return call
    # A stored call does not keep the category that made its refusal free.
    if call.stop_reason == "refusal" and call.cost == 0 and not call.output_tokens:
        return call
    counts = Usage(
        input_tokens=call.input_tokens or 0,
        output_tokens=call.output_tokens or 0,
        cache_read_tokens=call.cache_read_tokens or 0,
        cache_write_tokens=call.cache_write_tokens or 0,
    )
    parsed = ParsedResponse(model=call.model, usage=counts)
    if call.usage and call.api != "manual":
        parsed = _counted(parsed, call.usage, "")
    new = pricer.price(parsed, url="", api=None, requested_model=requested, at=call.started_at)
    if call.cost is not None and new.rates == call.rates:
        return call
    return replace(call, cost=new.cost, rates=new.rates, priced_as=new.priced_as)


def _with_numbers(usage: Json) -> Json:
    return {key: _count(key, value) for key, value in usage.items()}


def _count(key: str, value: Any) -> Any:
    """Exports write a count as text, and a missing one as NaN."""
    if isinstance(value, dict):
        return _with_numbers(value)
    if isinstance(value, float) and math.isnan(value):
        return None
    if not key.endswith("_tokens") or value is None or is_count(value):
        return value
    if isinstance(value, str) and _DIGITS.fullmatch(value):
        return int(value)
    raise UsageError(f"{key!r} must be a number of tokens, got {reprlib.repr(value)}")


def _counted(parsed: ParsedResponse, usage: Json, service_tier: str) -> ParsedResponse:
    counted = replace(parsed)
    # The Responses API names its counts as Anthropic does, but includes the cache in the input.
    if is_count(usage.get("prompt_tokens")) or "input_tokens_details" in usage:
        add_openai_usage(counted, usage, service_tier, {})
    else:
        add_anthropic_usage(counted, usage)
    return counted
