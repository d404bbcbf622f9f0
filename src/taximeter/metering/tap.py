"""The in-process door: wraps httpx2 and httpx, so that any SDK built on them passes the pipeline.

The seam is `_send_single_request`. It is private, but unlike the transports it also sees the SDKs' aiohttp option,
and unlike `send` it sees bytes before they are buffered, and no SDK changes its behaviour when it is wrapped.
"""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Iterator
from functools import cache, wraps
from importlib import import_module
from types import ModuleType
from typing import Any

from taximeter.batching import batched
from taximeter.concurrency import running_loop
from taximeter.metering.exchange import REWRITTEN_HEADERS, Exchange, begin
from taximeter.metering.forks import watch_forks
from taximeter.metering.scope import owner
from taximeter.metering.threads import patch_threads
from taximeter.redaction import learn_environment
from taximeter.wire.shapes import ParsedResponse

_NEVER_SENT = (
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "ProxyError",
    "UnsupportedProtocol",
    "LocalProtocolError",
    "ClientConnector",
    "ClientProxyConnectionError",
    "ConnectionTimeoutError",
)

_installing = threading.Lock()


def install() -> None:
    """Start watching. The wrappers stay for good, and pass everything through while nothing is being metered."""
    learn_environment()
    with _installing:
        _install_once()


def parsed_of(response: Any) -> ParsedResponse | None:
    """What the meter made of an httpx response that has been read, so that it need not be parsed again."""
    return response.stream.parsed if isinstance(response.stream, _WatchedStream) else None


@cache
def _install_once() -> None:
    from wrapt import register_post_import_hook

    patch_threads()
    watch_forks()
    for library in ("httpx2", "httpx"):
        # The hook runs at once for a module that another thread is still loading. Importing it waits for that thread.
        register_post_import_hook(lambda module: _patch(import_module(module.__name__)), library)


def _patch(httpx: ModuleType) -> None:
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request
    if getattr(send, "metered", False):
        return  # `httpx2.alias_httpx()` makes the two libraries one
    watched = type("WatchedStream", (_WatchedStream, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    @wraps(send)
    def metered_send(client: Any, request: Any) -> Any:
        if not (exchange := _begin(httpx, request)):
            return send(client, request)
        try:
            while delay := exchange.hold(blocks_loop=running_loop() is not None):
                time.sleep(delay)
            response = _canned(httpx, exchange, request) or send(client, _outgoing(httpx, exchange, request))
        except BaseException as error:
            _failed(exchange, error)
            raise
        return _watch(response, exchange, watched)

    @wraps(send_async)
    async def metered_send_async(client: Any, request: Any) -> Any:
        if not (exchange := _begin(httpx, request)):
            return await send_async(client, request)
        try:
            while delay := await batched(exchange.hold):
                await asyncio.sleep(delay)
            response = _canned(httpx, exchange, request) or await send_async(
                client, _outgoing(httpx, exchange, request)
            )
        except BaseException as error:
            _failed(exchange, error)
            raise
        return _watch(response, exchange, watched)

    metered_send.metered = True  # type: ignore[attr-defined]
    httpx.Client._send_single_request = metered_send
    httpx.AsyncClient._send_single_request = metered_send_async


def _begin(httpx: ModuleType, request: Any) -> Exchange | None:
    if not (scope := owner()):
        return None
    try:
        content = request.content
    except httpx.RequestNotRead:
        # A redirected request has its bytes in a stream. Any other stream is an upload, and must be left alone.
        content = b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else b""
    return begin(scope, request.method, str(request.url), _headers(request), content)


def _headers(message: Any) -> dict[str, str]:
    """As `headers.items()` gives them, which is slow unless it is needed to join repeated names."""
    raw, encoding = message.headers.raw, message.headers.encoding
    headers = {name.lower().decode(encoding): value.decode(encoding) for name, value in raw}
    return headers if len(headers) == len(raw) else dict(message.headers.items())


def _outgoing(httpx: ModuleType, exchange: Exchange, request: Any) -> Any:
    if exchange.edited_body is None:
        return request
    headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
    return httpx.Request(
        request.method, request.url, headers=headers, content=exchange.edited_body, extensions=request.extensions
    )


def _canned(httpx: ModuleType, exchange: Exchange, request: Any) -> Any:
    if not (answer := exchange.answer):
        return None
    return httpx.Response(answer.status, headers=answer.headers, stream=httpx.ByteStream(answer.body), request=request)


def _watch(response: Any, exchange: Exchange, watched: type) -> Any:
    headers = _headers(response)
    if response.is_stream_consumed:
        # A mock transport hands over a response that is already read and decoded.
        headers.pop("content-encoding", None)
        exchange.respond(response.status_code, headers)
        response._content = exchange.feed(response.content) + exchange.finish()
        return response
    exchange.respond(response.status_code, headers)
    if exchange.rewrites:
        for name in REWRITTEN_HEADERS:
            response.headers.pop(name, None)
    response.stream = watched(response.stream, exchange)
    return response


def _failed(exchange: Exchange, error: BaseException) -> None:
    if isinstance(error, Exception):
        # The SDKs' aiohttp option calls any broken connection a ConnectError, even after the request went out.
        cause = error.__cause__
        name = type(cause if type(cause).__module__.startswith("aiohttp") else error).__name__
        exchange.fail(f"{name}: {error}".removesuffix(": "), sent=not name.startswith(_NEVER_SENT))
    else:
        exchange.abandon()


class _WatchedStream:
    """Shows each chunk to the pipeline on its way to the caller."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        self._stream = stream
        self._exchange = exchange

    @property
    def parsed(self) -> ParsedResponse | None:
        return self._exchange.parsed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                if passed := self._exchange.feed(chunk):
                    yield passed
        except Exception as error:
            _failed(self._exchange, error)
            raise
        if rest := self._exchange.finish():
            yield rest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                if passed := self._exchange.feed(chunk):
                    yield passed
        except Exception as error:
            _failed(self._exchange, error)
            raise
        if rest := await batched(self._exchange.finish):
            yield rest

    def close(self) -> None:
        self._exchange.abandon()
        self._stream.close()

    async def aclose(self) -> None:
        self._exchange.abandon()
        await self._stream.aclose()
