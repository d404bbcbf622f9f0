"""A response's body on its way through the pipeline, and how an error ends its exchange."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

from taximeter.batching import batched, lull
from taximeter.concurrency import running_loop, start_daemon
from taximeter.metering.exchange import REWRITTEN_HEADERS, Exchange

_USAGE_SECONDS = 2.0
_NEVER_SENT = (
    "ConnectError",
    "ConnectTimeout",
    "PoolTimeout",
    "ProxyError",
    "UnsupportedProtocol",
    "LocalProtocolError",
    "ClientConnector",
    "ClientProxyConnectionError",
    "ClientHttpProxyError",
    "InvalidURL",
    "ConnectionTimeoutError",
    "NewConnectionError",
    "NameResolutionError",
    "ConnectionRefusedError",
    "SSLCertVerificationError",
    "gaierror",
)


class MeteredBody:
    """Shows each chunk of a response to the pipeline on its way to the caller. Iterate it as its source is iterated.

    It is no generator, because a caller may cancel one read and then read on.
    """

    def __init__(self, exchange: Exchange, chunks: Any, length: int | None) -> None:
        self.exchange = exchange
        self.stale_headers = REWRITTEN_HEADERS if exchange.rewrites else ()
        """The transport must drop these from the response, since they no longer describe the body."""
        self._ended = self._closed = False
        self._source, self._length, self._received = chunks, length, 0
        self._chunks: Any = None
        self._ready = b""

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    def __next__(self) -> bytes:
        self._chunks = self._chunks or iter(self._source)
        while self._wants_more():
            self.exchange.expect_chunk()
            try:
                chunk = next(self._chunks, None)
            except Exception as error:
                end_with(self.exchange, error)
                raise
            if self._feed(chunk):
                self._finish()
        if not self._ready:
            raise StopIteration
        return self._take()

    async def __anext__(self) -> bytes:
        self._chunks = self._chunks or aiter(self._source)
        while self._wants_more():
            self.exchange.expect_chunk()
            try:
                chunk = await anext(self._chunks, None)
            except Exception as error:
                end_with(self.exchange, error)
                raise
            if self._feed(chunk):
                await lull()
                await batched(self._finish)
        if not self._ready:
            raise StopAsyncIteration
        return self._take()

    def close(self, then: Callable[[], object] = lambda: None) -> None:
        """The caller has stopped reading. `then` is called once nothing here reads the source any more.

        Many callers leave at the stop reason, just before the usage. The rest is then read, so that the call is priced.
        """
        if not self._reads_on():
            self.exchange.abandon()
            then()
            return
        done = threading.Event()

        def read_on() -> None:
            with suppress(Exception):
                for _ in self:
                    pass
            with suppress(Exception):
                then()
            done.set()

        # In a thread, because a blocking read cannot be given a shorter timeout than its library's.
        start_daemon(read_on)
        done.wait(_USAGE_SECONDS)
        self.exchange.abandon()

    async def aclose(self) -> None:
        try:
            if running_loop() and self._reads_on():
                with suppress(Exception):
                    async with asyncio.timeout(_USAGE_SECONDS):
                        async for _ in self:
                            pass
        finally:
            self.exchange.abandon()

    def close_with(self, rest: bytes) -> None:
        """For a library that cannot wait while it closes. `rest` is what it had already received."""
        if rest and self._reads_on():
            self._feed(rest)
        self.exchange.abandon()

    def _reads_on(self) -> bool:
        was_closed, self._closed = self._closed, True
        return not (was_closed or self._ended) and self.exchange.awaits_usage

    def _feed(self, chunk: bytes | None) -> bool:
        """Whether the source has ended."""
        if chunk is not None:
            self._ready += self.exchange.feed(chunk)
            self._received += len(chunk)
        return chunk is None

    def _wants_more(self) -> bool:
        # A caller that knows the length never reads past the last byte, so that byte waits for the end of the call.
        return not self._ended and (not self._ready or self._received == self._length)

    def _finish(self) -> None:
        self._ended = True
        self._ready += self.exchange.finish()

    def _take(self) -> bytes:
        ready, self._ready = self._ready, b""
        return ready


def end_with(exchange: Exchange, error: BaseException) -> None:
    if not isinstance(error, Exception):
        exchange.abandon()
        return
    # The SDKs' aiohttp option calls any broken connection a ConnectError, even after the request went out.
    cause = error.__cause__
    name = type(cause if type(cause).__module__.startswith("aiohttp") else error).__name__
    exchange.fail(f"{name}: {error}".removesuffix(": "), sent=not name.startswith(_NEVER_SENT))
