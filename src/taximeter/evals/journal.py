"""Keeps every call that no finished trial has claimed yet, so that the bill loses none."""

import threading
from collections import defaultdict
from collections.abc import Sequence

from taximeter.records import Call, Place, Receipt, Sink, Trial


class Journal(Sink):
    """Passes call events on to `sinks`."""

    def __init__(self) -> None:
        self._sinks: Sequence[Sink] = ()
        self._lock = threading.Lock()
        self._unclaimed: dict[str, Call] = {}
        self._receipts: dict[Place, dict[str, tuple[Call, Receipt]]] = defaultdict(dict)

    def connect(self, sinks: Sequence[Sink]) -> None:
        """Also tells them of calls that were made before the run began, as when an agent's module was imported."""
        self._sinks = sinks
        for call in self.unclaimed():
            self.call_finished(None, call, None)

    def inherit(self, calls: Sequence[Call], receipts: dict[Place, list[tuple[Call, Receipt]]]) -> None:
        """Take over what an earlier leg of the run left."""
        self._unclaimed.update((call.id, call) for call in calls)
        for place, paid in receipts.items():
            self._receipts[place].update((call.id, (call, receipt)) for call, receipt in paid)

    def call_started(self, place: Place | None, call: Call) -> None:
        with self._lock:
            self._unclaimed[call.id] = call
        for sink in self._sinks:
            sink.call_started(place, call)

    def call_finished(self, place: Place | None, call: Call, receipt: Receipt | None) -> None:
        with self._lock:
            self._unclaimed[call.id] = call
            if place and receipt:
                self._receipts[place][call.id] = (call, receipt)
        for sink in self._sinks:
            sink.call_finished(place, call, receipt)

    def trial_finished(self, trial: Trial) -> None:
        with self._lock:
            self._receipts.pop(Place(trial.case, trial.number), None)
            for call in trial.trace:
                self._unclaimed.pop(call.id, None)

    def reusable(self, place: Place) -> list[tuple[Call, Receipt]]:
        with self._lock:
            return list(self._receipts.get(place, {}).values())

    def unclaimed(self) -> list[Call]:
        with self._lock:
            return list(self._unclaimed.values())
