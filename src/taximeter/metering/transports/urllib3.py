"""urllib3, and so requests and botocore.

The seam is a pool's `_make_request`, which is one attempt: it lies below retries and redirects, and above connecting.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from types import ModuleType
from typing import Any

from taximeter.metering.claims import Claim
from taximeter.metering.recording import Answer
from taximeter.metering.scope import owner, replaying
from taximeter.metering.transports import http_client
from taximeter.metering.transports.driver import Driver, HttpRequest, lowered
from taximeter.wire.hosts import Address

_RESPONSE_OPTIONS = ("preload_content", "decode_content", "retries")


def patch(urllib3: ModuleType) -> None:
    make_request = urllib3.HTTPConnectionPool._make_request
    open_tunnel = urllib3.HTTPSConnectionPool._prepare_proxy
    # After these, urllib3 1 and 2 take their arguments in different orders.
    later_names = list(inspect.signature(make_request).parameters)[4:]

    @wraps(make_request)
    def metered_make_request(pool: Any, conn: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        options.update(zip(later_names, args, strict=False))
        driver = Driver(_read(pool, method, url, options))

        def live(edited: HttpRequest | None) -> Any:
            if vars(conn).pop("_taximeter_needs_tunnel", False):
                open_tunnel(pool, conn)
            if edited:
                options.update(body=edited.body, headers=dict(edited.headers), chunked=False)
            conn._taximeter_driver = driver if driver.exchange else None
            try:
                return make_request(pool, conn, method, url, **options)
            finally:
                conn._taximeter_driver = None

        def canned(answer: Answer) -> Any:
            response = http_client.watch(http_client.canned_response(method, answer), driver)
            return response if urllib3.__version__.startswith("1.") else _wrapped(urllib3, response, pool, url, options)

        return driver.send(live, canned)

    urllib3.HTTPConnectionPool._make_request = metered_make_request
    urllib3.HTTPSConnectionPool._prepare_proxy = _claiming(open_tunnel)


def _claiming(open_tunnel: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """A tunnel through the user's proxy is opened before the request is seen. A replay may never need it."""

    @wraps(open_tunnel)
    def claiming_open_tunnel(pool: Any, conn: Any) -> None:
        conn._taximeter_needs_tunnel = replaying()
        if not conn._taximeter_needs_tunnel:
            with Claim(Address(pool.host, pool.port)):
                open_tunnel(pool, conn)

    return claiming_open_tunnel


def _read(pool: Any, method: str, target: str, options: dict[str, Any]) -> HttpRequest:
    url = http_client.url_of(pool.scheme, Address(pool.host, pool.port), target)
    request = HttpRequest(method, url, lowered((options.get("headers") or {}).items()))
    body = options.get("body")
    if body is None or not owner():
        return request
    if not isinstance(body, bytes):
        if not request.is_worth_buffering():
            return request
        is_stream = not isinstance(body, str | bytearray | memoryview)
        pieces = [body.read()] if hasattr(body, "read") else body if is_stream else [body]
        body = b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
        options["body"] = body
    return replace(request, body=body)


def _wrapped(urllib3: ModuleType, response: Any, pool: Any, url: str, options: dict[str, Any]) -> Any:
    return urllib3.HTTPResponse(
        body=response,
        headers=response.getheaders(),
        status=response.status,
        version=response.version,
        reason=response.reason,
        original_response=response,
        pool=pool,
        connection=options.get("response_conn"),
        request_url=url,
        **{name: options[name] for name in _RESPONSE_OPTIONS if name in options},
    )
