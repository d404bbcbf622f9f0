"""Lets the tasks of one event loop share a commit, while each still waits for its own write before it goes on."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from taximeter.concurrency import running_loop

T = TypeVar("T")

_LONGEST_WAIT_SECONDS = 0.1
# An agent that polls with `sleep(0)` never leaves the loop idle.
_MOST_TURNS = 16


class _Lull:
    """The next moment at which a loop has nothing to run. The tasks that wait for it go on in the order they came."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._waiting: list[asyncio.Future[None]] = []
        self._last: list[asyncio.Future[None]] = []

    def wait(self, *, last: bool) -> asyncio.Future[None]:
        if not (self._waiting or self._last):
            self.loop.call_soon(self._look, _MOST_TURNS, time.monotonic() + _LONGEST_WAIT_SECONDS)
        (self._last if last else self._waiting).append(waiter := self.loop.create_future())
        return waiter

    def _look(self, turns_left: int, deadline: float) -> None:
        # A loop that does not show its queue, such as uvloop's, is taken to be idle.
        if getattr(self.loop, "_ready", None) and turns_left and time.monotonic() < deadline:
            self.loop.call_soon(self._look, turns_left - 1, deadline)
            return
        waiting, self._waiting, self._last = self._waiting + self._last, [], []
        for waiter in waiting:
            if not waiter.cancelled():
                waiter.set_result(None)


_lull: ContextVar[_Lull | None] = ContextVar("taximeter_lull", default=None)


@contextmanager
def in_step() -> Iterator[None]:
    """Tasks that are started inside wait for each other at `lull`."""
    token = _lull.set(_Lull())
    try:
        yield
    finally:
        _lull.reset(token)


async def lull(*, last: bool = False) -> None:
    """Under `in_step`, wait until the loop has nothing else to run, which on a loop that is not busy is at once.

    Tasks that then do the same work in a row share a commit, and find that code in the processor's caches. A task that
    goes `last` sees the next step of all the others.
    """
    if (shared := _lull.get()) and shared.loop is running_loop():
        await shared.wait(last=last)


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
