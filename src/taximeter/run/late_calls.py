"""Model calls that an agent leaves running when it replies, as a background thread or task does."""

import asyncio
import time

from taximeter.batching import lull
from taximeter.metering.trial_meter import TrialMeter

_POLL_SECONDS = 0.01
# A response that has gone unread for this long has been left, and will not end by itself.
_LEFT_SECONDS = 0.25
_WAIT_FOR_CHECKS_SECONDS = 30.0
_WAIT_FOR_THE_BILL_SECONDS = 2.0


async def finish_open_calls(meter: TrialMeter, *, for_checks: bool) -> None:
    """Wait for the calls in flight, off the agent's clock. A trace lists only calls that have ended.

    With `for_checks`, those that are still open then count as cut, so that no check passes by not seeing them.
    """
    began = time.monotonic()
    limit = _WAIT_FOR_CHECKS_SECONDS if for_checks else _WAIT_FOR_THE_BILL_SECONDS
    while time.monotonic() - began < limit:
        was_calling = bool(meter.in_flight)
        await asyncio.sleep(_POLL_SECONDS)
        await lull()
        meter.clock.excuse(began)
        if was_calling and not meter.in_flight:
            continue  # The work may be between two calls.
        if all(request.unread_for > _LEFT_SECONDS for request in meter.in_flight):
            break
    for request in meter.in_flight if for_checks else ():
        request.abandon()
