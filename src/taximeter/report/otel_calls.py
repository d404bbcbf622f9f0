"""A model call in the words of the GenAI conventions."""

from collections.abc import Mapping

from taximeter.records import Call, Cost, decimal_text
from taximeter.report.json_report import encode

Value = str | bool | int | float | tuple[str, ...] | None
Attributes = Mapping[str, Value]
"""A value of None is left out."""

_MAX_TOKENS_SETTINGS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_PROVIDER_NAMES = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}


def call_attributes(call: Call) -> Attributes:
    max_tokens = next(filter(None, map(call.settings.get, _MAX_TOKENS_SETTINGS)), None)
    cost = Cost.of([call])
    known = call.rejected or call.cost is not None
    return {
        "gen_ai.operation.name": operation(call),
        "gen_ai.provider.name": provider_name(call),
        "gen_ai.agent.name": call.agent,
        "gen_ai.request.model": asked_model(call) or None,
        "gen_ai.request.max_tokens": max_tokens if isinstance(max_tokens, int) else None,
        "gen_ai.request.stream": True if call.settings.get("stream") else None,
        "gen_ai.response.id": call.response_id,
        "gen_ai.response.model": None if call.rejected else call.model or None,
        "gen_ai.response.finish_reasons": (reason,) if (reason := call.raw_stop_reason or call.stop_reason) else None,
        "gen_ai.response.time_to_first_chunk": call.first_chunk_seconds,
        **_usage(call),
        "taximeter.call.id": call.id,
        "taximeter.call.role": call.role,
        "taximeter.call.turn": call.turn,
        "taximeter.call.api": call.api,
        "taximeter.call.stop_reason": call.stop_reason,
        "taximeter.call.gaps": call.gaps or None,
        "taximeter.call.complete": call.complete,
        # A float would not add up to the same bill when the run is imported again.
        "taximeter.call.cost": None if call.cost is None else decimal_text(call.cost),
        "taximeter.call.rates": encode(call.rates) if call.rates else None,
        "taximeter.call.cost_usd": float(cost.dollars) if known else None,
        "taximeter.call.spent_usd": float(cost.spent) if known else None,
        "taximeter.call.cost_complete": cost.complete,
        "taximeter.call.priced_as": call.priced_as,
        "taximeter.call.replayed": call.replayed,
        "taximeter.call.rejected": call.rejected,
    }


def _usage(call: Call) -> Attributes:
    """Backends add up `gen_ai.usage.*`, and a replayed call's tokens were counted when it was recorded."""
    if call.rejected:
        return {}
    prefix = "taximeter.replayed" if call.replayed else "gen_ai.usage"
    return {
        f"{prefix}.input_tokens": call.input_tokens,
        f"{prefix}.output_tokens": call.output_tokens,
        f"{prefix}.cache_read.input_tokens": call.cache_read_tokens or None,
        f"{prefix}.cache_write.input_tokens": call.cache_write_tokens or None,
        f"{prefix}.reasoning.output_tokens": call.reasoning_tokens or None,
    }


def operation(call: Call) -> str:
    if call.api == "rerank":
        return "rerank"
    return "embeddings" if call.api.endswith("embeddings") else "chat"


def provider_name(call: Call) -> str:
    return _PROVIDER_NAMES.get(call.provider, call.provider) if call.provider else "unknown"


def asked_model(call: Call) -> str:
    return str(call.settings.get("model") or call.model)


def error_type(call: Call) -> str | None:
    if call.status is not None and call.status >= 400:
        return str(call.status)
    if call.error or call.rejected:
        return "connection_error" if call.status is None else "provider_error"
    return None if call.complete else "incomplete"
