"""What the models that go through an official SDK share."""

import inspect
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any

from taximeter.errors import AgentError, UsageError
from taximeter.metering.scope import served_by
from taximeter.metering.tap import parsed_of
from taximeter.models.protocol import Request
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Api, ParsedResponse

# What the SDKs' own `with_streaming_response` sends to get a body that is neither read nor parsed.
_UNPARSED_STREAM = {"headers": {"X-Stainless-Raw-Response": "stream"}}


class SdkModel(ABC):
    """The SDK sends, authenticates and retries. The body is ours, and our wire readers read the answer.

    That skips the SDK's typed request and response models, which cost more CPU than the rest of a call.
    """

    api: Api
    path: str
    provider: str | None = None
    window: int | None = None

    @abstractmethod
    async def client(self) -> Any: ...

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def raw_response_type(self) -> type: ...

    async def prepare(self) -> None:
        await self.client()

    async def complete(self, request: Request) -> ParsedResponse:
        client, content = await self.client(), _encoded(self.body(request) | request.settings)
        payload = {_keyword_for_bytes(type(client).post): content}
        url = _joined(client.base_url, self.path)
        with served_by(self.provider):
            options = _UNPARSED_STREAM if request.on_text else {}
            response = await client.post(url, cast_to=self.raw_response_type(), options=options, **payload)
        parsed = None if request.on_text else parsed_of(response.http_response)
        parsed = parsed or await self._read(response, request.on_text)
        if parsed.fault or not parsed.complete:
            raise AgentError(f"the model's answer broke off: {parsed.fault.message if parsed.fault else 'no end'}")
        return parsed

    async def _read(self, response: Any, on_text: Callable[[str], None] | None) -> ParsedResponse:
        reader = ResponseReader(self.api, response.status_code, response.headers.get("content-type", ""))
        try:
            async for chunk in response.iter_bytes():
                if (text := reader.feed(chunk)) and on_text:
                    on_text(text)
        finally:
            await response.close()
        return reader.finish()


def key_from(variable: str) -> str | None:
    """Without the newline that a pasted secret often brings along."""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has, perhaps an invisible one; paste it again")
    return key or None


def _encoded(body: dict[str, Any]) -> bytes:
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(body)
    except PydanticSerializationError:  # a tool can return text that is not valid Unicode, such as a file name
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def _joined(base_url: Any, path: str) -> str:
    """The SDK would parse the joined address anew for every call, where a whole one is found in httpx's cache."""
    return path if base_url.query else f"{str(base_url).rstrip('/')}{path}"


@cache
def _keyword_for_bytes(post: Callable[..., Any]) -> str:
    """Older SDKs take them as `body`."""
    return "content" if "content" in inspect.signature(post).parameters else "body"
