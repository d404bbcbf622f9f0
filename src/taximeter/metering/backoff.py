"""Slows a whole run down while a provider is in trouble."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

LONGEST_RETRY_AFTER = 300.0
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 1.0


@dataclass(slots=True)
class _Host:
    not_before: float = 0.0
    failed_at: float = 0.0
    pause: float = 0.0


class Backoff:
    """Only delays requests: retrying is the SDK's job. Times are `time.monotonic()`."""

    def __init__(self) -> None:
        self._hosts: dict[str, _Host] = {}

    def delay(self, host: str) -> float:
        state = self._hosts.get(host)
        return max(0.0, state.not_before - time.monotonic()) if state else 0.0

    def failed(self, host: str, sent_at: float, retry_after: float | None) -> None:
        state, now = self._hosts.setdefault(host, _Host()), time.monotonic()
        # Requests that were already on their way fail together, and count as one piece of bad news.
        if sent_at >= state.failed_at:
            state.pause = min(_LONGEST_PAUSE, state.pause * 2 or _FIRST_PAUSE)
            state.failed_at = now
        state.not_before = max(state.not_before, now + (state.pause if retry_after is None else retry_after))

    def succeeded(self, host: str) -> None:
        if state := self._hosts.get(host):
            state.pause = 0.0


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from `retry-after-ms` or `retry-after` (seconds or a date)."""
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            seconds = float(headers[name]) * scale
        except (KeyError, ValueError):
            continue
        if math.isfinite(seconds):
            return max(0.0, seconds)
    from email.utils import parsedate_to_datetime

    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError):
        return None
