"""One dollar cap for many concurrent calls."""

import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Protocol

from taximeter.records import Call, Stop, format_dollars

Grant = Literal["go", "wait"]

# A call's price is only known afterwards, so reserve well above the dearest one so far.
_MARGIN = 2


class Allowance(Protocol):
    """A budget, which may live in another process."""

    def reserve(self, call_id: str, model: str, size: int, *, cannot_wait: bool = False) -> Grant | Stop: ...

    def settle(self, call: Call) -> Stop | None: ...


@dataclass(frozen=True, slots=True)
class _Reservation:
    model: str
    size: int
    dollars: Decimal | None
    """None for the first call to a model, which runs alone to learn its price."""


class Budget:
    """Lets calls run together while their reservations fit under the cap, and one at a time after that."""

    def __init__(self, cap: Decimal) -> None:
        self._cap = cap
        self._spent = Decimal(0)
        self._lock = threading.Lock()
        self._reserved: dict[str, _Reservation] = {}
        self._dearest: dict[str, tuple[Decimal, int]] = {}

    def reserve(self, call_id: str, model: str, size: int, *, cannot_wait: bool = False) -> Grant | Stop:
        """`size` is the request's length. `cannot_wait` is for a caller that blocks the calls it would wait for."""
        with self._lock:
            if stop := self._used_up():
                return stop
            estimate = self._estimate(model, size)
            if self._reserved and not cannot_wait and not self._fits(estimate):
                return "wait"
            self._reserved[call_id] = _Reservation(model, size, estimate)
            return "go"

    def settle(self, call: Call) -> Stop | None:
        """Count a finished call, and say if that was the last of the budget."""
        with self._lock:
            reservation = self._reserved.pop(call.id, None)
            cost = call.cost or Decimal(0)
            if reservation and not call.rejected:
                if call.complete and call.cost is not None:
                    dearest, longest = self._dearest.get(reservation.model, (cost, reservation.size))
                    self._dearest[reservation.model] = max(dearest, cost), max(longest, reservation.size)
                else:
                    # The provider may well have billed a call that was cut or lost.
                    cost = max(cost, (reservation.dollars or Decimal(0)) / _MARGIN)
            self._spent += cost
            return self._used_up()

    def carry_over(self, spent: Decimal) -> None:
        """Count what a run had spent before it was resumed."""
        with self._lock:
            self._spent += spent

    def _used_up(self) -> Stop | None:
        if self._spent < self._cap:
            return None
        return Stop("budget", f"the budget of {format_dollars(self._cap)} is used up")

    def _estimate(self, model: str, size: int) -> Decimal | None:
        if model not in self._dearest:
            return None
        dearest, longest = self._dearest[model]
        return dearest * _MARGIN * max(size, longest, 1) / max(longest, 1)

    def _fits(self, estimate: Decimal | None) -> bool:
        held = [reservation.dollars for reservation in self._reserved.values()]
        if None in held:
            return False
        if estimate is None:
            # Guess high, or a judge's first call would wait until the run stood still.
            estimate = max((dearest for dearest, _ in self._dearest.values()), default=self._cap) * 10
        return self._spent + sum(filter(None, held)) + estimate <= self._cap
