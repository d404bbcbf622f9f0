"""Watches a trial's clock, and decides whose fault it is when the time runs out."""

import asyncio
from collections.abc import Coroutine, Sized
from typing import Any

from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Stop
from taximeter.run.hangs import watched

_WATCH_SECONDS = 1.0
_CANCEL_SECONDS = 1.0
# Below this, a timeout is the user's limit on latency, and a slow answer rightly fails it.
_HUNG_SECONDS = 60.0


async def within_time(
    work: Coroutine[Any, Any, None], meter: TrialMeter, timeout: float, failures: Sized
) -> str | None:
    """Do the work, and return what it is to be blamed for, such as "timed out after 60 s".

    It runs in a task of its own, so that an agent which ignores cancellation cannot hold us.
    Work that finishes late is blamed only if it has no other `failures`.
    """
    task, monitor = asyncio.create_task(work), meter.limits.stall_monitor
    try:
        with monitor.trial(), watched(meter, timeout) as watch:
            stalled_before = monitor.take()
            while not task.done() and (remaining := watch.deadline - meter.clock.now()) > 0:
                await asyncio.wait([task], timeout=min(remaining, _WATCH_SECONDS))
                meter.excuse_waiting()
                if meter.problem and not meter.in_flight:
                    return None
            if watch.hung_at:
                return f"timed out after {timeout:g} s, blocking the event loop at {watch.hung_at}"
            if task.cancelled():
                return "raised CancelledError"
            if task.done() and (failures or meter.clock.now() < watch.deadline + _WATCH_SECONDS):
                return None
            if _is_excused(meter, timeout, monitor.take() - stalled_before):
                return None
            return f"took longer than its {timeout:g} s" if task.done() else f"timed out after {timeout:g} s"
    finally:
        if not task.done():
            meter.abort()
            task.cancel()
            await asyncio.wait([task], timeout=_CANCEL_SECONDS)


def _is_excused(meter: TrialMeter, timeout: float, stalled: float) -> bool:
    """Whether the provider or another trial used up the time, in which case the meter is told so."""
    silence = max((request.unanswered_for for request in meter.in_flight), default=0.0)
    if silence > max(timeout / 2, _HUNG_SECONDS):
        meter.halt(Stop("provider", f"the provider has left a request unanswered for {silence:.0f} s"))
    elif (quiet := max((request.silent_for for request in meter.in_flight), default=0.0)) > timeout / 2:
        meter.note_problem(f"a response stalled: the trial timed out after {quiet:.0f} s with nothing more of it")
    elif stalled > timeout / 4:
        meter.note_problem(
            f"the trial ran past its {timeout:g} s, but the event loop that trials share was blocked for "
            f"{stalled:.1f} s of that: an async agent must not block; make it a plain `def`, or use -j 1"
        )
    return meter.problem is not None
