"""Telling a model call from other traffic."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from taximeter.wire.hosts import address_of
from taximeter.wire.lenient_json import Json, as_dict
from taximeter.wire.shapes import Endpoint

_FREE = Endpoint(None, billable=False)
_UNREAD = Endpoint(None, billable=True)

_SDK_AGENT = re.compile(
    r"(?:Async)?(?:Anthropic\w*|(?:Azure|Bedrock)?OpenAI|Groq|Cerebras|Agents)/(?:Python|JS|Go|Java)"
)
_MODEL_IN_PATH = re.compile(r"/deployments/([^/]+)/|/models/([^/]+):\w+$|/model/(.+)/(?:invoke|converse)[\w-]*$")
_CLOUD_MESSAGES = re.compile(r":(?:rawPredict|streamRawPredict)$|/model/.+/invoke$")

_FREE_ENDINGS = re.compile(
    r"(?:/count[_-]tokens(?::rawPredict)?|:countTokens|/input_tokens|/moderations|/(?:de)?tokenize|/cancel|/token"
    r"|/api/(?:show|pull|push|create|copy|me))$"
)
_FREE_RESOURCES = re.compile(
    r"/(?:files|uploads|vector_stores|traces|threads|assistants|conversations|skills|organizations?|models"
    r"|chat/completions|client_secrets)(?:/[^:]*)?$"
)
# These paths are a model's whatever the host.
_ALWAYS_BILLABLE = re.compile(
    r":(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents)$"
    r"|/model/.+/(?:converse|converse-stream|invoke-with-response-stream)$"
)
# These are billable on a provider's host, and elsewhere when the body names a model.
_BILLABLE_ENDINGS = re.compile(
    r"/(?:embeddings|embed|completions|complete|rerank|ocr|batches|videos|images/\w+|audio/\w+|interactions"
    r"|api/generate|(?:api|v1|v2)/chat|threads(?:/[^/]+)?/runs|submit_tool_outputs|vector_stores/[^/]+/search)$"
)


def classify(method: str, url: str, headers: Mapping[str, str], body: Callable[[], Any]) -> Endpoint | None:
    """None for traffic that is not a provider's. Header names are in lower case; `body` gives the parsed JSON."""
    address = address_of(url)
    path = address.path
    to_provider = (
        "anthropic-version" in headers or bool(_SDK_AGENT.match(headers.get("user-agent", ""))) or address.is_provider()
    )
    if method.upper() != "POST":
        return _FREE if to_provider else None
    if _FREE_ENDINGS.search(path):
        counts_tokens = path.endswith("_tokens") and _names_a_model(as_dict(body()))
        return _FREE if to_provider or counts_tokens else None
    if readable := _readable(path, to_provider, body):
        return readable
    if _ALWAYS_BILLABLE.search(path):
        return _UNREAD
    if _BILLABLE_ENDINGS.search(path) and (to_provider or _names_a_model(as_dict(body()))):
        return _UNREAD
    if not to_provider:
        return None
    # An endpoint that is newer than this list may cost money.
    return _FREE if _FREE_RESOURCES.search(path) else _UNREAD


def model_in_url(url: str) -> str:
    """The model or deployment that Azure, Vertex, Gemini and Bedrock name in the path, or ""."""
    found = _MODEL_IN_PATH.search(unquote(address_of(url).path))
    return next(filter(None, found.groups())) if found else ""


def _readable(path: str, to_provider: bool, body: Callable[[], Any]) -> Endpoint | None:
    if path.endswith("/chat/completions"):
        return Endpoint("chat") if to_provider or _has_messages(as_dict(body())) else None
    if path.endswith(("/responses", "/responses/compact")):
        if to_provider or _asks_for_a_response(as_dict(body())):
            return Endpoint("responses", compacts=path.endswith("/compact"))
    elif path.endswith("/messages"):
        if to_provider and path.endswith("/v1/messages"):
            return Endpoint("messages")
        if _has_messages(request := as_dict(body())) and _names_a_model(request):
            return Endpoint("messages")
    elif _CLOUD_MESSAGES.search(path) and _has_messages(request := as_dict(body())) and "anthropic_version" in request:
        return Endpoint("messages")
    return None


def _names_a_model(request: Json) -> bool:
    return isinstance(request.get("model"), str)


def _has_messages(request: Json) -> bool:
    return isinstance(request.get("messages"), list)


def _asks_for_a_response(request: Json) -> bool:
    return _names_a_model(request) and any(key in request for key in ("input", "previous_response_id", "prompt"))
