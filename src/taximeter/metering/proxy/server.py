"""The proxy's listener, which tells requests that can be read from connections that can only be passed on."""

import asyncio
import os
import re
import socket
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from taximeter.errors import UsageError
from taximeter.metering.base_urls import base_urls
from taximeter.metering.proxy import tunnels
from taximeter.metering.proxy.routes import Route, settings_in
from taximeter.metering.proxy.upstreams import upstreams_in
from taximeter.metering.scope import Scope
from taximeter.wire.hosts import address_of

if TYPE_CHECKING:
    from taximeter.metering.proxy.forwarding import Forwarder

_BACKLOG = 1024
_LONGEST_HEAD = 2**16
_UNREADABLE = re.compile(rb"\ACONNECT |\r\nupgrade: *websocket", re.IGNORECASE)


class Proxy:
    """Serves any number of programs at once, each under a `Route` of its own, from `start` until `close`.

    It runs on one event loop, but a route may be opened from any thread.
    """

    def __init__(self) -> None:
        self._listener = _listen()
        self._origin = _origin_of(self._listener)
        self._routes: dict[str, Route] = {}
        self._relays: dict[str, list[Future[None]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._forwarder: asyncio.Task[Forwarder] | None = None

    async def start(self) -> None:
        self.start_on(asyncio.get_running_loop())

    def start_on(self, loop: asyncio.AbstractEventLoop) -> None:
        """The loop need not be running yet. Connections wait in the listener's backlog until it is."""
        self._loop = loop
        self._serve(self._listener, lambda: _FirstBytes(self._sort, self._spawn))

    async def close(self) -> None:
        await asyncio.sleep(0)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._forwarder:
            await (await self._forwarder).close()

    @contextmanager
    def route(self, scope: Scope) -> Iterator[dict[str, str]]:
        """The environment variables that send a program's calls to `scope`, until the block ends."""
        with self.switchable_route(scope) as route:
            yield route.variables

    @contextmanager
    def switchable_route(self, scope: Scope, environment: Mapping[str, str] = os.environ) -> Iterator[Route]:
        """A route for a program that serves one trial after another. `environment` is what it would run with."""
        route = self.open_route(scope, settings_in(environment))
        try:
            yield route
        finally:
            del self._routes[route.token]
            for serving in self._relays.pop(route.token):
                serving.cancel()

    def open_route(self, scope: Scope, settings: Mapping[str, str]) -> Route:
        """A route that lasts as long as the proxy."""
        if scope.meter.limits.sign_bedrock and not scope.meter.replaying and not find_spec("botocore"):
            raise UsageError("--sign-bedrock needs the extra `bedrock`: pip install 'taximeter[bedrock]'")
        # A signed request to a local server passes no HTTPS proxy. It stays valid through a port that only relays it.
        served = {upstream.variable for upstream in upstreams_in(settings, scope.meter)}
        unread = {name: url for name, url in base_urls(settings).items() if name not in served and _is_local_http(url)}
        listeners = {url: _listen() for url in set(unread.values())}
        relays = {name: _origin_of(listeners[url]) + urlsplit(url).path for name, url in unread.items()}
        route = Route(self._origin, scope, settings, relays)
        self._routes[route.token] = route
        self._relays[route.token] = [
            self._serve(listener, partial(self._streams, partial(tunnels.relay, route, url)))
            for url, listener in listeners.items()
        ]
        return route

    def _serve(self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> Future[None]:
        async def serve() -> None:
            self._keep(asyncio.current_task())
            server = await self._loop.create_server(protocol, sock=listener, backlog=_BACKLOG)
            try:
                await self._loop.create_future()
            finally:
                server.close()

        # In an empty context, so that no connection inherits the trial that happened to start the proxy.
        return Context().run(asyncio.run_coroutine_threadsafe, serve(), self._loop)

    async def _sort(self, head: bytes) -> asyncio.Protocol:
        if _UNREADABLE.search(head):
            return self._streams(partial(tunnels.tunnel, self._routes))
        self._forwarder = self._forwarder or asyncio.create_task(self._start_forwarder())
        return (await asyncio.shield(self._forwarder)).protocol()

    async def _start_forwarder(self) -> "Forwarder":
        # aiohttp is slow to import, and most programs that an agent starts call no model.
        from taximeter.metering.proxy.forwarding import Forwarder

        forwarder = Forwarder(self._origin, self._routes)
        await forwarder.start()
        return forwarder

    def _streams(self, handle: Callable[..., Coroutine[Any, Any, None]]) -> asyncio.Protocol:
        reader = asyncio.StreamReader(_LONGEST_HEAD)
        return asyncio.StreamReaderProtocol(reader, lambda *streams: self._spawn(handle(*streams)))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._keep(self._loop.create_task(work))

    def _keep(self, task: "asyncio.Task[Any] | None") -> None:
        if task:
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)


class _FirstBytes(asyncio.Protocol):
    """Reads the head of a connection's first request, and then hands the connection to the protocol that suits it."""

    def __init__(
        self, sort: Callable[[bytes], Awaitable[asyncio.Protocol]], spawn: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        self._sort, self._spawn = sort, spawn
        self._data = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._data += data
        if not self._data[:1].isalpha():
            self._transport.close()  # It is TLS, whose client would otherwise wait for an answer.
        elif b"\r\n\r\n" in self._data or len(self._data) > _LONGEST_HEAD:
            self._transport.pause_reading()
            self._spawn(self._hand_over())

    async def _hand_over(self) -> None:
        protocol = await self._sort(self._data.partition(b"\r\n\r\n")[0])
        if not self._transport.is_closing():
            self._transport.set_protocol(protocol)
            self._transport.resume_reading()
            protocol.connection_made(self._transport)
            protocol.data_received(self._data)


def _listen() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)


def _origin_of(listener: socket.socket) -> str:
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _is_local_http(url: str) -> bool:
    return url.startswith("http://") and address_of(url).is_local()
