"""A request on its way to a provider: what it is, and how it is known again."""

import hashlib
import json
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from taximeter.metering.resent import Body, RecentBodies
from taximeter.records.call import Gap
from taximeter.redaction import learn_request, redact, redact_deep, redact_url
from taximeter.wire.decoding import Decoder, encoded
from taximeter.wire.endpoints import classify, could_be_a_call, model_in_url
from taximeter.wire.requests import Reading, read_request
from taximeter.wire.shapes import Endpoint, Prompt
from taximeter.wire.stream_usage import accepts_usage_option, ask_for_usage

_HEADERS_THAT_CHANGE_THE_ANSWER = ("anthropic-beta", "openai-beta")
_BOUNDARY = re.compile(r'boundary="?([^";]+)')


@dataclass(slots=True)
class Outgoing:
    """One request to a provider, from when a transport shows it until its exchange is settled."""

    endpoint: Endpoint
    method: str
    url: str
    headers: Mapping[str, str]
    body: Any
    """Parsed JSON, or None."""
    size: int
    """The body's bytes, once decompressed."""
    sensitive: bool
    """There is a key in its body."""
    digest: str | None = None
    """Stands for a body that is not JSON, such as an upload."""
    edited: bool = False

    @classmethod
    def recognise(
        cls, method: str, url: str, headers: Mapping[str, str], content: bytes, recent: RecentBodies
    ) -> Self | None:
        """None for traffic that is not a provider's. `content` is the body as it is sent."""
        undecodable = False
        if (encoding := headers.get("content-encoding")) and could_be_a_call(method, url, headers):
            decoder = Decoder(encoding)
            content = decoder.feed(content) or content
            undecodable = decoder.failed
        body: Body | None = None

        def parse() -> Body:
            nonlocal body
            return (body := body or recent.parse(content))

        endpoint = classify(method, url, headers, lambda: parse().value)
        if not (endpoint := endpoint or (Endpoint(None) if undecodable else None)):
            return None
        learn_request(url, headers)
        value, sensitive = parse().value, recent.search(parse())
        digest = _digest(content, headers) if value is None and content else None
        return cls(endpoint, method, url, headers, value, len(content), sensitive, digest)

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return ("request",) if self.endpoint.api and not isinstance(self.body, dict) else ()

    @property
    def edited_content(self) -> bytes | None:
        """The bytes to send in place of the caller's, in the caller's own encoding."""
        if not self.edited:
            return None
        return encoded(json.dumps(self.body).encode(), self.headers.get("content-encoding", ""))

    @property
    def host(self) -> str:
        return _host_and_target(self.url)[0]

    @property
    def api_name(self) -> str:
        return self.endpoint.api or redact(urlsplit(self.url).path)

    def prompt(self, earlier: Iterable[Reading] = ()) -> Prompt:
        """If it only adds to one of the `earlier` requests, only what it adds is read."""
        body = self.body if isinstance(self.body, dict) else {}
        if not body.get("model"):
            body = {**body, "model": model_in_url(self.url)}
        api = self.endpoint.api
        return read_request(api, body, earlier) if api else Prompt(model=str(body["model"]))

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
        identity: dict[str, Any] = {
            "method": sys.intern(self.method),  # The digest of these fields is remembered by their identity.
            "path": redact_url(_host_and_target(self.url)[1]),
        }
        if headers := {name: self.headers[name] for name in _HEADERS_THAT_CHANGE_THE_ANSWER if name in self.headers}:
            identity["headers"] = headers
        if self.digest:
            identity["digest"] = self.digest
        return {**identity, "body": redact_deep(self.body) if self.sensitive else self.body}

    def older_identity(self) -> dict[str, Any] | None:
        """How an upload is found in a cassette from before there were digests. A model's prompt is never found so."""
        if self.digest is None or self.endpoint.api:
            return None
        return {key: value for key, value in self.identity().items() if key != "digest"}


@lru_cache(maxsize=64)
def _host_and_target(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2], f"{parts.path}?{parts.query}" if parts.query else parts.path


def _digest(content: bytes, headers: Mapping[str, str]) -> str:
    # A form's parts are separated by a text that is new for each request.
    if boundary := _BOUNDARY.search(headers.get("content-type", "")):
        content = content.replace(boundary[1].encode(), b"")
    return hashlib.sha256(content).hexdigest()[:32]
