"""Embeddings and rerank. Each host has a form of its own, and all that matters in one is the count of its input."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from taximeter.records import Message
from taximeter.wire.apis import common, gemini
from taximeter.wire.apis.gemini_billing import add_gemini_usage
from taximeter.wire.apis.protocol import Post, WireApi
from taximeter.wire.faults import fault_within
from taximeter.wire.lenient_json import Json, as_count, as_dict, as_text, dicts_in, field_at, is_count
from taximeter.wire.shapes import Endpoint, ParsedResponse, Usage
from taximeter.wire.usage import add_usage, bedrock_header_usage, reported_charge

_INPUT_KEYS = (
    "query",
    "documents",
    "input",
    "inputs",
    "texts",
    "inputText",
    "prompt",
    "content",
    "requests",
    "instances",
)
_ANSWER_KEYS = ("data", "embedding", "embeddings", "embeddingsByType", "predictions", "results", "rankings")
_COUNT_FIELDS = (
    "usage.prompt_tokens",  # OpenAI, Azure and the hosts that imitate them
    "usage.total_tokens",  # Voyage, Jina
    "meta.billed_units.input_tokens",  # Cohere
    "inputTextTokenCount",  # Titan
    "prompt_eval_count",  # Ollama
)


def match_embeddings(post: Post) -> Endpoint | None:
    if post.path.endswith((":embedContent", ":batchEmbedContents")):
        found = True
    elif post.path.endswith((":predict", "/invoke")) and post.address.platform():
        # An application profile on Bedrock does not name its model.
        found = "embed" in post.address.model() or "input_type" in post.body
    else:
        found = post.path.endswith(("embeddings", "/embed")) and _is_for_a_model(post)
    return Endpoint("embeddings") if found else None


def match_rerank(post: Post) -> Endpoint | None:
    on_bedrock = post.path.endswith("/invoke") and "rerank" in post.address.model()
    return Endpoint("rerank") if on_bedrock or (post.path.endswith("/rerank") and _is_for_a_model(post)) else None


def read_inputs(body: Json) -> list[Message]:
    """Each text as a message from the user, a rerank's query first. Gemini embeds a document's title too."""
    items = [item for key in _INPUT_KEYS for item in _items(body.get(key))]
    titles = [title for item in (body, *items) if (title := as_text(as_dict(item).get("title")))]
    return [message for item in (*items, *titles) if (message := _input(item))]


def read_body(body: Json) -> ParsedResponse:
    parsed = ParsedResponse(
        model=as_text(body.get("model")),
        response_id=as_text(body.get("id")) or None,
        complete=any(key in body for key in (*_ANSWER_KEYS, "usage")),
        fault=fault_within(body) if body.get("error") else None,
    )
    billed_units = as_dict(field_at(body, "meta.billed_units"))
    parsed.raw_usage = as_dict(body.get("usage")) or billed_units or None
    parsed.charge = reported_charge(as_dict(body.get("usage")))
    counts = [field_at(each, "embeddings.statistics.token_count") for each in dicts_in(body.get("predictions"))]
    if "usageMetadata" in body:
        add_gemini_usage(parsed, as_dict(body["usageMetadata"]), {})
    elif counts and all(map(is_count, counts)):
        tokens = sum(map(as_count, counts))
        add_usage(parsed, {"token_count": tokens}, Usage(input_tokens=tokens))
    elif field := next((field for field in _COUNT_FIELDS if is_count(field_at(body, field))), None):
        tokens = as_count(field_at(body, field))
        other_units = sum(as_count(billed_units.get(key)) for key in ("images", "image_tokens", "search_units"))
        add_usage(parsed, parsed.raw_usage or {field: tokens}, Usage(input_tokens=tokens), unlisted_units=other_units)
    return parsed


def read_headers(parsed: ParsedResponse, headers: Mapping[str, str]) -> None:
    """Cohere's models on Bedrock are counted only there."""
    if parsed.usage is None and parsed.complete and (usage := bedrock_header_usage(headers)):
        add_usage(parsed, {"x-amzn-bedrock-input-token-count": usage.input_tokens}, usage)


def _is_for_a_model(post: Post) -> bool:
    return post.to_provider or post.address.platform() == "azure" or post.names_a_model


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _input(item: Any) -> Message | None:
    """None for what has no text or file, such as a list of token numbers."""
    content = item.get("content", item.get("text", item)) if isinstance(item, dict) else item
    if isinstance(content, str):
        return Message("user", content)
    parts = gemini.parts_of(content) or dicts_in(content)
    return gemini.said("user", parts) if parts else None


EMBEDDINGS = WireApi(
    name="embeddings",
    match=match_embeddings,
    prompt_keys=_INPUT_KEYS,
    read_conversation=read_inputs,
    without_client_fields=common.dropping("user", "labels"),
    read_body=read_body,
    read_headers=read_headers,
    error_body=common.openai_error,
)
RERANK = replace(EMBEDDINGS, name="rerank", match=match_rerank)
