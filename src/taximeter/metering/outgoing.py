"""A request on its way to a provider: what it is, and how it is known again."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self
from urllib.parse import urlsplit

from taximeter.redaction import holds_secret, learn_request, redact, redact_deep
from taximeter.wire.edits import accepts_usage_option, ask_for_usage
from taximeter.wire.endpoints import classify, model_in_url
from taximeter.wire.requests import read_request
from taximeter.wire.shapes import Endpoint, Prompt

_HEADERS_THAT_CHANGE_THE_ANSWER = ("anthropic-beta", "openai-beta")


@dataclass(slots=True)
class Outgoing:
    endpoint: Endpoint
    method: str
    url: str
    headers: Mapping[str, str]
    body: Any
    """Parsed JSON, or None."""
    size: int
    sensitive: bool
    """There is a key in its body."""
    edited: bool = False

    @classmethod
    def recognise(cls, method: str, url: str, headers: Mapping[str, str], content: bytes) -> Self | None:
        """None for traffic that is not a provider's."""
        if not (endpoint := classify(method, url, headers, partial(_parsed, content))):
            return None
        learn_request(url, headers)
        sensitive = holds_secret(content.decode(errors="replace"))
        return cls(endpoint, method, url, headers, _parsed(content), len(content), sensitive)

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]

    @property
    def api_name(self) -> str:
        return self.endpoint.api or redact(urlsplit(self.url).path)

    def prompt(self) -> Prompt:
        body = self.body if isinstance(self.body, dict) else {}
        if not body.get("model"):
            body = {**body, "model": model_in_url(self.url)}
        return read_request(self.endpoint.api, body) if self.endpoint.api else Prompt(model=str(body["model"]))

    def replace_body(self, body: dict[str, Any]) -> None:
        self.edited = self.edited or body != self.body
        self.body = body

    def ask_for_usage(self) -> bool:
        """Ask a Chat stream for its usage, unless the caller did, the host would refuse, or the body is signed."""
        is_signed = self.headers.get("authorization", "").startswith("AWS4")
        if self.endpoint.api != "chat" or is_signed or not isinstance(self.body, dict):
            return False
        if (body := ask_for_usage(self.body)) is None or not accepts_usage_option(self.url):
            return False
        self.replace_body(body)
        return True

    def identity(self) -> dict[str, Any]:
        """The whole request less host, port and keys, as cassettes hold it."""
        parts = urlsplit(self.url)
        path = redact(f"{parts.path}?{parts.query}" if parts.query else parts.path)
        identity: dict[str, Any] = {"method": self.method, "path": path}
        if headers := {name: self.headers[name] for name in _HEADERS_THAT_CHANGE_THE_ANSWER if name in self.headers}:
            identity["headers"] = headers
        return {**identity, "body": redact_deep(self.body) if self.sensitive else self.body}


def _parsed(content: bytes) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError):
        return None
