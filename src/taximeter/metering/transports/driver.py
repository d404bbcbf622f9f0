"""Drives an `Exchange` for any HTTP library, blocking or async."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from taximeter.batching import batched
from taximeter.concurrency import running_loop
from taximeter.metering import signing, unseen
from taximeter.metering.child_meter import ChildMeter
from taximeter.metering.claims import Claim, current_claim
from taximeter.metering.exchange import REWRITTEN_HEADERS, Exchange, begin
from taximeter.metering.recording import Answer
from taximeter.metering.scope import Scope, owner
from taximeter.metering.transports.body import MeteredBody, end_with
from taximeter.wire.endpoints import could_be_a_call
from taximeter.wire.hosts import Address, address_of

R = TypeVar("R")

_ABOUT_THE_OLD_BODY = ("content-length", "content-md5", "transfer-encoding")
_CANNOT_SIGN = (
    "this run must edit a request that has an AWS signature, and cannot sign it again, because the credentials that "
    "signed it are not known; use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK), or a client that signs with botocore"
)


@dataclass(slots=True)
class HttpRequest:
    method: str
    url: str
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes = b""

    def could_be_a_call(self) -> bool:
        return could_be_a_call(self.method, self.url, self.headers)

    def is_worth_buffering(self) -> bool:
        """For a body that comes as a stream. An upload of a file must be left alone."""
        is_upload = self.headers.get("content-type", "").startswith(("multipart/", "audio/", "image/", "video/"))
        return self.method == "POST" and not is_upload and "/upload" not in self.url and self.could_be_a_call()


class Driver:
    """Takes one request through the pipeline, from when a transport sees it until its response has been read.

    A transport calls `send` or `send_async`. If there is an `exchange`, it then gives its caller the body that `watch`
    returns. Any other request is sent as it is.
    """

    def __init__(self, request: HttpRequest, *, may_sign: bool = True) -> None:
        """Without `may_sign`, an edited request with a signature is refused."""
        self.exchange: Exchange | None = None
        self._edited: HttpRequest | None = None
        address, above = address_of(request.url), current_claim.get()
        if above and above.covers_request(address, request.body):
            self._claim = Claim(address, above.body, above.metered)
        elif "upgrade" in request.headers and request.headers["upgrade"].lower() == "websocket":
            self._claim = Claim(Address())  # Nothing here reads a WebSocket, so the watch on sockets must report it.
        else:
            if scope := owner():
                self._begin(scope, request, may_sign)
            self._claim = Claim(address, request.body, metered=self.exchange is not None)

    def send(self, live: Callable[[HttpRequest | None], R], canned: Callable[[Answer], R]) -> R:
        """`live` sends the request, or the edited one that it is given. `canned` makes a response of an `Answer`."""
        with self:
            if exchange := self.exchange:
                while delay := exchange.hold(blocks_loop=running_loop() is not None):
                    time.sleep(delay)
                if exchange.answer:
                    return canned(exchange.answer)
            return live(self._edited)

    async def send_async(self, live: Callable[[HttpRequest | None], Awaitable[R]], canned: Callable[[Answer], R]) -> R:
        try:
            with self:
                if exchange := self.exchange:
                    while delay := await batched(exchange.hold):
                        await asyncio.sleep(delay)
                    if exchange.answer:
                        return canned(exchange.answer)
                return await live(self._edited)
        finally:
            self._claim.body = b""  # The loop keeps cancelled timers for a while, and their contexts hold the claim.

    def __enter__(self) -> None:
        """For any step in which the library works on this request."""
        self._claim.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._claim.__exit__()
        if error is not None and self.exchange:
            end_with(self.exchange, error)

    def watch(self, status: int, headers: Mapping[str, str], chunks: Any, *, decoded: bool = False) -> MeteredBody:
        """`chunks` is an iterable or async iterable of bytes, which the library may already have `decoded`."""
        assert self.exchange
        if decoded and "content-encoding" in headers:
            headers = {name: value for name, value in headers.items() if name not in REWRITTEN_HEADERS}
        self.exchange.respond(status, headers)
        length = headers.get("content-length", "")
        return MeteredBody(self.exchange, chunks, int(length) if length.isdecimal() else None)

    def _begin(self, scope: Scope, request: HttpRequest, may_sign: bool) -> None:
        if isinstance(scope.meter, ChildMeter):
            start = scope.meter.begin if request.could_be_a_call() else None
        else:
            start = begin
        self.exchange = exchange = start and start(scope, request.method, request.url, request.headers, request.body)
        if not exchange:
            return
        unseen.note_in_use(scope, request.url)
        if exchange.answer or (body := exchange.edited_body) is None:
            return
        headers = {name: value for name, value in request.headers.items() if name not in _ABOUT_THE_OLD_BODY}
        headers["content-length"] = str(len(body))
        if signing.is_signed(headers):
            signature = signing.signature_of(headers) if may_sign else None
            if not (signature and (credentials := signing.credentials_behind(signature))):
                exchange.refuse(_CANNOT_SIGN)
                return
            headers = signing.signed(request.method, request.url, headers, body, signature, credentials)
        self._edited = replace(request, headers=headers, body=body)


def parsed_head(head: bytes) -> tuple[str, str, dict[str, str]]:
    """The method, the target and the headers of an HTTP/1 request."""
    start, *lines = head.decode("latin-1").split("\r\n")
    method, _, rest = start.partition(" ")
    headers = lowered((name, value.strip()) for name, _, value in (line.partition(":") for line in lines))
    return method, rest.partition(" ")[0], headers


def lowered(headers: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    """Headers as the pipeline takes them: text, with names in lower case and the values of a repeated name joined."""
    joined: dict[str, str] = {}
    for name, value in headers:
        name = (name.decode("latin-1") if isinstance(name, bytes) else str(name)).lower()
        value = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        joined[name] = f"{joined[name]}, {value}" if name in joined else value
    return joined
