"""Keeps a wait that is not the agent's doing, such as a download or a start-up, out of its trial's time."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

from taximeter.metering.trial_meter import TrialMeter

_POLL_SECONDS = 0.025


@contextmanager
def off_the_clock(meter: TrialMeter) -> Iterator[None]:
    """Time is excused as it passes, since the trial's timeout is being watched meanwhile."""

    async def keep_excusing() -> None:
        while True:
            meter.clock.excuse(began)
            await asyncio.sleep(_POLL_SECONDS)

    began, excusing = time.monotonic(), asyncio.create_task(keep_excusing())
    try:
        yield
    finally:
        excusing.cancel()
        meter.clock.excuse(began)
