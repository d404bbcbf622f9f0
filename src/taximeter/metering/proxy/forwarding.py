"""Passes a program's HTTP requests through the pipeline and on to their upstream."""

import asyncio
import json
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from typing import cast

import aiohttp
from aiohttp import web
from yarl import URL

from taximeter.concurrency import in_thread
from taximeter.metering import signing
from taximeter.metering.proxy.bedrock import BedrockSigner
from taximeter.metering.proxy.routes import NO_SUCH_ROUTE, Route, locate
from taximeter.metering.proxy.tunnels import route_named_in
from taximeter.metering.recording import Answer
from taximeter.metering.scope import entered
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered
from taximeter.wire.decoding import accepted
from taximeter.wire.edits import error_body

_HOP_BY_HOP = frozenset(
    ("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding")
) | {"upgrade", "host", "expect"}
_LARGEST_REQUEST = 256 * 2**20
_LONGEST_HEADER = 2**16
_UPLOAD_URL = "x-goog-upload-url"


class _NotServedError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class _Destination:
    route: Route
    url: str
    prefix: str = ""
    """What the proxy's own URL for the upstream has before the upstream's path."""
    second_guess: str | None = None
    signature: signing.Signature | None = None
    """The program's signature, if it is to be replaced with the user's."""


@dataclass(frozen=True, slots=True)
class _UpstreamResponse:
    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]


class Forwarder:
    """The proxy's HTTP server and client. It starts with the proxy's first request, and is closed with the proxy."""

    def __init__(self, origin: str, routes: Mapping[str, Route]) -> None:
        self._origin, self._routes, self._signer = origin, routes, BedrockSigner()
        # No cookies, no .netrc and no headers of our own: the upstream gets what the program sent.
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_field_size=_LONGEST_HEADER,
        )
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app,
            access_log=None,
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=0.1,
            max_field_size=_LONGEST_HEADER,
        )

    async def start(self) -> None:
        await self._runner.setup()

    def protocol(self) -> asyncio.Protocol:
        assert self._runner.server
        return cast(asyncio.Protocol, self._runner.server())

    async def close(self) -> None:
        await self._runner.cleanup()
        await self._client.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        headers = lowered(request.headers.items())
        try:
            # Only the message has the target as it was sent, which may be a whole URL.
            destination = self._destination(request.method, request._message.path, headers)
            headers = dict(_forwarded(signing.unsigned(headers) if destination.signature else headers))
            if "accept-encoding" in headers and not signing.is_signed(headers):
                headers["accept-encoding"] = accepted(headers["accept-encoding"])
            outgoing = HttpRequest(request.method, destination.url, headers, await request.read())
            with entered(destination.route.scope):
                return await self._forward(request, outgoing, destination)
        except _NotServedError as error:
            return _error(error.status, str(error))
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            # The program's SDK should meet what it would have met without us: a broken connection.
            if request.transport:
                request.transport.close()
            return _error(502, f"{type(error).__name__}: {error}")

    def _destination(self, method: str, target: str, headers: Mapping[str, str]) -> _Destination:
        if target.startswith(("http://", "https://")) and not target.startswith(f"{self._origin}/"):
            # Some clients give HTTPS_PROXY the request itself, where others ask it for a tunnel.
            if route := route_named_in(headers, self._routes):
                return _Destination(route, target)
            raise _NotServedError(404, NO_SUCH_ROUTE)
        route, upstream, rest = locate(self._routes, target.removeprefix(self._origin))
        if not (route and upstream):
            raise _NotServedError(404, NO_SUCH_ROUTE)
        signature = signing.signature_of(headers) if upstream.is_bedrock else None
        if signature and not (route.sign_bedrock or route.replaying):
            raise _NotServedError(403, "a signed request cannot pass the proxy without --sign-bedrock")
        if signature and not self._signer.may_sign(method, rest.removeprefix(upstream.path.rstrip("/")), signature):
            raise _NotServedError(403, "--sign-bedrock signs only calls to Bedrock's models")
        region = route.settings.get("AWS_REGION") or route.settings.get("AWS_DEFAULT_REGION")
        if url := upstream.url_for(rest, signature.region if signature else region):
            prefix = f"{self._origin}/{route.token}/{upstream.name}" if upstream.variable else ""
            return _Destination(route, url, prefix, upstream.second_guess(url), signature)
        needs_region = upstream.is_bedrock and not (signature or region)
        raise _NotServedError(
            404, "set AWS_REGION, which a bearer token does not tell" if needs_region else NO_SUCH_ROUTE
        )

    async def _forward(self, request: web.Request, outgoing: HttpRequest, to: _Destination) -> web.StreamResponse:
        driver = Driver(outgoing, may_sign=False)
        async with AsyncExitStack() as cleanup:
            if driver.exchange:
                cleanup.callback(driver.exchange.abandon)
            upstream = await driver.send_async(lambda edited: self._send(edited or outgoing, to, cleanup), _canned)
            headers, chunks = _forwarded(upstream.headers), upstream.chunks
            if driver.exchange:
                chunks = body = driver.watch(upstream.status, lowered(upstream.headers.items()), chunks)
                cleanup.push_async_callback(body.aclose)
                # The pipeline may withhold a body, and a program that had been told its length would wait for it.
                headers = _forwarded(upstream.headers, "content-length", *body.stale_headers)
                if "content-length" in upstream.headers and upstream.headers.get("content-type") == "application/json":
                    content = b"".join([chunk async for chunk in body])
                    return web.Response(status=upstream.status, headers=headers, body=content)
            response = web.StreamResponse(status=upstream.status, headers=headers)
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)
            await response.write_eof()
            return response

    async def _send(self, request: HttpRequest, to: _Destination, cleanup: AsyncExitStack) -> _UpstreamResponse:
        if to.signature and to.route.sign_bedrock:
            try:
                request = await in_thread(self._signer.signed, request, to.signature)
            except PermissionError as error:
                return _canned(Answer(403, {"content-type": "application/json"}, _error_body(str(error))))
        response = await cleanup.enter_async_context(await self._request(request, to.route))
        if response.status == 404 and to.second_guess:
            second = await cleanup.enter_async_context(
                await self._request(replace(request, url=to.second_guess), to.route)
            )
            response = second if second.status != 404 or second.content_type == "application/json" else response
        headers = response.headers.copy()
        if to.prefix and (upload := headers.get(_UPLOAD_URL)):
            # Google's clients put the base URL's host into this address, but not its path.
            headers[_UPLOAD_URL] = to.prefix + URL(upload, encoded=True).raw_path_qs
        return _UpstreamResponse(response.status, headers, response.content.iter_any())

    async def _request(self, request: HttpRequest, route: Route) -> aiohttp.ClientResponse:
        url, headers = URL(request.url, encoded=True), dict(request.headers)
        if url.user:  # As in the SDKs, credentials in the user's own base URL take the header's place.
            credentials = f"{url.user}:{url.password or ''}"
            headers["authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
        return await self._client.request(
            request.method,
            url.with_user(None),
            headers=headers,
            data=request.body or None,
            allow_redirects=False,
            proxy=route.outbound_proxy(request.url),
        )


def _canned(answer: Answer) -> _UpstreamResponse:
    async def chunks() -> AsyncIterator[bytes]:
        yield answer.body

    return _UpstreamResponse(answer.status, {**answer.headers, "content-length": str(len(answer.body))}, chunks())


def _forwarded(headers: Mapping[str, str], *dropped: str) -> list[tuple[str, str]]:
    return [(k, v) for k, v in headers.items() if k.lower() not in _HOP_BY_HOP and k.lower() not in dropped]


def _error_body(message: str) -> bytes:
    """In a form that Anthropic's, OpenAI's and AWS's clients can all read."""
    message = f"taximeter: {message}"
    return json.dumps({**json.loads(error_body(None, message)), "message": message}).encode()


def _error(status: int, message: str) -> web.Response:
    return web.Response(status=status, body=_error_body(message), content_type="application/json")
