"""A forked child's calls cannot reach its parent's trace. They are counted, so that the total reads "at least"."""

import mmap
import os

from taximeter.metering import scope
from taximeter.metering.limits import RunLimits
from taximeter.metering.recording import TrialRecording
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Call, Sink, TrialId


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_share_a_tally, after_in_child=_count_from_here)


def _share_a_tally() -> None:
    if (owner := scope.owner()) and owner.meter.forked_calls is None:
        owner.meter.count_forked_calls(mmap.mmap(-1, 4), owner.views)


def _count_from_here() -> None:
    """In a meter of its own, since the parent's locks may have been held at the fork."""
    if (owner := scope.owner()) and (tally := owner.meter.forked_calls):
        recording = TrialRecording(offline=True) if scope.replaying() else None
        meter = TrialMeter(RunLimits(stream_usage=False), _Tally(tally), recording=recording)
        meter.count_forked_calls(tally)
        scope.start_over(scope.Scope(meter))


class _Tally(Sink):
    def __init__(self, tally: mmap.mmap) -> None:
        self._tally = tally

    def call_started(self, trial_id: TrialId | None, call: Call) -> None:
        # Two children may count at once and lose one; that the total is incomplete is what matters.
        self._tally[:] = (int.from_bytes(self._tally[:]) + 1).to_bytes(4)
