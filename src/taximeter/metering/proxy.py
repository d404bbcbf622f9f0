"""The door for other processes: a loopback server that passes their requests through the pipeline."""

import asyncio
import os
import secrets
import socket
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from taximeter.metering.exchange import REWRITTEN_HEADERS, Exchange, begin
from taximeter.metering.scope import Scope
from taximeter.wire.decoding import accepted
from taximeter.wire.edits import error_body

# Always set, since an SDK goes to these hosts when its variable is not.
_DEFAULT_UPSTREAMS = {"ANTHROPIC_BASE_URL": "https://api.anthropic.com", "OPENAI_BASE_URL": "https://api.openai.com/v1"}
# Redirected only where the user has set them.
_OTHER_VARIABLES = (
    "OPENAI_API_BASE",
    "ANTHROPIC_API_BASE",
    "ANTHROPIC_API_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "AZURE_OPENAI_ENDPOINT",
)
_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding")
) | {"upgrade", "host", "expect"}
_LARGEST_REQUEST = 256 * 2**20


class Proxy:
    """Serves any number of trials at once, each under a secret path of its own."""

    def __init__(self) -> None:
        variables = (*_DEFAULT_UPSTREAMS, *_OTHER_VARIABLES)
        upstreams = _DEFAULT_UPSTREAMS | {name: os.environ[name] for name in variables if os.environ.get(name)}
        self._upstreams = {name.lower(): url.rstrip("/") for name, url in upstreams.items()}
        self._scopes: dict[str, Scope] = {}

    async def start(self) -> None:
        # No cookies, no .netrc and no headers of our own: the upstream gets what the program sent.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, auto_decompress=False, shutdown_timeout=0.1
        )
        await self._runner.setup()
        listener = socket.create_server(("127.0.0.1", 0))
        self._origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await web.SockSite(self._runner, listener, backlog=1024).start()

    async def close(self) -> None:
        await self._runner.cleanup()
        await self._client.close()

    @contextmanager
    def route(self, scope: Scope) -> Iterator[dict[str, str]]:
        """The environment variables that send a program's calls to `scope`, until the block ends."""
        token = secrets.token_urlsafe(24)
        self._scopes[token] = scope
        variables = {name.upper(): f"{self._origin}/{token}/{name}" for name in self._upstreams}
        if getproxies():
            skipped = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
            variables["no_proxy"] = variables["NO_PROXY"] = f"{skipped},127.0.0.1" if skipped else "127.0.0.1"
        try:
            yield variables
        finally:
            del self._scopes[token]

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        _, token, name, tail = [*request.raw_path.split("/", 3), "", "", ""][:4]
        scope, upstream = self._scopes.get(token), self._upstreams.get(name)
        if scope is None or upstream is None or ".." in unquote(tail.partition("?")[0]).split("/"):
            return _error(404, "taximeter: no such route; it ends with the trial that it was made for")
        url, body = f"{upstream}/{tail}", await request.read()
        headers = _forwarded(request.headers, "content-length")
        exchange = begin(scope, request.method, url, {key.lower(): value for key, value in headers}, body)
        try:
            if exchange:
                while delay := exchange.hold():
                    await asyncio.sleep(delay)
                if answer := exchange.answer:
                    exchange.respond(answer.status, answer.headers)
                    content = exchange.feed(answer.body) + exchange.finish()
                    return web.Response(status=answer.status, headers=answer.headers, body=content)
                body = exchange.edited_body or body
            return await self._forward(request, URL(url, encoded=True), headers, body, exchange)
        finally:
            if exchange:
                exchange.abandon()

    async def _forward(
        self, request: web.Request, url: URL, headers: list[tuple[str, str]], body: bytes, exchange: Exchange | None
    ) -> web.StreamResponse:
        headers = [(k, accepted(v) or "identity") if k.lower() == "accept-encoding" else (k, v) for k, v in headers]
        if url.user:  # as the SDKs do, credentials in the user's own base URL take the header's place
            basic = b64encode(f"{url.user}:{url.password or ''}".encode()).decode()
            headers = [
                *((k, v) for k, v in headers if k.lower() != "authorization"),
                ("Authorization", f"Basic {basic}"),
            ]
            url = url.with_user(None)
        try:
            async with self._client.request(
                request.method,
                url,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                proxy=_outbound_proxy(url.scheme, url.host or ""),
            ) as upstream:
                return await _relay(request, upstream, exchange)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            reason = f"{type(error).__name__}: {error}"
            if exchange:
                unsent = aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError | ValueError
                exchange.fail(reason, sent=not isinstance(error, unsent))
            # The program's SDK should meet what it would have met without us: a broken connection.
            if request.transport:
                request.transport.close()
            return _error(502, f"taximeter: {reason}")


async def _relay(
    request: web.Request, upstream: aiohttp.ClientResponse, exchange: Exchange | None
) -> web.StreamResponse:
    if exchange:
        exchange.respond(upstream.status, {name.lower(): value for name, value in upstream.headers.items()})
    dropped = REWRITTEN_HEADERS if exchange and exchange.rewrites else ()
    if exchange and upstream.content_type == "application/json":
        # Whole, so that the call is on the books before the program can act on it.
        content = exchange.feed(await upstream.read()) + exchange.finish()
        headers = _forwarded(upstream.headers, "content-length", *dropped)
        return web.Response(status=upstream.status, headers=headers, body=content)
    response = web.StreamResponse(status=upstream.status, headers=_forwarded(upstream.headers, *dropped))
    try:
        await response.prepare(request)
        async for chunk in upstream.content.iter_any():
            await response.write(exchange.feed(chunk) if exchange else chunk)
        await response.write_eof(exchange.finish() if exchange else b"")
    except ConnectionResetError:
        if request.transport and not request.transport.is_closing():
            raise  # it was the upstream that went, not the program
    return response


def _forwarded(headers: Mapping[str, str], *dropped: str) -> list[tuple[str, str]]:
    return [(k, v) for k, v in headers.items() if k.lower() not in _HOP_BY_HOP and k.lower() not in dropped]


@lru_cache
def _outbound_proxy(scheme: str, host: str) -> str | None:
    return None if proxy_bypass(host) else getproxies().get(scheme)


def _error(status: int, message: str) -> web.Response:
    return web.Response(status=status, body=error_body(None, message), content_type="application/json")
