"""HTTP clients, shared by all trials because building one takes longer than a call."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any


@dataclass
class _Pool:
    """A client's connections belong to the loop that opened them."""

    loop: asyncio.AbstractEventLoop
    for_volume: bool = False
    clients: dict[tuple[Any, ...], Any] = field(default_factory=dict)


_lasting: dict[asyncio.AbstractEventLoop, _Pool] = {}
_volume: ContextVar[_Pool | None] = ContextVar("taximeter_volume_clients", default=None)


def shared_client(sdk: ModuleType, class_name: str, **settings: str | None) -> Any:
    pool, key = _pool(), (class_name, *settings.items())
    if key not in pool.clients:
        transport = _aiohttp_transport(sdk) if pool.for_volume else {}
        pool.clients[key] = getattr(sdk, class_name)(**settings, **transport)
    return pool.clients[key]


def shared_http_client() -> Any:
    """A plain client with the SDKs' limits, for the APIs whose SDK is not a dependency."""
    import httpx2

    pool, key = _pool(), ("http",)
    if key not in pool.clients:
        timeout, limits = httpx2.Timeout(600, connect=5), httpx2.Limits(max_connections=1000)
        pool.clients[key] = httpx2.AsyncClient(timeout=timeout, limits=limits)
    return pool.clients[key]


@asynccontextmanager
async def clients_for_volume() -> AsyncIterator[None]:
    """Inside, clients use the SDKs' aiohttp option. It is slower to load and must be closed, but costs less
    CPU a call, and the default pool's work grows with the square of its connections."""
    pool = _Pool(asyncio.get_running_loop(), for_volume=True)
    token = _volume.set(pool)
    try:
        yield
    finally:
        _volume.reset(token)
        for client in pool.clients.values():
            await (client.aclose() if hasattr(client, "aclose") else client.close())


def _pool() -> _Pool:
    loop, volume = asyncio.get_running_loop(), _volume.get()
    if volume and volume.loop is loop:
        return volume
    if loop not in _lasting:
        for closed in [other for other in list(_lasting) if other.is_closed()]:
            _lasting.pop(closed, None)
    return _lasting.setdefault(loop, _Pool(loop))


def _aiohttp_transport(sdk: ModuleType) -> dict[str, Any]:
    from urllib.request import getproxies

    if not getproxies():  # the default transport knows more kinds of proxy
        with suppress(RuntimeError):  # older SDKs need another package for it
            return {"http_client": sdk.DefaultAioHttpClient()}
    return {}
