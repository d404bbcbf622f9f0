"""One dollar cap for many concurrent calls.

A request leaves only while what is spent, plus what is reserved for the calls in flight, is under the cap. So the bill
passes the cap by less than one call.
"""

import threading
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Protocol

from taximeter.metering.estimates import Estimates, PlannedCall
from taximeter.records import Call, Stop, format_dollars
from taximeter.records.cost import exactly
from taximeter.wire.prices import Pricer
from taximeter.wording import counted

Grant = Literal["go", "wait"]

_ZERO = Decimal(0)
# The rest of the room is kept for callers that cannot wait, such as one that holds a stream open.
_ORDINARY_SHARE = Decimal("0.75")
# A caller that is still waiting asks again well within this time.
_REPORT_SECONDS = 0.5


class Allowance(Protocol):
    """A budget, which may live in another process."""

    def reserve(self, planned: PlannedCall, blocked: Collection[str] = ()) -> Grant | Stop: ...

    def settle(self, call: Call, *, interrupted: bool = False) -> Stop | None: ...


@dataclass(slots=True)
class _UnknownCosts:
    """The calls whose cost never came."""

    calls: int = 0
    counted_as: Decimal = _ZERO
    """What they count for, on top of the part of their cost that is known."""
    unexcused: int = 0
    """Those that the agent left, or that had no usage, or that nothing bounds."""


class Budget:
    """Decides which requests may leave under a cap. It lasts as long as the run, or the runs, that share the cap."""

    def __init__(self, cap: Decimal) -> None:
        self._cap = cap
        self._spent = self._reserved = _ZERO
        self._unknown = _UnknownCosts()
        self._estimates = Estimates()
        self._in_flight: dict[str, PlannedCall] = {}
        self._blocked_by: dict[str, tuple[float, Collection[str]]] = {}
        self._lock = threading.Lock()

    @exactly
    def reserve(self, planned: PlannedCall, blocked: Collection[str] = ()) -> Grant | Stop:
        """`blocked` has the ids of the calls in flight that cannot end while this caller waits."""
        with self._lock:
            self._blocked_by.pop(planned.id, None)
            if stop := self._used_up():
                return stop
            room, dollars = self._cap - self._counted, self._estimates.of(planned)
            fits = self._reserved < room if blocked else self._reserved + dollars <= room * _ORDINARY_SHARE
            if fits or not self._reserved or planned.most == 0:
                self._in_flight[planned.id] = planned
                self._reserved += dollars
                return "go"
            if blocked:
                self._blocked_by[planned.id] = time.monotonic(), blocked
            return self._deadlock(room) if self._reserved >= room and self._all_are_blocked() else "wait"

    @exactly
    def settle(self, call: Call, *, interrupted: bool = False) -> Stop | None:
        """Count a call that has ended, and say if that was the last of the budget.

        It was `interrupted` if the provider, a timeout or the user broke it off, and not the agent.
        """
        with self._lock:
            self._count(call, self._in_flight.pop(call.id, None), interrupted)
            # This call may have shown what those in flight will cost.
            self._reserved = sum(map(self._estimates.of, self._in_flight.values()), _ZERO)
            return self._used_up()

    @exactly
    def carry_over(self, calls: Iterable[Call], pricer: Pricer) -> None:
        """Count the calls that a run made before it was resumed."""
        unknown = []
        with self._lock:
            for call in calls:
                if call.replayed or call.rejected:
                    continue
                if _cost_is_known(call):
                    self._count(call, PlannedCall.of_stored(call, pricer), interrupted=False)
                else:
                    unknown.append(call)
            # These come last, so that the others tell what they may have cost.
            for call in unknown:
                self._count(call, PlannedCall.of_stored(call, pricer), interrupted=not call.complete)

    @exactly
    def doubt(self) -> str | None:
        """Why a run under this budget cannot be green, if it cannot."""
        unknown = self._unknown
        if not (unknown.unexcused or (unknown.calls and self._counted > self._cap)):
            return None
        return (
            f"what was spent under the budget of {format_dollars(self._cap)} is not known, so there is no verdict: "
            f"{self._unknown_calls()}; read each stream to its end, or run without --budget"
        )

    @exactly
    def remarks(self) -> list[str]:
        """What a reader of the total should know about the cap."""
        remarks, least = [], "at least " if self._unknown.calls else ""
        if self._spent > self._cap:
            excess = format_dollars(self._spent - self._cap)
            remarks.append(f"the last calls passed the budget of {format_dollars(self._cap)} by {least}{excess}")
        if self._unknown.calls and not self.doubt():
            remarks.append(self._unknown_calls())
        return remarks

    @property
    def _counted(self) -> Decimal:
        return self._spent + self._unknown.counted_as

    def _count(self, call: Call, planned: PlannedCall | None, interrupted: bool) -> None:
        self._spent += call.cost or _ZERO
        if planned is None or call.rejected:
            return
        if _cost_is_known(call):
            self._estimates.learn(planned, call)
        elif planned.most != 0:
            # Some embedding models never report tokens, and the request's size is all that their cost depends on.
            uncounted = call.complete and call.api == "embeddings" and planned.most is not None
            if uncounted:
                self._estimates.trust(planned.model)
            dollars = self._estimates.of(planned, trusting=interrupted)
            self._unknown.calls += 1
            self._unknown.counted_as += max(dollars - (call.cost or _ZERO), _ZERO)
            self._unknown.unexcused += not (uncounted or (interrupted and self._estimates.has_basis_for(planned)))

    def _unknown_calls(self) -> str:
        unknown = self._unknown
        return (
            f"{counted(unknown.calls, 'call')} ended with no cost, and the budget counts "
            f"{format_dollars(unknown.counted_as)} more for that"
        )

    def _used_up(self) -> Stop | None:
        if self._counted < self._cap:
            return None
        message = f"the budget of {format_dollars(self._cap)} is used up"
        return Stop("budget", f"{message}, counting calls whose cost is not known" if self._unknown.calls else message)

    def _all_are_blocked(self) -> bool:
        since = time.monotonic() - _REPORT_SECONDS
        self._blocked_by = {waiter: report for waiter, report in self._blocked_by.items() if report[0] > since}
        blocked = {call_id for _, call_ids in self._blocked_by.values() for call_id in call_ids}
        return all(call_id in blocked or planned.most == 0 for call_id, planned in self._in_flight.items())

    def _deadlock(self, room: Decimal) -> Stop:
        return Stop(
            "budget",
            f"the budget of {format_dollars(self._cap)} has {format_dollars(room)} left, and "
            f"{counted(len(self._in_flight), 'open call')} may cost {format_dollars(self._reserved)}; the next call "
            "cannot wait for that, because the agent holds a stream open or blocks its event loop",
        )


def _cost_is_known(call: Call) -> bool:
    return call.complete and call.cost is not None
