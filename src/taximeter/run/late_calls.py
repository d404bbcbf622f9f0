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


async def is_still_calling(meter: TrialMeter) -> bool:
    """Whether a call is open, or has only just ended, so that the work may be between two calls."""
    ended = meter.calls_ended
    await lull(last=True)  # A request may be waiting there, and is in flight only after it.
    return bool(meter.in_flight) or meter.calls_ended > ended


async def finish_open_calls(meter: TrialMeter, *, for_checks: bool) -> None:
    """Wait for the calls in flight, off the agent's clock. A trace lists only calls that have ended.

    With `for_checks`, those that are still open then count as cut, so that no check passes by not seeing them.
    """
    began = time.monotonic()
    limit = _WAIT_FOR_CHECKS_SECONDS if for_checks else _WAIT_FOR_THE_BILL_SECONDS
    while time.monotonic() - began < limit:
        ended = meter.calls_ended
        await asyncio.sleep(_POLL_SECONDS)
        await lull(last=True)
        meter.clock.excuse(began)
        if meter.calls_ended > ended:
            continue  # The work may be between two calls.
        if all(request.unread_for > _LEFT_SECONDS for request in meter.in_flight):
            break
    for request in meter.in_flight if for_checks else ():
        request.abandon()
