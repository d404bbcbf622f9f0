"""The most tokens that a request can use, told from the request alone."""

import re
from dataclasses import dataclass
from typing import Any

from taximeter.wire.apis.registry import APIS
from taximeter.wire.lenient_json import as_count, as_dict, as_text, dicts_in, field_at, json_text
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import Api

# Providers add instructions of their own about the tools on offer.
_TOOL_PREAMBLE_TOKENS = 1000
_LONGEST_OUTPUT = {
    re.compile(r"gemini-[123]"): 65_536,
    re.compile(r"gpt-4"): 32_768,
    re.compile(r"gpt-5(?!.*pro)"): 128_000,
}
_TIER_FIELDS = ("service_tier", "serviceTier", "serviceTier.type")


@dataclass(frozen=True, slots=True)
class RequestBounds:
    """What one request says of its own cost. A count is None when only the model's limits bound it."""

    input_tokens: int | None
    output_tokens: int | None
    choices: int
    tiers: tuple[tuple[str, str] | None, ...]
    """Those at which it may be served."""
    has_media: bool
    caches_for_an_hour: bool
    regional: bool


def bounds_of(api: Api, body: Any, size: int) -> RequestBounds | None:
    """`size` is the decoded body's, in bytes. None when the provider may run tools or further models for it."""
    wire, body = APIS[api], as_dict(body)
    if not body or wire.runs_more(body):
        return None
    prompt = read_request(api, body)
    has_media = any(message.attachments for message in prompt.messages)
    refers = any(item.keys() <= {"type", "id"} for item in dicts_in(body.get(wire.history_key)))
    held_elsewhere = has_media or refers or any(field_at(body, path) for path in wire.stored_input_fields)
    # No token is shorter than a byte. A rerank reads its query again with each document.
    tokens = size + (_TOOL_PREAMBLE_TOKENS if prompt.tools else 0)
    if api == "rerank" and prompt.messages:
        tokens += len(prompt.messages[0].text.encode(errors="replace")) * len(prompt.messages)
    limit = max((as_count(field_at(body, path)) for path in wire.output_limit_fields), default=0)
    # With no tier in the body, a project's setting or a header may still choose priority.
    asked = next((tier for path in _TIER_FIELDS if (tier := as_text(field_at(body, path)))), "auto").lower()
    tiers = [None, ("service_tier", "priority" if asked == "auto" else asked)]
    return RequestBounds(
        input_tokens=None if held_elsewhere else tokens,
        output_tokens=(limit or None) if wire.output_limit_fields else 0,
        choices=max([1, *(as_count(field_at(body, path)) for path in wire.choices_fields)]),
        tiers=(*tiers, ("speed", "fast")) if body.get("speed") == "fast" else tuple(tiers),
        has_media=has_media or "audio" in body,
        caches_for_an_hour='"ttl": "1h"' in json_text(body),
        regional=body.get("inference_geo") != "global" and api == "messages",
    )


def longest_output(model: str, context_window: int | None) -> int | None:
    """The table has no output limits, so for most models the context window has to stand in."""
    return next((limit for names, limit in _LONGEST_OUTPUT.items() if names.match(model)), context_window)
