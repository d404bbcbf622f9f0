"""A forked child's calls cannot reach its parent's trace. They are counted, so that the total reads "at least"."""

import mmap
import os

from taximeter.metering import scope
from taximeter.metering.ledger import Ledger
from taximeter.metering.policy import Policy
from taximeter.metering.tape import Tape
from taximeter.records import Call, Place, Sink


def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_share_a_tally, after_in_child=_count_from_here)


def _share_a_tally() -> None:
    if (owner := scope.owner()) and owner.ledger.forked_calls is None:
        owner.ledger.forked_calls, owner.ledger.forked_views = mmap.mmap(-1, 4), owner.views


def _count_from_here() -> None:
    """In a ledger of its own, since the parent's locks may have been held at the fork."""
    if (owner := scope.owner()) and (tally := owner.ledger.forked_calls):
        tape = Tape(offline=True) if scope.replaying() else None
        ledger = Ledger(Policy(stream_usage=False), _Tally(tally), tape=tape, forked_calls=tally)
        scope.start_over(scope.Scope(ledger))


class _Tally(Sink):
    def __init__(self, tally: mmap.mmap) -> None:
        self._tally = tally

    def call_started(self, place: Place | None, call: Call) -> None:
        # Two children may count at once and lose one; that the total is incomplete is what matters.
        self._tally[:] = (int.from_bytes(self._tally[:]) + 1).to_bytes(4)
