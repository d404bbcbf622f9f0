"""What a Gemini response is billed for: tokens by modality, and the tools that Google ran."""

import re
from dataclasses import replace
from typing import Any

from taximeter.records import ToolCall
from taximeter.wire.content import provider_call
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, field_at, is_count
from taximeter.wire.shapes import ParsedResponse, Usage
from taximeter.wire.usage import add_usage

_MODALITIES = {"image": ("IMAGE", 2), "video": ("VIDEO", 3), "audio": ("AUDIO", 4)}
_TIERS = {"flex": "flex", "ON_DEMAND_FLEX": "flex", "priority": "priority", "ON_DEMAND_PRIORITY": "priority"}
_SEARCH_BILLED_BY_PROMPT = re.compile(r"gemini-[12]\.")
_SEARCH = "google_search"


def add_gemini_usage(parsed: ParsedResponse, raw: Json, candidate: Json) -> None:
    """Zeros are left out of `usageMetadata`, and so is the prompt's count for a file given by URL."""
    if not (is_count(raw.get("promptTokenCount")) or is_count(raw.get("totalTokenCount"))):
        return
    thoughts, from_tools = as_count(raw.get("thoughtsTokenCount")), as_count(raw.get("toolUsePromptTokenCount"))
    output = as_count(raw.get("candidatesTokenCount")) + thoughts
    prompt = as_count(raw.get("promptTokenCount")) or max(as_count(raw.get("totalTokenCount")) - output - from_tools, 0)
    cached = as_count(raw.get("cachedContentTokenCount"))
    usage = Usage(
        input_tokens=prompt + from_tools, output_tokens=output, cache_read_tokens=cached, reasoning_tokens=thoughts
    )
    searches = len(set(_queries(candidate)))
    if _SEARCH_BILLED_BY_PROMPT.search(parsed.model):
        searches = min(searches, 1)
    # What a search brings is free. Beside another tool, its share of the tokens is not told.
    only_searched = searches and all(call.name == _SEARCH for call in parsed.provider_tool_calls)
    billed = replace(usage, input_tokens=prompt) if only_searched else usage
    # AI Studio's embeddings have the second spelling.
    details = dicts_in(raw.get("promptTokensDetails") or raw.get("promptTokenDetails"))
    details += [] if only_searched else dicts_in(raw.get("toolUsePromptTokensDetails"))
    add_usage(parsed, raw, billed, web_searches=searches, **_media_tokens(raw, details, billed))
    parsed.usage, parsed.context_tokens = usage, prompt
    tier = _TIERS.get(as_text(raw.get("serviceTier"))) or _TIERS.get(as_text(raw.get("trafficType")))
    parsed.tier = ("service_tier", tier) if tier else None


def _media_tokens(raw: Json, input_details: list[Json], usage: Usage) -> dict[str, int]:
    """The details need not add up, so each count is cut to what its total leaves room for."""
    cached = _by_modality(raw.get("cacheTokensDetails"), usage.cache_read_tokens)
    made = _by_modality(raw.get("candidatesTokensDetails"), usage.output_tokens - usage.reasoning_tokens)
    sent = _by_modality(input_details, usage.input_tokens)
    counts, uncached = {}, max(usage.input_tokens - usage.cache_read_tokens, 0)
    for name in _MODALITIES:
        fresh = min(max(sent[name] - cached[name], 0), uncached)
        uncached -= fresh
        counts[f"input_{name}_tokens"] = cached[name] + fresh
        counts[f"cache_{name}_read_tokens"] = cached[name]
        counts[f"output_{name}_tokens"] = made[name]
    return counts


def _by_modality(details: Any, total: int) -> dict[str, int]:
    counts = {}
    for name, labels in _MODALITIES.items():
        listed = sum(as_count(each.get("tokenCount")) for each in dicts_in(details) if each.get("modality") in labels)
        counts[name] = min(listed, total)
        total -= counts[name]
    return counts


def read_provider_calls(candidate: Json) -> tuple[ToolCall, ...]:
    """Code is always in the parts. The other tools are only if the request asks, and otherwise in the metadata."""
    parts = dicts_in(field_at(candidate, "content.parts"))
    calls = [_code_call(code, result) for code, result in _paired(parts, "executableCode", "codeExecutionResult")]
    for call, result in _paired(parts, "toolCall", "toolResponse"):
        name = as_text(call.get("toolName")) or as_text(call.get("toolType")).lower()
        name = _SEARCH if name.startswith(_SEARCH) else name
        failed = bool(field_at(result, "response.error"))
        calls.append(provider_call(name, call.get("args"), call.get("id"), result.get("response"), failed=failed))
    in_parts = {call.name for call in calls}
    from_metadata = {call.name: call for call in _calls_in_metadata(candidate) if call.name not in in_parts}
    failed_fetch = any(call.is_error for call in _calls_in_metadata(candidate))
    calls = [replace(call, is_error=True) if failed_fetch and call.name == "url_context" else call for call in calls]
    return (*calls, *from_metadata.values())


def _paired(parts: list[Json], call_key: str, result_key: str) -> list[tuple[Json, Json]]:
    results = [as_dict(part[result_key]) for part in parts if result_key in part]
    pairs = []
    for call in (as_dict(part[call_key]) for part in parts if call_key in part):
        index = next((i for i, result in enumerate(results) if result.get("id") in (None, call.get("id"))), None)
        pairs.append((call, {} if index is None else results.pop(index)))
    return pairs


def _code_call(code: Json, result: Json) -> ToolCall:
    arguments = {key: code[key] for key in ("language", "code") if key in code}
    output = result.get("output", "") if result else None
    failed = result.get("outcome") not in (None, "OUTCOME_OK", 1)
    return provider_call("code_execution", arguments, code.get("id"), output, failed=failed)


def _calls_in_metadata(candidate: Json) -> list[ToolCall]:
    chunks = dicts_in(field_at(candidate, "groundingMetadata.groundingChunks"))
    web, maps, files = ([c[kind] for c in chunks if kind in c] for kind in ("web", "maps", "retrievedContext"))
    calls = [provider_call(_SEARCH, {"queries": queries}, "", web)] if (queries := _queries(candidate)) else []
    calls += [provider_call("google_maps", {}, "", maps)] if maps else []
    # Vertex's `retrieval` says what it asked for, and AI Studio's `file_search` does not.
    if asked := field_at(candidate, "groundingMetadata.retrievalQueries"):
        calls += [] if maps and not files else [provider_call("retrieval", {"queries": asked}, "", files)]
    elif files:
        calls.append(provider_call("file_search", {}, "", files))
    if fetched := dicts_in(field_at(candidate, "urlContextMetadata.urlMetadata")):
        failed = any(
            page.get("urlRetrievalStatus") not in (None, "URL_RETRIEVAL_STATUS_SUCCESS", 1) for page in fetched
        )
        urls = [page.get("retrievedUrl") for page in fetched]
        calls.append(provider_call("url_context", {"urls": urls}, "", fetched, failed=failed))
    return calls


def _queries(candidate: Json) -> list[str]:
    grounding = as_dict(candidate.get("groundingMetadata"))
    listed = [grounding.get("webSearchQueries"), grounding.get("imageSearchQueries")]
    return [query for queries in listed if isinstance(queries, list) for query in queries if as_text(query)]
