"""The watch beneath the HTTP libraries, which finds the unseen calls of this process.

It looks at name look-ups, at connects, and at what is written. Writes give away a connection that goes through a proxy,
that was opened by its IP address, or that an earlier trial left open. Python's audit hooks would not do: they see no
writes, they fire only after `connect` has resolved a name, and they slow down every other audited operation.
"""

import _socket
import asyncio
import os
import re
import socket
import ssl
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from taximeter.metering import unseen
from taximeter.metering.child_meter import in_parent
from taximeter.metering.claims import current_claim
from taximeter.metering.scope import Scope, owner
from taximeter.metering.transports.driver import HttpRequest, parsed_head
from taximeter.metering.trial_meter import TrialMeter
from taximeter.wire.endpoints import classify
from taximeter.wire.hosts import Address, address_of

_REQUEST_LINE = re.compile(rb"(?:POST|GET|CONNECT) \S+ HTTP/1|PRI \* HTTP/2")
_LONGEST_HEAD = 2**14
_GRPC_MODEL_METHOD = re.compile(
    rb"/google\.ai\.generativelanguage\.|/google\.cloud\.aiplatform\..*Prediction|/xai_api\."
)

# The server of the connection that is being opened, once it has been reported. asyncio keeps copies of the context
# for as long as the connection lives, so this is a list, which can be emptied in all of them.
_opening: ContextVar[list[unseen.Server] | None] = ContextVar("taximeter_opening", default=None)
# The open connections to providers that no transport has accounted for.
_unseen_connections: WeakKeyDictionary[Any, unseen.Server] = WeakKeyDictionary()
# The hosts that each trial has reported, and how many of its connections to them have yet to carry a request.
_reported: WeakKeyDictionary[TrialMeter, Counter[str]] = WeakKeyDictionary()


def watch_sockets() -> None:
    _wrap(_socket, "getaddrinfo", _before_look_up)
    for name in ("gethostbyname", "gethostbyname_ex"):
        _wrap(_socket, name, _before_look_up)
        setattr(socket, name, getattr(_socket, name))
    _wrap(asyncio.BaseEventLoop, "getaddrinfo", lambda loop, *args, **kwargs: _before_look_up(*args, **kwargs))
    for name in ("connect", "connect_ex"):
        setattr(socket.socket, name, _watched_connect(getattr(socket.socket, name)))
    _watch_create_connection()
    for kind, names in (socket.socket, "send sendall"), (ssl.SSLSocket, "send write"), (ssl.SSLObject, "write"):
        for name in names.split():
            setattr(kind, name, _watched_write(getattr(kind, name)))


def watch_grpc(channels: ModuleType) -> None:
    """gRPC opens its sockets in C, so its calls are watched instead."""
    for name, kind in vars(channels).items():
        if name.endswith("MultiCallable"):
            for method in {"__call__", "with_call", "future"} & vars(kind).keys():
                _wrap(kind, method, _before_grpc_call)
    if channels.__name__.startswith("grpc.aio"):
        _wrap(channels.Channel, "__init__", lambda self, target, *_, **__: vars(self).update(_taximeter_target=target))


def _wrap(holder: Any, name: str, before: Callable[..., None]) -> None:
    function = getattr(holder, name)

    def watched(*args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return function(*args, **kwargs)

    async def watched_async(*args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return await function(*args, **kwargs)

    setattr(holder, name, wraps(function)(watched_async if iscoroutinefunction(function) else watched))


def _watch_create_connection() -> None:
    """These two know the host's name, which `connect` is no longer told."""
    create, create_async = socket.create_connection, asyncio.BaseEventLoop.create_connection

    @wraps(create)
    def create_connection(address: Any, *args: Any, **kwargs: Any) -> Any:
        with _connecting(*address[:2]):
            return create(address, *args, **kwargs)

    @wraps(create_async)
    async def create_connection_async(
        loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **kwargs: Any
    ) -> Any:
        with _connecting(host, port):
            return await create_async(loop, protocol_factory, host, port, **kwargs)

    socket.create_connection = create_connection
    asyncio.BaseEventLoop.create_connection = create_connection_async  # type: ignore[method-assign,assignment]


def _watched_connect(connect: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(connect)
    def watched(sock: socket.socket, address: Any) -> Any:
        if not (isinstance(address, tuple) and len(address) > 1 and sock.type == socket.SOCK_STREAM):
            return connect(sock, address)
        with _connecting(*address[:2]):
            if opening := _opening.get():
                _unseen_connections[sock] = opening[0]
            return connect(sock, address)

    return watched


def _watched_write(write: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(write)
    def watched(connection: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        claim = current_claim.get()
        if not (claim and claim.metered):
            if isinstance(data, bytes | bytearray | memoryview) and _REQUEST_LINE.match(data):
                _before_request(connection, bytes(data[:_LONGEST_HEAD]))
            elif _unseen_connections and (server := _unseen_connections.get(connection)):
                _before_more_data(server)
        return write(connection, data, *args, **kwargs)

    return watched


def _unaccounted(host: Any, port: Any) -> unseen.Server | None:
    """The server, if it serves models and no transport is sending a request to it."""
    if not host or not isinstance(host, str | bytes):
        return None
    host = host.decode("latin-1") if isinstance(host, bytes) else host
    port = int(port) if str(port).isdecimal() else {"http": 80, "https": 443}.get(port)
    if _is_claimed(host, port) or not unseen.serves_models(owner(), host, port):
        return None
    return host, port


def _is_claimed(host: str, port: int | None) -> bool:
    claim = current_claim.get()
    return bool(claim and (claim.covers_connection(host.lower(), port) or _is_outbound_proxy(host, port)))


def _is_outbound_proxy(host: str, port: int | None) -> bool:
    """It may also be a base URL's server, as it is when this whole process runs under `taximeter trace`."""
    urls = filter(None, map(os.environ.get, ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")))
    return (unseen.canonical(host), port) in map(unseen.server_of, urls)


def _before_look_up(host: Any = None, port: Any = None, *args: Any, **kwargs: Any) -> None:
    """A look-up costs nothing, so it is not traced. But it does leave the machine, so it is refused as a call is."""
    if (scope := owner()) and (server := _unaccounted(host, port)) and not Address(server[0]).is_local():
        _tell(scope, unseen.refusal, server)


@contextmanager
def _connecting(host: Any, port: Any) -> Iterator[None]:
    if _opening.get() or not (server := _unaccounted(host, port)):
        yield
        return
    if scope := owner():
        _report(scope, server, requests_to_come=1)
    _opening.set(opening := [server])
    try:
        yield
    finally:
        opening.clear()


def _before_request(connection: Any, head: bytes) -> None:
    tls_name = getattr(connection, "server_hostname", None)
    if head.startswith(b"PRI"):
        if server := _unaccounted(tls_name, 443):
            _unseen_connections[connection] = server
            _before_more_data(server)
        return
    method, target, headers = parsed_head(head.partition(b"\r\n\r\n")[0])
    scheme = "https" if tls_name or method == "CONNECT" else "http"
    if "://" not in target[:8]:
        target = f"{scheme}://{target}" if method == "CONNECT" else f"{scheme}://{headers.get('host', '')}{target}"
    address = address_of(target)
    server = address.host, unseen.server_of(target)[1]
    if _is_claimed(*server) or not _may_reach_a_model(HttpRequest(method, target, headers), server):
        return
    _unseen_connections[connection] = server
    if not (scope := owner()):
        return
    to_come = _reported.setdefault(scope.meter, Counter())
    if method == "CONNECT":
        _report(scope, server, requests_to_come=1)
    elif to_come[host := unseen.canonical(server[0])] > 0:
        to_come[host] -= 1
    else:
        _report(scope, server)


def _may_reach_a_model(request: HttpRequest, server: unseen.Server) -> bool:
    if request.method != "POST":
        return (request.method == "CONNECT" or "upgrade" in request.headers) and bool(_unaccounted(*server))
    if _unaccounted(*server):
        return request.could_be_a_call()
    # On any other host, only what is a model call whatever its body holds.
    endpoint = classify("POST", request.url, request.headers, lambda: None)
    return bool(endpoint and endpoint.billable) or address_of(request.url).path.endswith("/chat/completions")


def _before_more_data(server: unseen.Server) -> None:
    """Where one request ends cannot be told, so each trial that writes to the connection reports it once."""
    scope = owner()
    if scope and not _is_claimed(*server) and unseen.canonical(server[0]) not in _reported.get(scope.meter, ()):
        _report(scope, server)


def _before_grpc_call(rpc: Any, *args: Any, **kwargs: Any) -> None:
    if not (scope := owner()):
        return
    target = getattr(rpc, "_target", None) or getattr(getattr(rpc, "_python_channel", None), "_taximeter_target", "")
    target = (target.decode() if isinstance(target, bytes) else target).rpartition("/")[2]
    server = address_of(f"https://{target}").host or "a gRPC server", unseen.server_of(f"https://{target}")[1]
    if _GRPC_MODEL_METHOD.match(getattr(rpc, "_method", b"")) or _unaccounted(*server):
        _tell(scope, unseen.report, server, "use the client's REST transport")


def _report(scope: Scope, server: unseen.Server, requests_to_come: int = 0) -> None:
    _tell(scope, unseen.report, server)
    _reported.setdefault(scope.meter, Counter())[unseen.canonical(server[0])] += requests_to_come


def _tell(
    scope: Scope,
    verdict: Callable[[Scope, str, str], str | None],
    server: unseen.Server,
    advice: str = "use a client built on httpx, requests, urllib3, aiohttp or http.client, and no WebSocket",
) -> None:
    what = f"a connection to {unseen.named(server)} from {unseen.origin()}"
    if message := in_parent(verdict, scope, what, advice):
        raise ConnectionRefusedError(f"taximeter: {message}")
