"""Notices when an async agent blocks the event loop that all trials share."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

_BEAT_SECONDS = 0.1


class LoopStallMonitor:
    """Times a heartbeat on the event loop while trials are on it. It lasts as long as the run's limits."""

    def __init__(self) -> None:
        self.shared_stall = 0.0
        """Seconds for which the loop has been blocked while several trials were on it."""
        self._trials = 0
        self._beat_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def silence(self) -> float:
        """How long the loop has been blocked just now. It can be read from any thread."""
        return time.monotonic() - self._beat_at if self._trials else 0.0

    @contextmanager
    def trial(self) -> Iterator[None]:
        self._trials += 1
        if self._trials == 1:
            self._beat_at = time.monotonic()
            self._beat()
        try:
            yield
        finally:
            self.take()
            self._trials -= 1
            if self._timer and not self._trials:
                self._timer.cancel()

    def take(self) -> float:
        """Add any stall since the last heartbeat to `shared_stall`, and return the total."""
        if self._trials > 1 and self.silence > 2 * _BEAT_SECONDS:
            self.shared_stall += self.silence
        self._beat_at = time.monotonic()
        return self.shared_stall

    def _beat(self) -> None:
        self.take()
        self._timer = asyncio.get_running_loop().call_later(_BEAT_SECONDS, self._beat)
