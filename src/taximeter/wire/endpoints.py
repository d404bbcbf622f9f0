"""Telling a model call from other traffic."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from taximeter.wire.apis.protocol import Post
from taximeter.wire.apis.registry import APIS
from taximeter.wire.hosts import address_of
from taximeter.wire.lenient_json import Json
from taximeter.wire.shapes import Api, Endpoint

_FREE = Endpoint(None, billable=False)
_UNREAD = Endpoint(None, billable=True)
_FITS_EVERY_API = {"model": "", "messages": [], "input": "", "anthropic_version": ""}

_SDK_AGENT = re.compile(
    r"(?:Async)?(?:Anthropic\w*|(?:Azure|Bedrock)?OpenAI|Groq|Cerebras|Agents)/(?:Python|JS|Go|Java)"
)

_FREE_ENDINGS = re.compile(
    r"(?:/count[_-]tokens(?::rawPredict)?|:co(?:unt|mpute)Tokens|/input_tokens|/moderations|/(?:de)?tokenize|/cancel|/token"
    r"|/api/(?:show|pull|push|create|copy|me))$"
)
_FREE_RESOURCES = re.compile(
    r"/(?:files|uploads|vector_stores|traces|threads|assistants|conversations|skills|organizations?|models"
    r"|chat/completions|client_secrets)(?:/[^:]*)?$"
)
# This path is a model's whatever the host.
_ALWAYS_BILLABLE = re.compile(r"/model/.+/invoke-with-response-stream$")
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
    post = Post(address, headers, to_provider, body)
    if _FREE_ENDINGS.search(path):
        counts_tokens = path.endswith("_tokens") and post.names_a_model
        return _FREE if to_provider or counts_tokens else None
    if readable := _readable(post):
        return readable
    if _ALWAYS_BILLABLE.search(path) or (_BILLABLE_ENDINGS.search(path) and (to_provider or post.names_a_model)):
        return _UNREAD
    if not to_provider:
        return None
    # An endpoint that is newer than this list may cost money.
    return _FREE if _FREE_RESOURCES.search(path) else _UNREAD


def could_be_a_call(method: str, url: str, headers: Mapping[str, str]) -> bool:
    """Whether some body would make this a provider's request. It is for when the body cannot be seen."""
    return classify(method, url, headers, lambda: _FITS_EVERY_API) is not None


def api_at(path: str, body: Json) -> Api | None:
    """The API of a request that is known to be a provider's, such as one in a cassette."""
    endpoint = _readable(Post(address_of(path), {}, True, lambda: body))
    return endpoint.api if endpoint else None


def model_in_url(url: str) -> str:
    """The model or deployment that Azure, Vertex, Gemini and Bedrock name in the path, or ""."""
    return address_of(url).model()


def _readable(post: Post) -> Endpoint | None:
    for api in APIS.values():
        if endpoint := api.match(post):
            return endpoint
    return None
