"""Connections that the proxy passes on without reading them. One that leads to a provider is an unseen call."""

import asyncio
import json
import re
import ssl
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit
from weakref import WeakSet

from taximeter.metering import unseen
from taximeter.metering.claims import Claim
from taximeter.metering.proxy.routes import NO_SUCH_ROUTE, Route, locate
from taximeter.metering.transports.driver import parsed_head
from taximeter.metering.trial_meter import TrialMeter
from taximeter.wire.hosts import Address, address_of

_END_OF_HEAD = b"\r\n\r\n"
_READ_SIZE = 2**16
_BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)
_USE_THE_VARIABLES = (
    "have it take its base URL from the environment (such as ANTHROPIC_BASE_URL or OPENAI_BASE_URL), "
    "or, if this was no model call, add the host to NO_PROXY"
)
_SIGN_BEDROCK = "pass --sign-bedrock, and give boto3 AWS credentials rather than a bearer token"

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _RefusedError(Exception):
    pass


class _UnseenConnection:
    """Reports a connection once to each trial that uses it, since a long-lived program keeps connections open."""

    def __init__(self, routes: Sequence[Route], what: str, advice: str) -> None:
        self._routes, self._what, self._advice = routes, what, advice
        self._reported: WeakSet[TrialMeter] = WeakSet()

    def report(self) -> None:
        refusals = []
        for scope in filter(None, (route.owner() for route in self._routes)):
            if scope.meter not in self._reported:
                self._reported.add(scope.meter)
                refusals.append(unseen.report(scope, self._what, self._advice))
        if refusal := next(filter(None, refusals), None):
            raise _RefusedError(refusal)


def route_named_in(headers: Mapping[str, str], routes: Mapping[str, Route]) -> Route | None:
    """The route whose token is the password in `HTTPS_PROXY`."""
    with suppress(ValueError):
        credentials = b64decode(headers.get("proxy-authorization", "").rpartition(" ")[2]).decode()
        return routes.get(credentials.rpartition(":")[2])
    return None


async def tunnel(routes: Mapping[str, Route], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Serve a CONNECT, or a WebSocket to one of the base URLs."""
    with closing(writer), suppress(*_BROKEN):
        head = await reader.readuntil(_END_OF_HEAD)
        method, target, headers = parsed_head(head.removesuffix(_END_OF_HEAD))
        try:
            if method == "CONNECT":
                upstream, report = await _connect(routes, target, headers)
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                upstream, report = await _upgrade(routes, target, head)
        except _RefusedError as refusal:
            writer.write(_error("403 Forbidden", str(refusal)))
        except _BROKEN as error:
            writer.write(_error("502 Bad Gateway", f"{type(error).__name__}: {error}"))
        else:
            await _pipe((reader, writer), upstream, report)


async def relay(route: Route, url: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Pass a connection on to the local server at `url`, byte for byte."""
    what = f"a signed request to {unseen.named(unseen.server_of(url))} from a program"
    report = _UnseenConnection([route], what, _SIGN_BEDROCK).report
    with closing(writer), suppress(*_BROKEN):
        try:
            report()
        except _RefusedError as refusal:
            await reader.read(_READ_SIZE)
            writer.write(_error("403 Forbidden", str(refusal)))
        else:
            await _pipe((reader, writer), await _open(url, None), report)


async def _connect(
    routes: Mapping[str, Route], target: str, headers: Mapping[str, str]
) -> tuple[Streams, Callable[[], None]]:
    url, route = f"https://{target}", route_named_in(headers, routes)
    # Browsers leave the password out. Theirs could be any program's connection, and gets no use of the user's own.
    candidates = [route] if route else [each for each in list(routes.values()) if each.scope]
    if not route and ("proxy-authorization" in headers or not routes):
        raise _RefusedError(NO_SUCH_ROUTE)
    proxy = (route or list(routes.values())[-1]).outbound_proxy(url)
    if proxy and not route:
        proxy = re.sub(r"//.*@", "//", proxy)
    server = unseen.server_of(url)
    watching = [each for each in candidates if unseen.serves_models(each.owner(), *server, each.settings)]
    client = f" ({agent[:40]})" if (agent := headers.get("user-agent")) else ""
    advice = (
        _SIGN_BEDROCK
        if "bedrock" in server[0] and not any(each.sign_bedrock for each in watching)
        else _USE_THE_VARIABLES
    )
    report = _UnseenConnection(
        watching, f"a connection to {unseen.named(server)} from a program{client}", advice
    ).report
    report()
    return await _open(url, proxy), report


async def _upgrade(routes: Mapping[str, Route], target: str, head: bytes) -> tuple[Streams, Callable[[], None]]:
    route, upstream, rest = locate(routes, target)
    if not (route and upstream and (url := upstream.url_for(rest))):
        raise _RefusedError(NO_SUCH_ROUTE)
    what = f"a WebSocket to {unseen.named(unseen.server_of(url))} from a program"
    report = _UnseenConnection([route], what, "use the provider's HTTP API").report
    report()
    parts = urlsplit(url)
    reader, writer = await _open(url, route.outbound_proxy(url))
    if parts.scheme == "https":
        await writer.start_tls(ssl.create_default_context(), server_hostname=parts.hostname)
    path = f"{parts.path}?{parts.query}" if parts.query else parts.path
    lines = [line for line in head.split(b"\r\n")[1:] if not line.lower().startswith(b"host:")]
    with _ours():
        writer.write(b"\r\n".join([f"GET {path} HTTP/1.1\r\nHost: {parts.netloc.rpartition('@')[2]}".encode(), *lines]))
    return (reader, writer), report


async def _open(url: str, proxy: str | None) -> Streams:
    """A connection to the server of `url`, through the user's own proxy if there is one."""
    host, port = address_of(proxy or url).host, unseen.server_of(proxy or url)[1]
    with _ours():
        reader, writer = await asyncio.open_connection(host, port)
        if proxy:
            writer.write(_connect_request(url, proxy))
            status = (await reader.readuntil(_END_OF_HEAD)).partition(b"\r\n")[0].decode("latin-1")
            if not re.match(r"HTTP/\S+ 2", status):
                writer.close()
                raise ConnectionError(f"your own proxy answered {status}")
    return reader, writer


def _connect_request(url: str, proxy: str) -> bytes:
    host, port, parts = address_of(url).host, unseen.server_of(url)[1], urlsplit(proxy)
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    lines = [f"CONNECT {target} HTTP/1.1", f"Host: {target}"]
    if parts.username:
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        lines.append(f"Proxy-Authorization: Basic {b64encode(credentials.encode()).decode()}")
    return "\r\n".join(lines).encode() + _END_OF_HEAD


async def _pipe(program: Streams, upstream: Streams, before_sending: Callable[[], None]) -> None:
    """It ends when the upstream has no more to say. A program that has finished sending may still be listening."""

    async def send() -> None:
        try:
            while data := await program[0].read(_READ_SIZE):
                before_sending()
                with _ours():
                    upstream[1].write(data)
                await upstream[1].drain()
            upstream[1].write_eof()
        except (*_BROKEN, _RefusedError, NotImplementedError):
            upstream[1].close()

    sending = asyncio.create_task(send())
    try:
        while data := await upstream[0].read(_READ_SIZE):
            program[1].write(data)
            await program[1].drain()
    finally:
        sending.cancel()
        upstream[1].close()


def _ours() -> Claim:
    """The proxy's own connection is the program's, which has been dealt with."""
    return Claim(Address(), metered=True)


def _error(status: str, message: str) -> bytes:
    body = json.dumps({"message": f"taximeter: {message}"})
    head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close"
    return head.encode() + _END_OF_HEAD + body.encode()
