"""Watches a trial's clock, and decides whose fault it is when the time runs out."""

import asyncio
import time

from taximeter.metering.provider_errors import halt
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Complaint, Stop
from taximeter.run.trial import Conversation

_WATCH_SECONDS = 1.0
_CANCEL_SECONDS = 1.0
# Below this, a timeout is the user's limit on latency, and a slow answer rightly fails it.
_HUNG_SECONDS = 60.0


async def supervise(conversation: Conversation, meter: TrialMeter, timeout: float) -> None:
    """Wait for the conversation, in a task of its own so that an agent which ignores cancellation cannot hold us."""
    task, began, stall_monitor = asyncio.create_task(conversation.play()), time.monotonic(), meter.limits.stall_monitor

    def remaining() -> float:
        return timeout - (time.monotonic() - began - meter.excused_seconds)

    try:
        with stall_monitor.trial():
            stalled_before = stall_monitor.take()
            while not task.done() and remaining() > 0:
                await asyncio.wait([task], timeout=min(remaining(), _WATCH_SECONDS))
                meter.excuse_waiting()
                if meter.problem and not meter.in_flight:
                    return
            if task.cancelled():
                conversation.blame("raised CancelledError")
            elif not task.done() or (remaining() < -_WATCH_SECONDS and not conversation.complaints):
                _time_is_up(conversation, meter, timeout, stall_monitor.take() - stalled_before, finished=task.done())
    finally:
        if not task.done():
            meter.aborted = True
            task.cancel()
            await asyncio.wait([task], timeout=_CANCEL_SECONDS)


def _time_is_up(
    conversation: Conversation, meter: TrialMeter, timeout: float, stalled: float, *, finished: bool
) -> None:
    silence = max((exchange.unanswered_for for exchange in list(meter.in_flight)), default=0.0)
    if silence > max(timeout / 2, _HUNG_SECONDS):
        halt(meter, Stop("provider", f"the provider has left a request unanswered for {silence:.0f} s"))
    elif stalled > timeout / 4:
        meter.note_problem(
            f"the trial ran past its {timeout:g} s, but the event loop that trials share was blocked for "
            f"{stalled:.1f} s of that: an async agent must not block; make it a plain `def`, or use -j 1"
        )
    elif finished:
        conversation.complaints.append(Complaint(f"the agent took longer than its {timeout:g} s"))
    else:
        conversation.blame(f"timed out after {timeout:g} s")
