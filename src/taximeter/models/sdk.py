"""What the models that go through an official SDK share."""

import json
from abc import ABC, abstractmethod
from typing import Any

from taximeter.errors import AgentError
from taximeter.metering.scope import served_by
from taximeter.models.protocol import Request
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Api, Reading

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

    async def complete(self, request: Request) -> Reading:
        client, body = await self.client(), _without_surrogates(self.body(request) | request.settings)
        with served_by(self.provider):
            options = _UNPARSED_STREAM if request.on_text else {}
            response = await client.post(self.path, body=body, cast_to=self.raw_response_type(), options=options)
        reader = ResponseReader(self.api, response.status_code, response.headers.get("content-type", ""))
        try:
            async for chunk in response.iter_bytes():
                if (text := reader.feed(chunk)) and request.on_text:
                    request.on_text(text)
        finally:
            await response.close()
        reading = reader.finish()
        if reading.fault or not reading.complete:
            raise AgentError(f"the model's answer broke off: {reading.fault.message if reading.fault else 'no end'}")
        return reading


def _without_surrogates(body: dict[str, Any]) -> Any:
    """A tool can return text that is not valid Unicode, such as a file name, which the SDKs cannot encode."""
    text = json.dumps(body, ensure_ascii=False)
    cleaned = text.encode(errors="replace").decode()
    return body if cleaned == text else json.loads(cleaned)
