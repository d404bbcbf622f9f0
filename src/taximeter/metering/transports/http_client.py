"""The standard library's `http.client`, and so `urllib.request`.

A request reaches a connection's `send` in pieces, whichever of its methods the caller used. The pieces of one that
could be a model call are kept until it is whole.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, wraps
from http import HTTPStatus
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from taximeter.metering.claims import Claim
from taximeter.metering.recording import Answer
from taximeter.metering.scope import owner, replaying
from taximeter.metering.transports.body import MeteredBody
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered, parsed_head
from taximeter.metering.unseen import serves_models
from taximeter.wire.hosts import Address

if TYPE_CHECKING:
    from http.client import HTTPResponse

_END_OF_HEAD = b"\r\n\r\n"
_LAST_CHUNK = b"0\r\n\r\n"
_READ_SIZE = 2**16


def patch(client: ModuleType) -> None:
    base = client.HTTPConnection
    putrequest, send, getresponse, close = base.putrequest, base.send, base.getresponse, base.close

    @wraps(putrequest)
    def metered_putrequest(connection: Any, *args: Any, **kwargs: Any) -> None:
        putrequest(connection, *args, **kwargs)
        connection._taximeter_request = _PendingRequest(connection, partial(send, connection))

    @wraps(send)
    def metered_send(connection: Any, data: Any) -> None:
        pending = getattr(connection, "_taximeter_request", None)
        (pending.send if pending else partial(send, connection))(data)

    @wraps(getresponse)
    def metered_getresponse(connection: Any) -> Any:
        pending = vars(connection).pop("_taximeter_request", None)
        response = pending.response(partial(getresponse, connection)) if pending else getresponse(connection)
        # urllib3 meters a request itself, but builds its response from this one.
        driver = vars(connection).pop("_taximeter_driver", None)
        return watch(response, driver) if driver else response

    @wraps(close)
    def metered_close(connection: Any) -> None:
        if pending := vars(connection).pop("_taximeter_request", None):
            pending.abandon()
        close(connection)

    base.putrequest, base.send, base.getresponse = metered_putrequest, metered_send, metered_getresponse
    base.close = metered_close
    for connection_type in (base, client.HTTPSConnection):
        connection_type.connect = _claiming(connection_type.connect)


def destination(connection: Any) -> Address:
    """The server that a connection leads to, also through a proxy's tunnel."""
    if connection._tunnel_host:
        return Address(connection._tunnel_host.lower(), connection._tunnel_port)
    return Address(connection.host.lower(), connection.port)


def canned_response(method: str, answer: Answer) -> "HTTPResponse":
    from http.client import HTTPResponse

    reason = next((status.phrase for status in HTTPStatus if status == answer.status), "")
    headers = {**answer.headers, "content-length": str(len(answer.body))}
    message = _message(f"HTTP/1.1 {answer.status} {reason}", headers, answer.body)
    socket: Any = SimpleNamespace(makefile=lambda mode: io.BufferedReader(io.BytesIO(message)))
    response = HTTPResponse(socket, method=method)
    response.begin()
    return response


def watch(response: Any, driver: Driver) -> Any:
    """Make the response read through the meter. A twin of it takes over the socket."""
    twin: Any = io.BufferedIOBase.__new__(type(response))
    vars(twin).update(vars(response))
    body = driver.watch(response.status, lowered(response.getheaders()), _chunks(twin))
    for name in body.stale_headers:
        del response.headers[name]
        response.length = None
    response.fp = io.BufferedReader(_MeteredFile(twin, body, chunked=response.chunked))
    if response.length == 0:
        list(body)  # Nobody reads an empty body.
    return response


def _claiming(connect: Callable[[Any], None]) -> Callable[[Any], None]:
    """A caller may connect before it has a request. That request will be seen, so the connection is accounted for."""

    @wraps(connect)
    def claiming_connect(connection: Any) -> None:
        address = destination(connection)
        is_early = not hasattr(connection, "_taximeter_request")
        if is_early and replaying() and serves_models(owner(), address.host, address.port):
            return  # `send` connects if there turns out to be anything to send.
        with Claim(address):
            connect(connection)

    return claiming_connect


class _PendingRequest:
    """One request on a connection, from `putrequest` until `getresponse`."""

    def __init__(self, connection: Any, send: Callable[[Any], None]) -> None:
        self._connection, self._send = connection, send
        self._head = b""
        self._body = bytearray()
        self._driver: Driver | None = None
        self._answer: Answer | None = None

    def send(self, data: Any) -> None:
        if self._driver:
            if not self._answer:
                self._send(data)
        elif self._head:
            self._body += _bytes_of(data)
            self._dispatch_if_whole()
        elif isinstance(data, bytes) and _END_OF_HEAD in data and not data.startswith(b"CONNECT "):
            head, _, body = data.partition(_END_OF_HEAD)
            self._head, self._body = head + _END_OF_HEAD, bytearray(body)
            self._request = self._parsed(head)
            if owner() and "expect" not in self._request.headers and self._request.is_worth_buffering():
                self._dispatch_if_whole()
            else:
                self._dispatch(body)
        else:
            self._send(data)

    def response(self, getresponse: Callable[[], Any]) -> Any:
        if self._head and not self._driver:
            self._dispatch(bytes(self._body))
        if not (self._driver and self._driver.exchange):
            return getresponse()
        if self._answer:
            self._connection.close()  # This readies it for the next request.
            return watch(canned_response(self._request.method, self._answer), self._driver)
        with self._driver:
            return watch(getresponse(), self._driver)

    def abandon(self) -> None:
        if self._driver and self._driver.exchange:
            self._driver.exchange.abandon()

    def _parsed(self, head: bytes) -> HttpRequest:
        method, self._target, headers = parsed_head(head)
        scheme = "https" if self._connection.default_port == 443 else "http"
        url = url_of(scheme, destination(self._connection), self._target)
        return HttpRequest(method, url, headers)

    def _dispatch_if_whole(self) -> None:
        headers = self._request.headers
        if "chunked" not in headers.get("transfer-encoding", "").lower():
            length = headers.get("content-length", "")
            if not length.isdecimal() or len(self._body) >= int(length):
                self._dispatch(bytes(self._body))
        elif self._body.endswith(_LAST_CHUNK) and (body := _unchunked(bytes(self._body))) is not None:
            self._dispatch(body)

    def _dispatch(self, body: bytes) -> None:
        self._driver = Driver(replace(self._request, body=body))
        self._answer = self._driver.send(self._write, lambda answer: answer)

    def _write(self, edited: HttpRequest | None) -> None:
        start = f"{self._request.method} {self._target} HTTP/1.1"
        self._send(_message(start, edited.headers, edited.body) if edited else self._head + self._body)


def url_of(scheme: str, server: Address, target: str) -> str:
    if not target.startswith("/"):
        return target  # A proxy is given the whole URL.
    host = f"[{server.host}]" if ":" in server.host and "[" not in server.host else server.host
    is_default = server.port in (None, 443 if scheme == "https" else 80)
    return f"{scheme}://{host}{target}" if is_default else f"{scheme}://{host}:{server.port}{target}"


def _message(start: str, headers: Any, body: bytes) -> bytes:
    lines = [start, *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join(lines).encode("latin-1") + _END_OF_HEAD + body


def _bytes_of(data: Any) -> bytes:
    """`send` takes bytes, a file or an iterable."""
    if hasattr(data, "read"):
        data = data.read()
        return data.encode("latin-1") if isinstance(data, str) else data
    with suppress(TypeError):
        return bytes(memoryview(data))
    return b"".join(data)


def _unchunked(framed: bytes) -> bytes | None:
    """None if it has not all come yet."""
    file, chunks = io.BytesIO(framed), []
    with suppress(ValueError):
        while size := int(file.readline().partition(b";")[0], 16):
            chunks.append(file.read(size + 2)[:-2])
        return b"".join(chunks)
    return None


def _chunks(response: Any) -> Iterator[bytes]:
    from http.client import IncompleteRead

    while response.length != 0 and (chunk := response.read1(_READ_SIZE)):
        yield chunk
    if response.length:
        raise IncompleteRead(b"", response.length)


class _MeteredFile(io.RawIOBase):
    """Stands in for the socket under a response, and frames the body as the response's headers say."""

    def __init__(self, source: Any, body: MeteredBody, *, chunked: bool) -> None:
        self._source, self._body = source, body
        self._pieces = _in_chunks(body) if chunked else body
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._source.fileno())

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        self._body.close(then=self._source.close)
        super().close()


def _in_chunks(body: MeteredBody) -> Iterator[bytes]:
    for chunk in body:
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield _LAST_CHUNK
