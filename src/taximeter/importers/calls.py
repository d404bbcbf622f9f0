"""Makes a priced `Call` of the span of one model call."""

import re
from dataclasses import asdict, replace
from decimal import Decimal
from hashlib import sha256
from typing import Any, cast, get_args

from taximeter.importers import conventions
from taximeter.importers.messages import SpanMessages, decoded
from taximeter.importers.spans import ExportedSpan
from taximeter.importers.usage import TokenCounts, token_counts
from taximeter.records import Call, CallRole
from taximeter.records.call import Gap, is_retrieval
from taximeter.records.cost import parse_dollars
from taximeter.redaction import REDACTED
from taximeter.wire.lenient_json import as_dict, as_text, is_count
from taximeter.wire.prices import Pricer
from taximeter.wire.shapes import ParsedResponse, Usage

_STOP_REASONS = {
    **dict.fromkeys(("stop", "completed", "complete"), "end_turn"),
    **dict.fromkeys(("tool_calls", "tool_call", "function_call"), "tool_use"),
    **dict.fromkeys(("content_filter", "safety"), "refusal"),
    "length": "max_tokens",
}
_FINISH_REASONS = ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason", "gen_ai.response.stop_reason")
_PROVIDER_NAMES = ("gen_ai.provider.name", "llm.provider", "ai.model.provider", "gen_ai.system", "ls_provider")
# Hosts that sell other makers' models at prices of their own, by a word in their name.
_HOSTS = {"bedrock": "aws", "aws": "aws", "azure": "azure", "openrouter": "openrouter", "ollama": "ollama"}
_HOSTS |= {name: name for name in ("groq", "together", "fireworks", "cerebras", "perplexity")}
_POWERS_OF_TEN = range(-30, 12)
_STATUS = re.compile(r"(?:[Ee]rror code|status(?:[ _]code)?):? ?([45]\d\d)\b")


def read_call(spans: list[ExportedSpan], kind: str, pricer: Pricer) -> Call:
    """`spans` all describe this one call, the closest to the provider first. Each fills in what those before lack."""
    span = replace(
        spans[0], attributes={k: v for each in spans[::-1] for k, v in each.attributes.items() if v is not None}
    )
    is_chat = kind == "chat"
    request = next(filter(None, map(conventions.request_of, spans)), None) if is_chat else None
    reply = next(filter(None, map(conventions.reply_of, spans)), None) if is_chat else None
    counts = _counts(spans, is_chat)
    call = Call(
        id=span.text("taximeter.call.id") or sha256(f"{span.trace_id}/{span.id}".encode()).hexdigest()[:16],
        model=span.text(*conventions.ANSWERED_MODEL, *conventions.ASKED_MODEL),
        provider=span.text(*_PROVIDER_NAMES, "llm.system").lower() or None,
        response_id=span.text("gen_ai.response.id", "ai.response.id") or None,
        started_at=span.start,
        seconds=max(span.end - span.start, 0.0),
        first_chunk_seconds=_first_chunk(span),
        settings=conventions.settings_of(span),
        **asdict(counts),
        **_request(span, request),
        **_reply(span, reply),
        **_failure(span, counts),
    )
    gaps: list[Gap] = []
    if is_chat and (request is None or span.first("taximeter.call.request_cut")):
        gaps.append("request")
    if is_chat and reply is None and not call.rejected:
        gaps.append("reply")
    if any(
        REDACTED in text for text in (call.text, call.system, repr(call.tool_calls), *(m.text for m in call.messages))
    ):
        gaps.append("redacted")
    call = replace(call, api=_api(call, kind), gaps=tuple(gaps))
    return _as_we_exported(call, span, pricer) if span.first("taximeter.call.id") else _priced(call, span, pricer)


def _counts(spans: list[ExportedSpan], is_chat: bool) -> TokenCounts:
    found = [counts for span in spans if (counts := token_counts(span))] or [TokenCounts()]
    with_cache = (each for each in found if each.cache_read_tokens or each.cache_write_tokens)
    counts = next(with_cache, found[0])
    return replace(counts, output_tokens=counts.output_tokens or 0) if counts and not is_chat else counts


def _request(span: ExportedSpan, request: SpanMessages | None) -> dict[str, Any]:
    request = request or SpanMessages()
    leading = next((i for i, message in enumerate(request.messages) if message.role != "system"), len(request.messages))
    return {
        "system": "\n".join(message.text for message in request.messages[:leading]),
        "messages": tuple(request.messages[leading:]),
        "offered_tools": conventions.offered_tools(span) or tuple(request.tools),
    }


def _reply(span: ExportedSpan, reply: SpanMessages | None) -> dict[str, Any]:
    reply = reply or SpanMessages()
    said = [message for message in reply.messages if message.role == "assistant"]
    asked = tuple(tool_call for message in said for tool_call in message.tool_calls)
    reasons = decoded(span.first(*_FINISH_REASONS, "ai.response.finishReason", "llm.finish_reason"))
    raw = reply.finish_reason or as_text(reasons[0] if isinstance(reasons, list) and reasons else reasons)
    word = raw.lower().replace("-", "_")
    stop_reason = _STOP_REASONS.get(word, word) or None
    return {
        "text": "\n".join(message.text for message in said if message.text),
        "reasoning": "\n".join(filter(None, reply.reasoning)) or span.text("ai.response.reasoning"),
        "tool_calls": asked,
        "provider_tool_calls": tuple(reply.provider_tool_calls),
        "stop_reason": "tool_use" if asked and stop_reason in (None, "end_turn") else stop_reason,
        "raw_stop_reason": raw or None,
    }


def _failure(span: ExportedSpan, counts: TokenCounts) -> dict[str, Any]:
    """A failed call is free only if a status shows that the provider turned it down."""
    if span.error is None:
        return {}
    raised = next((as_text(fields.get("exception.message")) for name, fields in span.events if name == "exception"), "")
    error = span.error or raised or span.text("error.type") or "the call failed"
    code = str(span.first("http.response.status_code", "http.status_code", "error.type"))
    match = re.fullmatch(r"([45]\d\d)", code) or _STATUS.search(error)
    rejected = bool(match) and not counts
    return {"error": error, "status": int(match[1]) if match else None, "rejected": rejected, "complete": rejected}


def _first_chunk(span: ExportedSpan) -> float | None:
    if is_count(milliseconds := span.first("ai.response.msToFirstChunk")):
        return float(milliseconds) / 1000
    return float(seconds) if is_count(seconds := span.first("gen_ai.response.time_to_first_chunk")) else None


def _api(call: Call, kind: str) -> str:
    """Spans do not name the API, so this is the one that the provider or the response's id points to."""
    if kind != "chat":
        return kind
    if (call.response_id or "").startswith("resp_"):
        return "responses"
    return "messages" if (call.provider or "").startswith("anthropic") else "chat"


def _priced(call: Call, span: ExportedSpan, pricer: Pricer) -> Call:
    """At the rates of the call's own day. The exporter's figure counts only for a model that has none."""
    if call.rejected:
        return replace(call, cost=Decimal(0))
    if call.input_tokens is None or call.output_tokens is None:
        return call
    usage = Usage(
        input_tokens=call.input_tokens,
        output_tokens=call.output_tokens,
        cache_read_tokens=call.cache_read_tokens or 0,
        cache_write_tokens=call.cache_write_tokens or 0,
        reasoning_tokens=call.reasoning_tokens or 0,
    )
    asked, address = (
        as_text(call.settings.get("model")) or call.model,
        span.text("server.address", "gen_ai.openai.api_base"),
    )
    prefix, _, bare = call.model.partition("/")
    where = f"{prefix if bare else ''} {address} {call.provider}".lower()
    host = next((host for word, host in _HOSTS.items() if re.search(rf"(?<![a-z]){word}", where)), None)
    model = bare if bare and (prefix.partition("_")[0] in _HOSTS or prefix == "vertex_ai") else call.model
    # Bedrock's price depends on the region in the name that was asked for.
    names = [f"{host}:{name}" for name in ([asked, model] if host == "aws" else [model])] if host else [model]
    tier = span.text("openai.response.service_tier", "gen_ai.openai.response.service_tier")
    for name in names:
        parsed = ParsedResponse(
            model=name, usage=usage, tier=None if tier in ("", "default", "auto") else ("service_tier", tier)
        )
        own_name = next((each for each in (call.model, model) if pricer.overrides(each)), asked)
        price = pricer.price(parsed, url="", api=None, requested_model=own_name, at=call.started_at)
        if price.cost is not None:
            provider = price.provider or call.provider
            return replace(call, cost=price.cost, rates=price.rates, priced_as=price.priced_as, provider=provider)
    given = as_dict(decoded(span.first("langfuse.observation.cost_details"))).get("total")
    return replace(call, cost=_dollars(given or span.first("llm.cost.total", "gen_ai.usage.cost")) or None)


def _as_we_exported(call: Call, span: ExportedSpan, pricer: Pricer) -> Call:
    """Our own spans hold what the meter knew, and keep their price unless other rates are given."""

    def own(name: str) -> Any:
        return span.first(f"taximeter.call.{name}")

    agent, gaps = span.text("gen_ai.agent.name") or call.agent, decoded(own("gaps"))
    role = own("role") or ("judge" if agent == "judge" else "agent")
    rates = {name: _dollars(rate) for name, rate in as_dict(decoded(own("rates"))).items()}
    known = [gap for gap in get_args(Gap) if gap in call.gaps or (isinstance(gaps, list) and gap in gaps)]
    call = replace(
        call,
        agent=agent,
        role=cast(CallRole, role if role in get_args(CallRole) else "agent"),
        turn=int(own("turn")) if is_count(own("turn")) else 1,
        api=as_text(own("api")) or call.api,
        provider=None if call.provider == "unknown" else call.provider,
        stop_reason=as_text(own("stop_reason")) or call.stop_reason,
        gaps=tuple(known),
        cost=_dollars(span.first("taximeter.call.cost", "taximeter.call.cost_usd")),
        rates={name: rate for name, rate in rates.items() if rate is not None},
        priced_as=as_text(own("priced_as")) or None,
        replayed=own("replayed") is True,
        rejected=own("rejected") is True,
        complete=call.complete if own("complete") is None else own("complete") is True,
    )
    if call.input_tokens is not None and not is_retrieval(call):
        # The export leaves zeros out.
        read, write, reasoning = call.cache_read_tokens or 0, call.cache_write_tokens or 0, call.reasoning_tokens or 0
        call = replace(call, cache_read_tokens=read, cache_write_tokens=write, reasoning_tokens=reasoning)
    return _priced(call, span, pricer) if pricer.overrides(call.model) else call


def _dollars(value: object) -> Decimal | None:
    """None also for an amount so far out of range that no bill could be added up or printed with it."""
    amount = parse_dollars(value)
    return amount if amount is not None and amount.adjusted() in _POWERS_OF_TEN else None
