"""DSPy's own HTTP client, lm15, which writes to sockets itself."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from functools import partial, wraps
from types import ModuleType
from typing import Any

from taximeter.metering.recording import Answer
from taximeter.metering.transports.body import MeteredBody
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered


def patch(lm15: ModuleType) -> None:
    send, send_async = lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport._do_stream

    @wraps(send)
    def metered_send(transport: Any, request: Any) -> Any:
        driver = Driver(_read(request))
        response = driver.send(
            lambda edited: send(transport, _outgoing(request, edited)),
            lambda answer: _canned(lm15.TransportResponse, answer, iter([answer.body]), lambda _: None),
        )
        return _watch(response, driver, _release) if driver.exchange else response

    @wraps(send_async)
    async def metered_send_async(transport: Any, request: Any) -> Any:
        driver = Driver(_read(request))
        response = await driver.send_async(
            lambda edited: send_async(transport, _outgoing(request, edited)),
            lambda answer: _canned(lm15.AsyncTransportResponse, answer, _once(answer.body), lambda _: asyncio.sleep(0)),
        )
        return _watch(response, driver, _release_async) if driver.exchange else response

    lm15.StdlibTransport.stream, lm15.StdlibAsyncTransport._do_stream = metered_send, metered_send_async


def _read(request: Any) -> HttpRequest:
    return HttpRequest(request.method, request.url, lowered(request.headers), request.body or b"")


def _outgoing(request: Any, edited: HttpRequest | None) -> Any:
    return replace(request, headers=list(edited.headers.items()), body=edited.body) if edited else request


def _canned(response_type: type, answer: Answer, chunks: Any, release: Callable[[bool], object]) -> Any:
    headers = list(answer.headers.items())
    return response_type(
        status=answer.status, reason="", headers=headers, http_version="HTTP/1.1", chunks=chunks, release=release
    )


async def _once(body: bytes) -> AsyncIterator[bytes]:
    yield body


def _watch(response: Any, driver: Driver, release: Callable[..., Any]) -> Any:
    body = driver.watch(response.status, lowered(response.headers), response._chunks, decoded=True)
    response.headers = [pair for pair in response.headers if pair[0].lower() not in body.stale_headers]
    response._chunks, response._release = body, partial(release, body, response._release)
    return response


def _release(body: MeteredBody, release: Any, body_consumed: bool) -> None:
    body.close()
    release(body_consumed)


async def _release_async(body: MeteredBody, release: Any, body_consumed: bool) -> None:
    try:
        await body.aclose()
    finally:
        await release(body_consumed)
