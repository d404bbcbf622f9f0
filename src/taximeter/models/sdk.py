"""What the models that go through an official SDK share."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from taximeter.metering.scope import served_by
from taximeter.metering.transports.httpx import parsed_of
from taximeter.models.hosted import HostedModel, ModelError, encoded, read_answer
from taximeter.models.protocol import Request
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Api, Fault, ParsedResponse

# What the SDKs' own `with_streaming_response` sends to get a body that is neither read nor parsed.
_UNPARSED_STREAM = {"headers": {"X-Stainless-Raw-Response": "stream"}}


class SdkModel(HostedModel):
    """The SDK sends, authenticates and retries. The body is ours, and our wire readers read the answer.

    That skips the SDK's typed request and response models, which cost more CPU than the rest of a call.
    """

    sdk: str
    """The SDK's module, which is slow to import."""
    provider: str | None = None

    @abstractmethod
    async def client(self) -> Any: ...

    @abstractmethod
    def endpoint(self, request: Request) -> tuple[Api, str]:
        """The API for this request, and its path under the base URL."""

    async def prepare(self) -> None:
        await self.client()

    async def send(self, request: Request) -> ParsedResponse:
        client, sdk, (api, path) = await self.client(), import_module(self.sdk), self.endpoint(request)
        payload = {_keyword_for_bytes(type(client).post): encoded(self.body(request))}
        url, options = _joined(client.base_url, path), _UNPARSED_STREAM if request.on_text else {}
        try:
            with served_by(self.provider):
                response = await client.post(url, cast_to=sdk.AsyncAPIResponse[bytes], options=options, **payload)
        except sdk.APIStatusError as error:
            raise self._explained(error, api) from None
        if not request.on_text and (parsed := parsed_of(response.http_response)):
            return parsed
        reader = ResponseReader(api, response.status_code, response.headers.get("content-type", ""))
        try:
            return await read_answer(reader, response.iter_bytes(), request.on_text)
        finally:
            await response.close()

    def _explained(self, error: Any, api: Api) -> ModelError:
        reader = ResponseReader(api, error.status_code, "")
        reader.feed(error.response.content if error.body else b"")
        fault = reader.finish().fault or Fault("request", error.message)
        sdk_error: type = type(error)
        return _also(sdk_error).of(self.label, error.status_code, fault, response=error.response, body=error.body)


@cache
def _also(sdk_error: type) -> type[ModelError]:
    """Programs catch the SDK's own errors around `Agent.send`, so ours are of that class too."""
    return type("ModelError", (ModelError, sdk_error), {"__module__": ModelError.__module__})


def _joined(base_url: Any, path: str) -> str:
    """The SDK would parse the joined address anew for every call, where a whole one is found in httpx's cache."""
    return path if base_url.query else f"{str(base_url).rstrip('/')}{path}"


@cache
def _keyword_for_bytes(post: Callable[..., Any]) -> str:
    """Older SDKs take them as `body`."""
    return "content" if "content" in inspect.signature(post).parameters else "body"
