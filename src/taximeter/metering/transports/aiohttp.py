"""aiohttp, and so aiobotocore and google-genai's async client.

The seam is a client middleware, added last, so that it sees each request as the caller's own middlewares left it.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, wraps
from http import HTTPStatus
from types import ModuleType, SimpleNamespace
from typing import Any

from taximeter.metering.recording import Answer
from taximeter.metering.scope import owner
from taximeter.metering.transports.body import MeteredBody
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered

_BUFFER_SIZE = 2**16


def patch(aiohttp: ModuleType) -> None:
    request = aiohttp.ClientSession._request

    @wraps(request)
    async def metered_request(session: Any, *args: Any, **options: Any) -> Any:
        given, decodes = options.get("middlewares"), options.get("auto_decompress")
        ours = partial(_middleware, aiohttp, session.auto_decompress if decodes is None else decodes)
        options["middlewares"] = (*(session._middlewares or () if given is None else given), ours)
        return await request(session, *args, **options)

    aiohttp.ClientSession._request = metered_request


async def _middleware(aiohttp: ModuleType, decodes: bool, request: Any, send: Callable[[Any], Awaitable[Any]]) -> Any:
    async def live(edited: HttpRequest | None) -> Any:
        if edited:
            request.compress = request.chunked = None
            await request.update_body(edited.body)
            request.headers.clear()
            request.headers.update(edited.headers)
        return await send(request)

    driver = Driver(await _read(aiohttp, request))
    response = await driver.send_async(live, partial(_canned, aiohttp, request))
    if driver.exchange:
        source = response.content
        body = driver.watch(response.status, lowered(response.raw_headers), source.iter_any(), decoded=decodes)
        if body.stale_headers:
            _set_headers(
                response, [pair for pair in response.headers.items() if pair[0].lower() not in body.stale_headers]
            )
        response.content = _reader_type(aiohttp)(source, body)
    return response


async def _read(aiohttp: ModuleType, request: Any) -> HttpRequest:
    headers = lowered(request.headers.items())
    if request.compress:
        headers.pop("content-encoding", None)  # aiohttp has yet to compress the body.
    seen = HttpRequest(request.method, str(request.url), headers)
    if not (request.body and owner() and (isinstance(request.body, aiohttp.BytesPayload) or seen.is_worth_buffering())):
        return seen
    # A payload keeps what `as_bytes` has read, so it can still be sent.
    return replace(seen, body=bytes(await request.body.as_bytes()))


def _canned(aiohttp: ModuleType, request: Any, answer: Answer) -> Any:
    loop = asyncio.get_running_loop()
    options: dict[str, Any] = {"writer": None, "continue100": None, "timer": None, "traces": [], "loop": loop}
    if "stream_writer" in inspect.signature(aiohttp.ClientResponse).parameters:
        options["stream_writer"] = SimpleNamespace(output_size=0)
    response = request.response_class(
        request.method, request.original_url, request_info=request.request_info, session=request.session, **options
    )
    response.version, response.status = aiohttp.HttpVersion11, answer.status
    response.reason = next((status.phrase for status in HTTPStatus if status == answer.status), "")
    _set_headers(response, list(answer.headers.items()))
    response.content = aiohttp.StreamReader(_NoFlowControl(), _BUFFER_SIZE, loop=loop)
    response.content.feed_data(answer.body)
    response.content.feed_eof()
    return response


def _set_headers(response: Any, headers: list[tuple[str, str]]) -> None:
    from multidict import CIMultiDict, CIMultiDictProxy

    response._headers = CIMultiDictProxy(CIMultiDict(headers))
    response._raw_headers = tuple((name.encode(), value.encode(errors="surrogateescape")) for name, value in headers)
    for name in ("headers", "raw_headers"):
        response._cache.pop(name, None)


class _NoFlowControl:
    """The protocol of a reader that no socket feeds."""

    _reading_paused = False

    def pause_reading(self) -> None: ...

    def resume_reading(self, **options: Any) -> None: ...


@cache
def _reader_type(aiohttp: ModuleType) -> type:
    class MeteredReader(aiohttp.StreamReader):  # type: ignore[misc,name-defined]
        """Where aiohttp's reader would wait for the socket, this one takes the next chunk from the meter."""

        def __init__(self, source: Any, body: MeteredBody) -> None:
            super().__init__(_NoFlowControl(), source.get_read_buffer_limits()[0], loop=asyncio.get_running_loop())
            self._source, self._body = source, body

        async def _wait(self, func_name: str) -> None:
            if chunk := await anext(self._body, b""):
                self.feed_data(chunk)
            else:
                self.feed_eof()

        def set_exception(self, error: BaseException, *cause: Any) -> None:
            # This is how a response tells its reader that the caller has closed it.
            rest = b""
            with suppress(Exception):
                rest = self._source.read_nowait()
            self._body.close_with(rest)
            self._source.set_exception(error, *cause)
            super().set_exception(error, *cause)

    return MeteredReader
