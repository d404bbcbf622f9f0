"""What Gemini and Bedrock share. Their own clients are not dependencies, so the requests go out on a plain one."""

import asyncio
import random
from abc import abstractmethod
from dataclasses import replace
from typing import Any

from taximeter.errors import AgentError
from taximeter.metering.backoff import retry_after
from taximeter.metering.scope import replaying
from taximeter.models.clients import shared_http_client
from taximeter.models.hosted import HostedModel, ModelError, encoded, read_answer, recorded_requests, with_settings
from taximeter.models.protocol import Fix, Request
from taximeter.wire.responses import ResponseReader
from taximeter.wire.shapes import Api, ParsedResponse

# As the Anthropic and OpenAI SDKs retry. A run tries a whole trial again after that.
_PAUSES = (0.5, 1.0)
_LONGEST_WAIT = 120.0


class CloudModel(HostedModel):
    """Sends a request and retries it while the host is busy. A replay needs no credentials and no cloud settings."""

    api: Api

    @abstractmethod
    def base_url(self) -> str:
        """The address up to the model's name."""

    @abstractmethod
    def path(self, *, stream: bool) -> str: ...

    @abstractmethod
    async def authorization(self, url: str, content: bytes) -> dict[str, str]:
        """The headers that say who sends this request."""

    async def prepare(self) -> None:
        shared_http_client()

    def foreseen_fixes(self, request: Request) -> set[Fix]:
        return {"tool_names", "no_blank_text"}

    async def send(self, request: Request) -> ParsedResponse:
        import httpx2

        url = self._url(stream=bool(request.on_text))
        content = encoded(with_settings(self.body(request), request.settings))
        pauses = iter(_PAUSES)
        while True:
            try:
                response = await self._post(url, content)
            except httpx2.TransportError as error:
                if (pause := next(pauses, None)) is None:
                    raise AgentError(f"cannot reach {self.label}: {str(error) or type(error).__name__}") from None
            else:
                parsed = await self._read(response, url, request)
                if response.is_success or not (fault := parsed.fault):
                    return parsed
                asked = retry_after(response.headers) or fault.retry_after or 0
                if fault.kind != "transient" or asked > _LONGEST_WAIT or (pause := next(pauses, None)) is None:
                    raise ModelError.of(self.label, response.status_code, fault)
                if asked:
                    await asyncio.sleep(asked)
                    continue
            await asyncio.sleep(pause * random.uniform(0.75, 1))

    def _url(self, *, stream: bool) -> str:
        path = self.path(stream=stream)
        if not replaying():
            return self.base_url() + path
        # The recorded path holds the project and the region, which a machine that only replays need not know.
        recorded = (request["path"] for request in recorded_requests() if request["path"].endswith(path))
        return f"http://127.0.0.1{next(recorded, path)}"

    async def _post(self, url: str, content: bytes) -> Any:
        client = shared_http_client()
        request = client.build_request("POST", url, content=content, headers={"content-type": "application/json"})
        if not replaying():
            request.headers.update(await self.authorization(url, content))
        return await client.send(request, stream=True)

    async def _read(self, response: Any, url: str, request: Request) -> ParsedResponse:
        import httpx2

        content_type = response.headers.get("content-type", "")
        reader = ResponseReader(self.api, response.status_code, content_type, url=url, headers=response.headers)
        try:
            return await read_answer(reader, response.aiter_bytes(), request.on_text)
        except httpx2.RequestError:
            return replace(reader.finish(cut=True), complete=False)
        finally:
            await response.aclose()
