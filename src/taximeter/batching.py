"""Lets the tasks of one event loop share a commit, while each still waits for its own write before it goes on."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from taximeter.concurrency import running_loop

T = TypeVar("T")


class _Batch(threading.local):
    loop: asyncio.AbstractEventLoop | None = None
    queued: tuple[asyncio.AbstractEventLoop, Callable[[], None]] | None = None


_batch = _Batch()


async def batched(action: Callable[[], T]) -> T:
    """Run `action`, and return when what it has `put_off` is done."""
    if (loop := running_loop()) is None:  # trio
        return action()
    _batch.loop = loop
    try:
        result = action()
    finally:
        _batch.loop = None
    await asyncio.sleep(0)  # a loop runs its callbacks in order
    return result


def put_off(work: Callable[[], None]) -> None:
    """Inside `batched`, do the work once the other tasks that are ready have had their turn. Elsewhere, do it now."""
    if not (loop := _batch.loop):
        work()
    elif _batch.queued != (loop, work):
        _batch.queued = loop, work
        loop.call_soon(_do_queued, work)


def _do_queued(work: Callable[[], None]) -> None:
    _batch.queued = None
    work()
