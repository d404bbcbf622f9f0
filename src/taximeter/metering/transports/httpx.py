"""httpx2 and httpx, and so both SDKs and most frameworks.

The seam is `_send_single_request`. It is private, but unlike httpx's transports it also sees the SDKs' aiohttp option,
and unlike `send` it sees bytes before they are buffered, and no SDK changes its behaviour when it is wrapped.
"""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import lru_cache, partial, wraps
from types import ModuleType
from typing import Any

from taximeter.batching import lull
from taximeter.metering.recording import Answer
from taximeter.metering.scope import owner
from taximeter.metering.transports.body import MeteredBody
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered
from taximeter.wire.shapes import ParsedResponse


def patch(httpx: ModuleType) -> None:
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request
    if getattr(send, "metered", False):
        return  # `httpx2.alias_httpx()` makes the two libraries one.
    stream_type = type("WatchedStream", (_WatchedStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    @wraps(send)
    def metered_send(client: Any, request: Any) -> Any:
        seen, is_unread = _read(httpx, request)
        driver = Driver(replace(seen, body=request.read()) if is_unread else seen)
        response = driver.send(
            lambda edited: send(client, _outgoing(httpx, request, edited)), partial(_canned, httpx, request)
        )
        return _watch(response, driver, stream_type) if driver.exchange else response

    @wraps(send_async)
    async def metered_send_async(client: Any, request: Any) -> Any:
        await lull()
        seen, is_unread = _read(httpx, request)
        driver = Driver(replace(seen, body=await request.aread()) if is_unread else seen)
        response = await driver.send_async(
            lambda edited: send_async(client, _outgoing(httpx, request, edited)), partial(_canned, httpx, request)
        )
        return _watch(response, driver, stream_type) if driver.exchange else response

    metered_send.metered = True  # type: ignore[attr-defined]
    httpx.Client._send_single_request = metered_send
    httpx.AsyncClient._send_single_request = metered_send_async


def parsed_of(response: Any) -> ParsedResponse | None:
    """What the meter made of an httpx response that has been read, so that it need not be parsed again."""
    return response.stream.parsed if isinstance(response.stream, _WatchedStream) else None


def _read(httpx: ModuleType, request: Any) -> tuple[HttpRequest, bool]:
    """The request, and whether its body has yet to be read from a stream."""
    head = request.method, str(request.url), _headers(request)
    if isinstance(request.stream, httpx.ByteStream):
        return HttpRequest(*head, b"".join(request.stream)), False
    return HttpRequest(*head), bool(owner()) and HttpRequest(*head).is_worth_buffering()


def _headers(message: Any) -> dict[str, str]:
    raw = message.headers.raw
    headers = dict(map(_header, raw))
    return headers if len(headers) == len(raw) else lowered(raw)


@lru_cache(maxsize=128)
def _header(raw: tuple[bytes, bytes]) -> tuple[str, str]:
    return raw[0].lower().decode("latin-1"), raw[1].decode("latin-1")


def _outgoing(httpx: ModuleType, request: Any, edited: HttpRequest | None) -> Any:
    if edited is None:
        return request
    headers = [(name, value.encode("latin-1")) for name, value in edited.headers.items()]
    return httpx.Request(
        request.method, request.url, headers=headers, content=edited.body, extensions=request.extensions
    )


def _canned(httpx: ModuleType, request: Any, answer: Answer) -> Any:
    return httpx.Response(answer.status, headers=answer.headers, stream=httpx.ByteStream(answer.body), request=request)


def _watch(response: Any, driver: Driver, stream_type: type) -> Any:
    status, headers = response.status_code, _headers(response)
    if response.is_stream_consumed:
        # A mock transport hands over a response that is already read.
        response._content = b"".join(driver.watch(status, headers, [response.content], decoded=True))
        return response
    body = driver.watch(status, headers, response.stream)
    for name in body.stale_headers:
        response.headers.pop(name, None)
    response.stream = stream_type(response.stream, body)
    return response


class _WatchedStream:
    def __init__(self, stream: Any, body: MeteredBody) -> None:
        self._stream, self._body = stream, body

    @property
    def parsed(self) -> ParsedResponse | None:
        return self._body.exchange.parsed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        yield from self._body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # httpx2 expects a generator, which it can close.
        async for chunk in self._body:
            yield chunk

    def close(self) -> None:
        self._body.close()
        self._stream.close()

    async def aclose(self) -> None:
        try:
            await self._body.aclose()
        finally:
            await self._stream.aclose()
